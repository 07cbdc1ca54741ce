//! The files commands.

use std::process::ExitCode;

use crate::output::Output;

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Command {}

impl Command {
    pub(crate) fn run(self, _out: &mut Output) -> anyhow::Result<ExitCode> {
        match self {}
    }
}
