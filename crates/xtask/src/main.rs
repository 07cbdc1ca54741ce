//! `cargo xtask`: the project's set-up, demo, tests and lab.

mod commands;

use std::process::ExitCode;

use clap::Parser;

use commands::{bench, demo, lab, lint, setup, test};

/// Sets up this machine and runs Tickwire's demo, tests and lab.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Build the program and run its demo over shared memory
    Demo(demo::Args),
    /// Run a command on Soft-RoCE guests; `lab demo [FILE]` is the two-host demo over RDMA
    Lab(lab::Args),
    /// Run all the tests, the lab included, or only some parts
    Test(test::Args),
    /// Run the benchmarks beside their peers, or only some parts
    Bench(bench::Args),
    /// Run rustfmt, clippy with each binding, cargo check and rustdoc, with warnings denied
    Lint,
    /// Install all that the other commands need, and build the lab's image
    Setup,
}

fn main() -> ExitCode {
    let result = match Task::parse() {
        Task::Demo(args) => demo::run(&args),
        Task::Lab(args) => lab::run(&args),
        Task::Test(args) => test::run(&args),
        Task::Bench(args) => bench::run(&args),
        Task::Lint => lint::run(),
        Task::Setup => setup::run(),
    };
    result.unwrap_or_else(|error| {
        eprintln!("xtask: {error:#}");
        ExitCode::FAILURE
    })
}
