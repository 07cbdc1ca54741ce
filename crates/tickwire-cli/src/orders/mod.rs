//! The commands for order sessions: `gateway`, `control`, `orders`, `journal` and `drop-copy`.

mod control;
mod entries;
mod gateway;
mod load;

use std::process::ExitCode;

use crate::output::Output;

/// The account that `orders` trades for, and that `gateway` admits, unless they are told otherwise.
const PAPER_ACCOUNT: &str = "paper";

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Command {
    Gateway(gateway::Args),
    Control(control::Args),
    Orders(load::Args),
    Journal(entries::JournalArgs),
    DropCopy(entries::DropCopyArgs),
}

impl Command {
    pub(crate) fn run(self, out: &mut Output) -> anyhow::Result<ExitCode> {
        match self {
            Self::Gateway(args) => args.run(out),
            Self::Control(args) => args.run(out),
            Self::Orders(args) => args.run(out),
            Self::Journal(args) => args.run(out),
            Self::DropCopy(args) => args.run(out),
        }
    }
}
