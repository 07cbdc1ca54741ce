//! The `tickwire` program: reads the arguments, runs one command and sets the exit status.

mod drills;
mod fabric;
mod files;
mod latency;
mod orders;
mod output;
mod running;

use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use output::Output;

/// Market data and orders for futures trading, over RDMA, shared memory and sockets.
#[derive(Debug, Parser)]
#[command(name = "tickwire", version, after_help = "Example:\n  tickwire demo")]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Print one JSON object a line.
    #[arg(long, global = true)]
    json: bool,
    /// Log set-up steps as well as faults, on standard error.
    #[arg(long, short, global = true)]
    verbose: bool,
}

#[derive(Debug, Subcommand)]
#[allow(clippy::large_enum_variant, reason = "there is one, made once")]
enum Command {
    #[command(flatten)]
    Drills(drills::Command),
    #[command(flatten)]
    Files(files::Command),
    #[command(flatten)]
    Orders(orders::Command),
    #[command(flatten)]
    Fabric(fabric::Command),
    /// Print a shell's completion script.
    #[command(after_help = "Example:\n  source <(tickwire completions bash)")]
    Completions {
        /// The shell.
        shell: clap_complete::Shell,
    },
}

/// A mistake in the call that the argument parser cannot see. It gives exit status 2.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct WrongCall(pub(crate) String);

fn main() -> ExitCode {
    let cli = Cli::parse();
    let level = if cli.verbose { tracing::Level::DEBUG } else { tracing::Level::WARN };
    let log = tracing_subscriber::fmt().with_max_level(level).with_target(false).without_time();
    log.with_writer(io::stderr).log_internal_errors(false).init();

    let mut out = Output::new(cli.json);
    let result = run(cli.command, &mut out);
    let flushed = out.flush();
    match result.and_then(|status| Ok(flushed.map(|()| status)?)) {
        Ok(status) => status,
        Err(error) if output::is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => report(&error),
    }
}

fn run(command: Command, out: &mut Output) -> anyhow::Result<ExitCode> {
    match command {
        Command::Drills(command) => command.run(out),
        Command::Files(command) => command.run(out),
        Command::Orders(command) => command.run(out),
        Command::Fabric(command) => command.run(out),
        Command::Completions { shell } => {
            let mut script = vec![];
            clap_complete::generate(shell, &mut Cli::command(), "tickwire", &mut script);
            out.write_all(&script)?;
            Ok(ExitCode::SUCCESS)
        }
    }
}

fn report(error: &anyhow::Error) -> ExitCode {
    let colour = io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
    let label = if colour { "\x1b[1;31merror:\x1b[0m" } else { "error:" };
    output::note(format_args!("{label} {error:#}"));
    let is_wrong_call = error.chain().any(|cause| {
        use tickwire::Error::{Endpoint, Option};
        cause.is::<WrongCall>()
            || matches!(cause.downcast_ref(), Some(Endpoint { .. } | Option { .. }))
    });
    ExitCode::from(if is_wrong_call { 2 } else { 1 })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_command_shows_an_example_of_itself() {
        Cli::command().debug_assert();
        for command in Cli::command().get_subcommands() {
            let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
            let call = format!("tickwire {}", command.get_name());
            assert!(help.contains(&call), "`{call} --help` has no example");
        }
    }
}
