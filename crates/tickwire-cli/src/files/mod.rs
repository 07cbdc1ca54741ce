//! The commands that read, replay, listen to and archive ticks.

mod archive;
mod listen;
mod print;
mod read;
mod replay;
mod ticks;

use std::process::ExitCode;

pub(crate) use print::hex;
pub(crate) use read::{ReadArgs, print_last_notes};

use crate::output::Output;

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Command {
    /// Print the ticks of a file, with exact prices and true times.
    #[command(after_help = "Example:\n  tickwire ticks rb2410.csv --json")]
    Ticks(Box<ticks::Args>),
    /// Publish a file on a feed, at the pace at which it happened.
    #[command(after_help = "Example:\n  tickwire replay rb2410.csv --to shm://ticks --speed 10")]
    Replay(Box<replay::Args>),
    /// Print what a feed delivers and what it loses, until it ends.
    #[command(after_help = "Example:\n  tickwire listen shm://ticks")]
    Listen(Box<listen::Args>),
    /// Store every run of a feed, and serve it to listeners that start late.
    #[command(
        after_help = "Example:\n  tickwire archive shm://ticks --dir today --serve shm://archive"
    )]
    Archive(Box<archive::Args>),
}

impl Command {
    pub(crate) fn run(self, out: &mut Output) -> anyhow::Result<ExitCode> {
        match self {
            Self::Ticks(args) => args.run(out),
            Self::Replay(args) => args.run(out),
            Self::Listen(args) => args.run(out),
            Self::Archive(args) => args.run(out),
        }
        .map(|()| ExitCode::SUCCESS)
    }
}
