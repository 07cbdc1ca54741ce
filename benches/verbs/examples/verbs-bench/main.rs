//! Measures the RDMA links beside bare verbs and perftest.

#[cfg(target_arch = "x86_64")]
mod count;
mod pair;
mod perftest;
mod rounds;

use std::env;
use std::time::Duration;

use anyhow::Result;
use clap::{Parser, Subcommand};
use xtask::lab::{self, Lab};

#[derive(Debug, Parser)]
#[command(about)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// Print one JSON object a line.
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Debug, Subcommand)]
enum Command {
    /// Count instructions beside a bare verbs loop, under libmlx5 on the ConnectX model.
    #[cfg(target_arch = "x86_64")]
    Count(count::Options),
    /// Compare round trips on Soft-RoCE, between two processes in one lab guest.
    Lab {
        /// Rounds of the RC comparison. The UD one takes twice as many.
        #[arg(long, default_value_t = 31)]
        rounds: u32,
    },
    /// Compare round trips between two hosts. Run it on both, with --serve on the first.
    Pair(pair::Options),
}

/// Both ends of `pair` in one guest, each on a core of its own.
fn in_lab(rounds: u32, json: bool) -> Result<()> {
    let (address, json) = (lab::address(1), if json { "--json" } else { "" });
    let pair = format!(r#""$BENCH" pair {address} --local {address}"#);
    let script = format!(
        "{pair} --serve --core 0 & {pair} --core 1 --rounds {rounds} --count 1500 {json} && wait $!"
    );
    let program = env::current_exe()?;
    let lab = Lab::one(script)?.program(&program).env("BENCH", &program);
    let lab = lab.timeout(Duration::from_secs(60 + 30 * u64::from(rounds)));
    let run = tickwire_harness::awake::during(&[0, 1], || lab.run())?;
    run.check()?;
    print!("{}", run.guest(1).stdout);
    Ok(())
}

fn main() -> Result<()> {
    let Arguments { command, json } = Arguments::parse();
    match command {
        #[cfg(target_arch = "x86_64")]
        Command::Count(options) => count::run(&options, json),
        Command::Lab { rounds } => in_lab(rounds, json),
        Command::Pair(options) => pair::run(&options, json),
    }
}
