//! The one-way rate comparisons.
//!
//! A peer's publisher waits for its subscriber, so its rate is what it reaches unpaced. Ours never
//! waits, so its rate is the highest paced one with no gap over 100 laps of its ring.

use anyhow::{Context, Result, ensure};
use tickwire_harness::{Target, Task};

use crate::Bench;
use crate::latency::SIZES;
use crate::pair::{AERON_IPC, FEED, ICEORYX, Run, Subject};

const RING_CELLS: u64 = (128 << 20) / 64;
const LAPS: u64 = 100;
/// After a run with a gap, the next is paced this much slower.
const STEP_DOWN: f64 = 0.9;

/// Messages a second, and whether any was missed.
fn stream(bench: &Bench, subject: Subject, run: Run) -> Result<Option<(f64, bool)>> {
    Ok(bench.measure(subject, run)?.map(|figures| (figures[0], figures[1] > 0.0)))
}

fn ours(bench: &Bench, size: usize) -> Result<f64> {
    // A message has 40 bytes of headers, and a cell holds 56.
    let count = (LAPS * RING_CELLS).div_ceil((40 + size as u64).div_ceil(56));
    let mut run = Run { slips: true, ..Run::new(Task::Stream, size, count) };
    for _ in 0..30 {
        let (rate, has_gap) = stream(bench, FEED, run)?.context("no figures")?;
        if std::env::var_os("BENCH_TRACE").is_some() {
            eprintln!("paced at {}: {rate} a second, gaps: {has_gap}", run.rate);
        }
        if !has_gap {
            return Ok(rate);
        }
        run.rate = (rate * STEP_DOWN) as u64;
    }
    anyhow::bail!("every rate down to {} a second had a gap: is the machine busy?", run.rate)
}

fn compare(
    bench: &Bench,
    name: &str,
    target: Target,
    size: usize,
    peer: Subject,
    count: u64,
    rounds: u32,
) -> Result<()> {
    let (mut our_rates, mut their_rates) = (vec![], vec![]);
    for _ in 0..rounds {
        let mut best = 0f64;
        for slips in [false, true] {
            let theirs = stream(bench, peer, Run { slips, ..Run::new(Task::Stream, size, count) })?;
            let Some((rate, has_gap)) = theirs else { return Ok(()) };
            ensure!(!has_gap, "{peer:?} lost messages");
            best = best.max(rate);
        }
        their_rates.push(best);
        our_rates.push(ours(bench, size)?);
    }
    bench.show(name, "messages/s", target, &our_rates, &their_rates);
    Ok(())
}

pub(crate) fn small(bench: &Bench) -> Result<()> {
    for (name, size) in [("shm_rate_vs_aeron", 16), ("shm_rate_vs_aeron_64", 64)] {
        compare(
            bench,
            name,
            Target::AtLeast(2.0),
            size,
            AERON_IPC,
            30_000_000,
            bench.fewer_rounds(),
        )?;
    }
    Ok(())
}

pub(crate) fn sizes(bench: &Bench) -> Result<()> {
    let rounds = bench.fewer_rounds().min(3);
    for (size, name) in SIZES {
        let (name, count) = (format!("shm_rate_vs_aeron_{name}"), (4 << 30) / size as u64);
        compare(bench, &name, Target::None, size, AERON_IPC, count, rounds)?;
    }
    compare(bench, "shm_rate_vs_iceoryx2_16", Target::None, 16, ICEORYX, 1_000_000, rounds)
}
