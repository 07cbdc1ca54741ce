//! `cargo xtask`: the project's set-up, demo, tests and lab.

mod commands;

use std::process::ExitCode;

use clap::Parser;

use commands::{demo, lab};

/// Sets up this machine and runs Tickwire's demo, tests and lab.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Build the program and run its demo over shared memory
    Demo(demo::Args),
    /// Run a command on Soft-RoCE guests; `lab demo [FILE]` is the two-host demo over RDMA
    Lab(lab::Args),
}

fn main() -> ExitCode {
    let result = match Task::parse() {
        Task::Demo(args) => demo::run(&args),
        Task::Lab(args) => lab::run(&args),
    };
    result.unwrap_or_else(|error| {
        eprintln!("xtask: {error:#}");
        ExitCode::FAILURE
    })
}
