//! The one-way rate comparisons.
//!
//! A peer's publisher waits for its subscriber, so its rate is what it reaches unpaced. Ours never
//! waits, so its rate is the highest paced one with no gap over 100 laps of its ring.

use anyhow::{Context, Result, ensure};
use tickwire::market::Tick;
use tickwire_harness::Target::{self, AtLeast};
use tickwire_harness::{Task, awake};

use crate::Bench;
use crate::pair::{
    AERON_BATCHED, AERON_DEFAULTS, AERON_IPC, BATCHED_FEED, DEFAULT_FEED, FEED, ICEORYX, Run,
    Subject,
};

const LAPS: u64 = 100;
/// After a run with a gap, the next is paced this much slower.
const STEP_DOWN: f64 = 0.9;

/// Messages a second, and whether any was missed.
fn stream(bench: &Bench, subject: Subject, run: Run) -> Result<Option<(f64, bool)>> {
    let figures = awake::during(&bench.cores, || bench.measure(subject, run))?;
    Ok(figures.map(|figures| (figures[0], figures[1] > 0.0)))
}

/// One comparison of rates.
#[derive(Clone, Copy)]
struct Case {
    size: usize,
    ours: Subject,
    peer: Subject,
    /// Messages in one of the peer's runs.
    count: u64,
    target: Target,
    rounds: u32,
}

impl Case {
    /// How many messages one lap of our ring holds.
    fn messages_in_a_lap(self) -> u64 {
        let size = self.size as u64;
        match self.ours {
            DEFAULT_FEED => (16 << 20) / (size + 32).next_multiple_of(32),
            BATCHED_FEED => (128 << 20) / (size + 12),
            _ => (128 << 20) / (size + 16).next_multiple_of(32),
        }
    }
}

fn ours(bench: &Bench, case: Case, pauses: bool) -> Result<f64> {
    let mut run =
        Run { pauses, ..Run::new(Task::Stream, case.size, LAPS * case.messages_in_a_lap()) };
    for _ in 0..30 {
        let (rate, has_gap) = stream(bench, case.ours, run)?.context("no figures")?;
        if !has_gap {
            return Ok(rate);
        }
        eprintln!("  a gap at {:.0} million a second: trying slower", rate / 1e6);
        run.rate = (rate * STEP_DOWN) as u64;
    }
    anyhow::bail!("every rate down to {} a second had a gap: is the machine busy?", run.rate)
}

/// Each side gets the better of a receiver that holds off when it has caught up, and one that does not.
fn compare(bench: &Bench, name: &str, case: Case) -> Result<()> {
    if !bench.wants(name) {
        return Ok(());
    }
    let (mut our_rates, mut their_rates) = (vec![], vec![]);
    for _ in 0..case.rounds {
        let (mut our_best, mut their_best) = (0f64, 0f64);
        for pauses in [false, true] {
            let run = Run { pauses, ..Run::new(Task::Stream, case.size, case.count) };
            let Some((rate, has_gap)) = stream(bench, case.peer, run)? else { return Ok(()) };
            ensure!(!has_gap, "{:?} lost messages", case.peer);
            their_best = their_best.max(rate);
            our_best = our_best.max(ours(bench, case, pauses)?);
        }
        their_rates.push(their_best);
        our_rates.push(our_best);
    }
    bench.show(name, "messages/s", case.target, &our_rates, &their_rates);
    Ok(())
}

fn against_aeron(target: Target, rounds: u32) -> Case {
    Case { size: 16, ours: FEED, peer: AERON_IPC, count: 30_000_000, target, rounds }
}

pub(crate) fn small(bench: &Bench) -> Result<()> {
    let case = against_aeron(AtLeast(2.0), bench.fewest_rounds());
    compare(bench, "shm_rate_vs_aeron", case)?;
    compare(bench, "shm_rate_vs_aeron_64", Case { size: 64, ..case })?;
    let ticks = Case { size: size_of::<Tick>(), count: 8 << 20, target: AtLeast(1.6), ..case };
    compare(bench, "shm_rate_vs_aeron_tick", ticks)
}

pub(crate) fn others(bench: &Bench) -> Result<()> {
    let case = against_aeron(Target::None, bench.fewest_rounds());
    compare(bench, "shm_rate_vs_aeron_1024", Case { size: 1024, count: 2 << 20, ..case })?;
    let defaults = Case { ours: DEFAULT_FEED, peer: AERON_DEFAULTS, ..case };
    compare(bench, "shm_rate_vs_aeron_defaults", defaults)?;
    let batched = Case { ours: BATCHED_FEED, peer: AERON_BATCHED, count: 200_000_000, ..case };
    compare(bench, "shm_rate_vs_aeron_batched", batched)?;
    let iceoryx = Case { peer: ICEORYX, count: 1_000_000, rounds: 1, ..case };
    compare(bench, "shm_rate_vs_iceoryx2_16", iceoryx)
}
