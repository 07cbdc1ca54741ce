//! A round trip of 64 bytes between two C programs on the installed shared library, beside the same
//! between two Rust programs. The ends are pinned to cores 0 and 1, and talk over shared memory.

mod round_trip;

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail};
use tickwire_harness::{Ratio, Target, awake};
use xtask::cargo::{Binding, root};
use xtask::{c, process};

const ROUNDS: usize = 21;

/// The nanoseconds of one round trip between two copies of `program`.
fn measure(program: &Path, kind: &str, round: usize) -> Result<f64> {
    let endpoint = format!("shm://bench-c-{}-{round}", std::process::id());
    let end = |side| {
        let mut command = Command::new("timeout");
        command.arg("20").arg(program).args([kind, side, &endpoint]);
        command
    };
    let mut far = end("far").stdout(Stdio::piped()).spawn()?;
    BufReader::new(far.stdout.take().context("no pipe")?).read_line(&mut String::new())?;
    let printed = process::read(&mut end("near"));
    far.wait()?;
    Ok(printed?.trim().parse()?)
}

fn compare(json: bool) -> Result<()> {
    let (prefix, rust) = (tempfile::tempdir()?, std::env::current_exe()?);
    let (source, c) =
        (root().join("benches/c/examples/bench-c/round_trip.c"), prefix.path().join("c"));
    xtask::setup::C.install()?;
    c::install(&c::build(Binding::Default)?, Binding::Default, prefix.path())?;
    process::run(c::compiler(prefix.path(), &source, &c)?.arg("-O2"))?;

    for (kind, name) in [("request", "c_request_vs_rust"), ("feed", "c_feed_vs_rust")] {
        let round = |round: usize| {
            let mut nanos = [0.0; 2];
            // The two languages take turns to go first.
            for side in [round % 2, 1 - round % 2] {
                nanos[side] = measure([&c, &rust][side], kind, 2 * round + side)?;
            }
            Ok(nanos.into())
        };
        let rounds = awake::during(&[0, 1], || (0..ROUNDS).map(round).collect::<Result<_>>())?;
        let (label, target) = ("shared memory", Target::AtMost(1.05));
        println!("{}", Ratio { name, label, unit: "ns", target, rounds }.line(json));
    }
    Ok(())
}

fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        [] => compare(false),
        ["--json"] => compare(true),
        [kind, side, endpoint] => {
            tickwire::thread::pin(usize::from(side != "near"))?;
            let run = if kind == "feed" { round_trip::feed } else { round_trip::request };
            run(endpoint, side == "near")
        }
        _ => bail!("usage: bench-c [--json]"),
    }
}
