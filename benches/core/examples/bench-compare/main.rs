//! Runs Tickwire, a bare cache line and each peer in alternating rounds on the same two cores.

mod alone;
mod latency;
mod pair;
mod plot;
mod rate;

use std::path::PathBuf;
use std::sync::Mutex;

use anyhow::{Result, ensure};
use clap::Parser;
use tickwire_harness::{Ratio, Target};

/// Compares Tickwire with its peers over shared memory and kernel sockets.
#[derive(Parser)]
pub(crate) struct Bench {
    /// Only the groups named.
    #[arg(value_enum)]
    groups: Vec<Group>,
    /// Only the row with this name. Give it again for more.
    #[arg(long = "row", value_name = "NAME")]
    rows: Vec<String>,
    /// The rows of `rows` that have been found.
    #[arg(skip)]
    found: Mutex<Vec<String>>,
    /// The folder that holds the peers' programs. Without it, Aeron and iceoryx2 are left out.
    #[arg(long)]
    peers: Option<PathBuf>,
    /// Rounds for each round-trip comparison. Slower comparisons take a third as many.
    #[arg(long, default_value_t = 15, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
    /// The two cores to use.
    #[arg(long, num_args = 2, default_values_t = [0, 1])]
    cores: Vec<usize>,
    /// Where the `plot` group writes its SVG.
    #[arg(long, default_value = "round-trips.svg")]
    plot: PathBuf,
    /// Print one JSON object a line.
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Group {
    Shm,
    Udp,
    Rate,
    Sizes,
    Idle,
    Load,
    Fanout,
    Plot,
}

impl Bench {
    fn fewer_rounds(&self) -> u32 {
        self.rounds.div_ceil(3)
    }

    fn fewest_rounds(&self) -> u32 {
        self.fewer_rounds().min(3)
    }

    /// Whether the row of this name is to be measured.
    fn wants(&self, name: &str) -> bool {
        let is_named = self.rows.iter().any(|row| row == name);
        self.found.lock().expect("no holder panics").extend(is_named.then(|| name.to_owned()));
        is_named || self.rows.is_empty()
    }

    /// Prints a comparison, unless one side of it was not run.
    fn show(&self, name: &str, unit: &str, target: Target, ours: &[f64], peer: &[f64]) {
        let label = if name.starts_with("udp") { "kernel sockets" } else { "shared memory" };
        let rounds: Vec<_> = ours.iter().copied().zip(peer.iter().copied()).collect();
        if !rounds.is_empty() {
            println!("{}", Ratio { name, label, unit, target, rounds }.line(self.json));
        }
    }
}

fn main() -> Result<()> {
    let bench = Bench::parse();
    if bench.peers.is_none() {
        eprintln!("no --peers folder was given, so Aeron and iceoryx2 are left out");
    }
    let all = <Group as clap::ValueEnum>::value_variants();
    for group in if bench.groups.is_empty() { all } else { &bench.groups } {
        match group {
            Group::Shm => latency::shared_memory(&bench),
            Group::Udp => latency::udp(&bench),
            Group::Rate => rate::small(&bench),
            Group::Sizes => latency::sizes(&bench).and_then(|()| rate::others(&bench)),
            Group::Idle => latency::after_idle(&bench),
            Group::Load => alone::load(&bench).and_then(|()| alone::tick_to_order(&bench)),
            Group::Fanout => alone::fan_out(&bench),
            Group::Plot => plot::round_trips(&bench),
        }?;
    }
    let found = bench.found.into_inner()?;
    let unknown: Vec<_> = bench.rows.iter().filter(|row| !found.contains(row)).collect();
    ensure!(unknown.is_empty(), "these groups have no row named {unknown:?}");
    Ok(())
}
