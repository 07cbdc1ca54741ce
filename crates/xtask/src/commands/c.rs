//! `cargo xtask c`: installs the library for C and C++.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use xtask::cargo::Binding;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The folder that gets include/ and lib/
    #[arg(long, value_name = "DIR")]
    prefix: PathBuf,
    /// Which RDMA binding the library has
    #[arg(long, value_enum, default_value = "default")]
    binding: Binding,
}

pub(crate) fn run(Args { prefix, binding }: &Args) -> Result<ExitCode> {
    xtask::c::install(&xtask::c::build(*binding)?, *binding, prefix)?;
    let prefix = std::path::absolute(prefix)?;
    println!("Installed in {}. To build with it, set one of:", prefix.display());
    println!("  PKG_CONFIG_PATH={}", prefix.join("lib/pkgconfig").display());
    println!("  CMAKE_PREFIX_PATH={}", prefix.display());
    Ok(ExitCode::SUCCESS)
}
