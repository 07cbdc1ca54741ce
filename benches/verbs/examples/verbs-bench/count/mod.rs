//! Counts the instructions of one send and one receive, under the real libmlx5 on the ConnectX model.

mod listing;
mod loops;
mod stepper;
mod tally;

use std::env;

use anyhow::{Result, ensure};
use serde_json::json;
use tickwire_bench_verbs::{Message, Short, WholeTick};
use tickwire_model::{Fabric, Link, Setup};

use loops::{Path, Transport};
use tally::Tally;

const LABEL: &str = "libmlx5 on the ConnectX model";
/// Set in the process that runs on the model.
const INSIDE: &str = "TICKWIRE_BENCH_ON_MODEL";

#[derive(Debug, clap::Args)]
pub(crate) struct Options {
    /// Count only this path, and list each instruction that it runs.
    #[arg(long, value_enum)]
    list: Option<Path>,
    /// The transport of the listing.
    #[arg(long, value_enum, default_value = "ud", requires = "list")]
    transport: Transport,
    /// List a whole tick's instructions, and not those of 16 bytes.
    #[arg(long, requires = "list")]
    tick: bool,
}

pub(crate) fn run(options: &Options, json: bool) -> Result<()> {
    if env::var_os(INSIDE).is_none() {
        let fabric = Fabric::start(Setup::new(Link::InfiniBand, 1));
        let mut again = fabric.command(0, env::current_exe()?);
        let status = again.args(env::args_os().skip(1)).env(INSIDE, "1").status()?;
        ensure!(status.success(), "the count failed on the model");
        return Ok(());
    }
    match (options.list, options.tick) {
        (Some(path), false) => list::<Short>(path, options.transport),
        (Some(path), true) => list::<WholeTick>(path, options.transport),
        (None, _) => all(json),
    }
}

fn list<M: Message>(path: Path, transport: Transport) -> Result<()> {
    let trace = loops::trace::<M>(path, transport)?;
    listing::print(tally::counted(&trace)?)?;
    println!("\n{path:?}: {}", Tally::of(&trace)?);
    Ok(())
}

/// One path's tallies: of 16 bytes and of a tick, each on UD and on RC.
fn tallies(path: Path) -> Result<[[Tally; 2]; 2]> {
    fn both<M: Message>(path: Path) -> Result<[Tally; 2]> {
        let tally = |transport| Tally::of(&loops::trace::<M>(path, transport)?);
        Ok([tally(Transport::Ud)?, tally(Transport::Rc)?])
    }
    Ok([both::<Short>(path)?, both::<WholeTick>(path)?])
}

fn all(json: bool) -> Result<()> {
    let bare = tallies(Path::Bare)?;
    for (path, name, targets) in
        [(Path::Default, "default", [1.0, 1.0]), (Path::Direct, "direct", [0.40, 0.45])]
    {
        for (size, ours) in tallies(path)?.iter().enumerate() {
            let name = format!("mlx5_{name}_vs_bare{}", ["", "_tick"][size]);
            report(&name, ours, &bare[size], targets[size], json);
        }
    }
    if !json {
        println!("\nInstructions for one send and one receive, {LABEL}, with histograms off.");
        println!("A count is not a latency: it shows no cache miss, fence, PCIe or firmware time.");
    }
    Ok(())
}

/// Prints the worse of UD and RC, and then each of them.
fn report(name: &str, ours: &[Tally; 2], bare: &[Tally; 2], target: f64, json: bool) {
    let ratio = |index: usize| ours[index].instructions / bare[index].instructions;
    let worse = usize::from(ratio(1) > ratio(0));
    for (suffix, index) in [("", worse), ("_ud", 0), ("_rc", 1)] {
        let (ours, bare, ratio) = (&ours[index], &bare[index], ratio(index));
        if json {
            let event = json!({
                "event": "ratio", "name": format!("{name}{suffix}"), "ours": ours.instructions,
                "peer": bare.instructions, "ratio": ratio, "unit": "instructions", "label": LABEL,
                "call_to_doorbell": ours.to_doorbell, "peer_call_to_doorbell": bare.to_doorbell,
                "completion_to_callback": ours.to_callback,
                "peer_completion_to_callback": bare.to_callback,
                "locked": ours.locked, "peer_locked": bare.locked,
            });
            println!("{event}");
        } else if suffix.is_empty() {
            let verdict = if ratio <= target { "met" } else { "MISSED" };
            println!("{name:28} {ratio:.3}; at most {target}: {verdict}");
        } else {
            println!("    {}    {ours}\n    bare  {bare}", suffix[1..].to_uppercase());
        }
    }
}

#[cfg(test)]
mod model {
    use super::*;

    fn tally(path: Path, transport: Transport) -> Tally {
        Tally::of(&loops::trace::<WholeTick>(path, transport).unwrap()).unwrap()
    }

    #[test]
    #[ignore = "needs libmlx5: run `cargo xtask test model`"]
    fn the_count_sees_the_bare_loops_locks_and_its_doorbell() {
        tickwire_model::run(Setup::new(Link::InfiniBand, 1), |_| {
            let bare = tally(Path::Bare, Transport::Ud);
            assert!(bare.locked >= 2.0, "{bare}");
            assert!(bare.to_doorbell > 100 && bare.to_callback > 100, "{bare}");
            assert!(f64::from(bare.to_doorbell + bare.to_callback) < bare.instructions, "{bare}");
        });
    }

    #[test]
    #[ignore = "needs libmlx5: run `cargo xtask test model`"]
    fn the_default_path_takes_no_lock_on_a_feed_or_on_a_hundredth_session() {
        tickwire_model::run(Setup::new(Link::InfiniBand, 1), |_| {
            for transport in [Transport::Ud, Transport::HundredthRc] {
                let ours = tally(Path::Default, transport);
                assert_eq!(ours.locked, 0.0, "{transport:?}: {ours}");
            }
        });
    }
}
