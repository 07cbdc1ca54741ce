//! One module for each `cargo xtask` command.

pub(crate) mod api;
pub(crate) mod bench;
pub(crate) mod c;
pub(crate) mod cards;
pub(crate) mod demo;
pub(crate) mod lab;
pub(crate) mod licences;
pub(crate) mod lint;
pub(crate) mod setup;
pub(crate) mod ship;
mod summary;
pub(crate) mod test;

use std::process::ExitCode;

/// Another program's exit status as this one's. Having none is a failure.
fn exit_code(status: Option<i32>) -> ExitCode {
    status.and_then(|code| u8::try_from(code).ok()).map_or(ExitCode::FAILURE, ExitCode::from)
}
