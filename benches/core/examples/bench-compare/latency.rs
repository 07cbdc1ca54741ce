//! The round-trip comparisons.

use anyhow::Result;
use tickwire::market::Tick;
use tickwire_harness::Target::{self, AtMost};
use tickwire_harness::Task;

use crate::Bench;
use crate::pair::{
    AERON_DEFAULTS, AERON_IPC, AERON_UDP, CACHE_LINE, DEFAULT_FEED, FEED, ICEORYX, ORDERS, Rounds,
    Run, Subject, TIMED_FEED, UDP, UDP_REPAIR,
};

pub(crate) const ROUND_TRIPS: u64 = 100_000;

/// A name, the figure that it compares, our subject, the peer, and the target.
struct Row<'a>(&'a str, fn(&Rounds) -> Vec<f64>, Subject, Subject, Target);

/// Runs the subjects of the rows that are wanted, in the same rounds.
fn compare(bench: &Bench, run: Run, rounds: u32, rows: &[Row<'_>]) -> Result<()> {
    let wanted = || rows.iter().filter(|row| bench.wants(row.0));
    let mut subjects: Vec<_> = wanted().flat_map(|row| [row.2, row.3]).collect();
    subjects.sort();
    subjects.dedup();
    let results = bench.alternate(&subjects, run, rounds)?;
    for &Row(name, figure, ours, peer, target) in wanted() {
        bench.show(name, "ns", target, &figure(&results[&ours]), &figure(&results[&peer]));
    }
    Ok(())
}

pub(crate) fn shared_memory(bench: &Bench) -> Result<()> {
    let (run, p50, p99) = (Run::new(Task::RoundTrip, 16, ROUND_TRIPS), Rounds::p50, Rounds::p99);
    let rows = [
        Row("shm_p50_vs_aeron", p50, FEED, AERON_IPC, AtMost(0.9)),
        Row("shm_p99_vs_aeron", p99, FEED, AERON_IPC, AtMost(1.0)),
        Row("shm_p50_vs_cache_line", p50, FEED, CACHE_LINE, AtMost(1.15)),
        Row("shm_cache_line_p99_vs_aeron", p99, CACHE_LINE, AERON_IPC, Target::None),
        Row("shm_orders_p50_vs_cache_line", p50, ORDERS, CACHE_LINE, Target::None),
        Row("shm_timed_p50_vs_untimed", p50, TIMED_FEED, FEED, Target::None),
    ];
    compare(bench, run, bench.rounds, &rows)?;
    let row = Row("shm_p50_vs_aeron_64", p50, FEED, AERON_IPC, AtMost(0.9));
    compare(bench, Run { size: 64, ..run }, bench.rounds, &[row])?;
    let row = Row("shm_p50_vs_aeron_defaults", p50, DEFAULT_FEED, AERON_DEFAULTS, Target::None);
    compare(bench, run, bench.fewer_rounds(), &[row])
}

pub(crate) fn udp(bench: &Bench) -> Result<()> {
    let rows = [
        Row("udp_p50_vs_aeron", Rounds::p50, UDP, AERON_UDP, AtMost(0.75)),
        Row("udp_p99_vs_aeron", Rounds::p99, UDP, AERON_UDP, Target::None),
        Row("udp_p50_vs_aeron_repair", Rounds::p50, UDP_REPAIR, AERON_UDP, AtMost(0.7)),
    ];
    compare(bench, Run::new(Task::RoundTrip, 16, ROUND_TRIPS / 5), bench.fewer_rounds(), &rows)
}

pub(crate) fn sizes(bench: &Bench) -> Result<()> {
    for (size, name) in [(16, "16"), (size_of::<Tick>(), "tick"), (1024, "1024")] {
        let names = ["aeron", "iceoryx2"].map(|peer| format!("shm_p50_vs_{peer}_{name}"));
        let rows = [
            Row(&names[0], Rounds::p50, FEED, AERON_IPC, Target::None),
            Row(&names[1], Rounds::p50, FEED, ICEORYX, Target::None),
        ];
        let run = Run::new(Task::RoundTrip, size, ROUND_TRIPS / 2);
        compare(bench, run, bench.fewest_rounds(), &rows[usize::from(size == 16)..])?;
    }
    Ok(())
}

pub(crate) fn after_idle(bench: &Bench) -> Result<()> {
    let row = Row("shm_after_idle_vs_aeron", Rounds::p50, FEED, AERON_IPC, Target::None);
    compare(bench, Run::new(Task::AfterIdle, 16, 1), bench.fewest_rounds(), &[row])
}
