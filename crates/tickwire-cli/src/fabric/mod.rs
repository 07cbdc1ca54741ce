//! The fabric commands: `doctor`, `plan`, `accept` and `stat`.

mod accept;
mod checks;
mod doctor;
mod plan;
mod stat;

use std::process::ExitCode;
use std::time::Duration;

use tickwire_fabric::Error;

use crate::WrongCall;
use crate::output::Output;

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Command {
    /// Check this host and its RDMA ports before the open.
    #[command(after_help = "Example:\n  tickwire doctor --plan fabric.toml --cores 4-7")]
    Doctor(doctor::Args),
    /// Turn a fabric plan into OpenSM's files, or compare the live subnet with it.
    #[command(after_help = "Example:\n  tickwire plan --example > fabric.toml\n  \
                            tickwire plan fabric.toml --out opensm")]
    Plan(plan::Args),
    /// Measure the path between two hosts, and judge it against limits and a baseline.
    #[command(after_help = "Example:\n  tickwire accept shm://accept --serve &\n  \
                            tickwire accept shm://accept --save baseline.toml")]
    Accept(accept::Args),
    /// Show the counters and latency of the endpoints that run on this host.
    #[command(after_help = "Example:\n  tickwire stat --prometheus")]
    Stat(stat::Args),
}

impl Command {
    pub(crate) fn run(self, out: &mut Output) -> anyhow::Result<ExitCode> {
        let result = match self {
            Self::Doctor(args) => doctor::run(args, out),
            Self::Plan(args) => plan::run(&args, out),
            Self::Accept(args) => accept::run(&args, out),
            Self::Stat(args) => stat::run(&args, out),
        };
        // The exit status is chosen by an error's type, which the library's own type would hide.
        result.map_err(|error| match error.downcast() {
            Ok(Error::Option(problem)) => WrongCall(problem).into(),
            Ok(Error::Tickwire(inner)) => inner.into(),
            Ok(other) => other.into(),
            Err(other) => other,
        })
    }
}

/// Reads a flag's value in seconds.
fn seconds(text: &str) -> Result<Duration, &'static str> {
    let number = text.parse().ok().filter(|number| (0.1..=86_400.0).contains(number));
    number.map(Duration::from_secs_f64).ok_or("give from 0.1 to 86400 seconds")
}
