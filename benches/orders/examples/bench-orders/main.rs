//! Benchmarks of order sessions, between two pinned processes over shared memory.

mod load;
mod round_trips;
mod serving;
mod start_up;
mod tails;

use std::path::PathBuf;

use clap::{Parser, Subcommand};
use serde_json::{Value, json};
use tickwire::latency::Histogram;
use tickwire_harness::awake;

#[derive(Debug, Parser)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Print one JSON object a line.
    #[arg(long, global = true)]
    json: bool,
    /// Where journals go. It should be on a disk, with 12 GB free.
    #[arg(long, global = true, default_value_os_t = own_folder())]
    dir: PathBuf,
    /// The cores of the client and of the server.
    #[arg(long, global = true, num_args = 2, default_values = ["0", "1"])]
    cores: Vec<usize>,
}

#[derive(Debug, Subcommand)]
enum Command {
    /// An order with journal and risk, beside a plain request of the same size.
    Ratio {
        #[arg(long, default_value_t = 9, value_parser = clap::value_parser!(u16).range(1..))]
        rounds: u16,
    },
    /// The p99 of orders at 50,000 a second, beside that of plain requests.
    Tails {
        #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u16).range(1..))]
        rounds: u16,
        #[arg(long, default_value_t = 10, value_parser = clap::value_parser!(u64).range(1..))]
        seconds: u64,
    },
    /// An order's round trip with 1, 10 and 100 sessions.
    Sessions,
    /// The journal's tail: in memory, on the disk, and with each record synced.
    Disk,
    /// 50,000 orders a second, with the journal on the disk.
    Hold {
        #[arg(long, default_value_t = 60, value_parser = clap::value_parser!(u64).range(2..))]
        seconds: u64,
    },
    /// The highest rate that is held for a second.
    Highest,
    /// Start-up after this many records in ten trading days, against a tenth of them in one.
    StartUp {
        #[arg(long, default_value_t = 50_000_000)]
        records: u64,
    },
    #[command(hide = true)]
    Reopen,
    #[command(hide = true)]
    Serve { kind: serving::Kind, url: String },
}

/// Cargo's output is ignored by git wherever it is kept, and `/tmp` is often not on a disk.
fn own_folder() -> PathBuf {
    let program = std::env::current_exe().unwrap_or_default();
    program.parent().map_or_else(|| ".".into(), PathBuf::from)
}

impl Cli {
    /// Prints an event as JSON, or as `key=value`.
    fn print(&self, event: &str, name: &str, mut fields: Value) {
        if self.json {
            (fields["event"], fields["name"]) = (event.into(), name.into());
            return println!("{fields}");
        }
        let pairs =
            fields.as_object().into_iter().flatten().map(|(key, value)| format!("{key}={value}"));
        println!("{name:<26} {}", pairs.collect::<Vec<_>>().join(" "));
    }

    fn print_latency(&self, name: &str, it: &Histogram) {
        let [p50, p99, p999] = [50.0, 99.0, 99.9].map(|percent| it.percentile(percent));
        let fields = json!({
            "count": it.count(), "mean_ns": it.mean().round(), "p50_ns": p50, "p99_ns": p99,
            "p999_ns": p999, "max_ns": it.max(),
        });
        self.print("latency", name, fields);
    }
}

fn main() -> anyhow::Result<()> {
    let cli = Cli::parse();
    match &cli.command {
        Command::Ratio { rounds } => {
            awake::during(&cli.cores, || round_trips::ratio(&cli, *rounds))
        }
        Command::Tails { rounds, seconds } => tails::ratio(&cli, *rounds, *seconds),
        Command::Sessions => awake::during(&cli.cores, || round_trips::sessions(&cli)),
        Command::Disk => load::disk(&cli),
        Command::Hold { seconds } => load::hold(&cli, *seconds),
        Command::Highest => load::highest(&cli),
        Command::StartUp { records } => start_up::measure(&cli, *records),
        Command::Reopen => start_up::reopen(&cli.dir),
        Command::Serve { kind, url } => serving::serve(&cli, *kind, url),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn journals_go_beside_the_program_whatever_the_working_folder_holds() {
        let Cli { dir, .. } = Cli::parse_from(["bench-orders", "ratio"]);
        assert_eq!(dir, std::env::current_exe().unwrap().parent().unwrap());
    }
}
