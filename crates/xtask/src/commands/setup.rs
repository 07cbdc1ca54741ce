//! `cargo xtask setup`: installs ahead of time what the other commands install as they go.

use std::process::ExitCode;

use anyhow::Result;
use xtask::{lab, python, setup};

use super::summary::Summary;

pub(crate) fn run() -> Result<ExitCode> {
    let mut summary = Summary::new(true);
    summary.step("build tools", || setup::BUILD.install().and(setup::FUZZ.install()));
    summary.step("rdma-sys build tools", || setup::RDMA_SYS.install());
    summary.step("test tools", || setup::tools().map(drop));
    summary.step("network namespace tools", || setup::NETNS.install());
    summary.step("RDMA libraries", || setup::CARD.install());
    summary.step("Python tools", || python::Environment::prepare().map(drop));
    summary.step("lab", lab::prepare);
    Ok(summary.finish())
}
