//! Runs one command on each host of a new fabric: `on-model infiniband|roce COMMAND [COMMAND..]`.

use std::process::ExitCode;

use tickwire_model::{Fabric, Link, Setup};

fn main() -> std::io::Result<ExitCode> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let (link, commands) = match arguments.split_first() {
        Some((link, commands @ [_, ..])) if link == "infiniband" => (Link::InfiniBand, commands),
        Some((link, commands @ [_, ..])) if link == "roce" => (Link::Roce, commands),
        _ => {
            eprintln!("give `infiniband` or `roce`, and then a line of shell for each host");
            return Ok(ExitCode::from(2));
        }
    };
    let fabric = Fabric::start(Setup::new(link, commands.len()));
    let hosts = commands.iter().enumerate();
    let children = hosts.map(|(host, line)| fabric.command(host, "sh").args(["-c", line]).spawn());
    let mut status = ExitCode::SUCCESS;
    for mut child in children.collect::<Result<Vec<_>, _>>()? {
        if !child.wait()?.success() {
            status = ExitCode::FAILURE;
        }
    }
    Ok(status)
}
