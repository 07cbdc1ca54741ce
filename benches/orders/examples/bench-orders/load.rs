//! Orders at a fixed rate, with each round trip counted from when its order was due.

use std::path::Path;

use anyhow::ensure;
use serde_json::json;
use tickwire::SendError;
use tickwire::clock::{Clock, Time};
use tickwire::latency::{Histogram, Recorder};
use tickwire::order::{Outcome, Session, SessionEvent};

use crate::Cli;
use crate::serving::{Kind, Serving, flow};

pub(crate) const SECOND: u64 = 1_000_000_000;

/// Sends `count` orders. It fails unless each is accepted, in order.
/// Returns the round trips, and how long after the last was due it ended, in nanoseconds.
pub(crate) fn run(
    session: &mut Session,
    rate: u64,
    count: u64,
) -> anyhow::Result<(Histogram, i64)> {
    let (clock, mut recorder, orders) = (Clock::new(), Recorder::new(), flow()?);
    let start = clock.now().as_nanos();
    let due = |number: u64| Time::from_nanos(start + number * SECOND / rate);
    let (mut sent, mut ended, mut last_id, mut is_sound) = (0, 0, 0, true);
    while ended < count {
        while sent < count && clock.now() >= due(sent) {
            match session.try_send(orders[sent as usize % orders.len()]) {
                Err(SendError::Full) => break,
                other => other?,
            };
            sent += 1;
        }
        session.poll(64, |event, _| match event {
            SessionEvent::Outcome { id, outcome, .. } => {
                recorder.record(clock.now().nanos_since(due(ended)));
                is_sound &= outcome == Outcome::Accepted && id > last_id;
                (ended, last_id) = (ended + 1, id);
            }
            SessionEvent::Disconnected { .. } => is_sound = false,
            _ => {}
        })?;
        ensure!(is_sound, "order {last_id} was lost, out of order or not accepted");
    }
    Ok((recorder.reader().snapshot(), clock.now().nanos_since(due(count))))
}

pub(crate) fn hold(cli: &Cli, seconds: u64) -> anyhow::Result<()> {
    const RATE: u64 = 50_000;
    let serving = Serving::start(cli, Kind::Gateway, &cli.dir)?;
    let mut session = serving.session("hold")?;
    run(&mut session, RATE, RATE / 10)?;
    let before = serving.memory_kib()?;
    let (round_trips, _) = run(&mut session, RATE, RATE * seconds)?;
    cli.print_latency("orders_50k_a_second", &round_trips);
    let fields = json!({
        "sent": RATE * seconds, "accepted": round_trips.count(),
        "memory_before_kib": before, "memory_after_kib": serving.memory_kib()?,
    });
    cli.print("held", "orders_50k_a_second", fields);
    Ok(())
}

/// A rate is held if a second of it ends within 20 ms of when it should.
pub(crate) fn highest(cli: &Cli) -> anyhow::Result<()> {
    let mut held = 0;
    for rate in
        [100, 200, 400, 600, 800, 1000, 1500, 2000, 3000, 4000].map(|thousands| thousands * 1000)
    {
        let serving = Serving::start(cli, Kind::Gateway, &cli.dir)?;
        let (round_trips, late) = run(&mut serving.session("highest")?, rate, rate)?;
        cli.print_latency(&format!("orders_{}k_a_second", rate / 1000), &round_trips);
        if late > 20_000_000 {
            break;
        }
        held = rate;
    }
    cli.print("rate", "highest_order_rate", json!({ "per_second": held }));
    Ok(())
}

pub(crate) fn disk(cli: &Cli) -> anyhow::Result<()> {
    for (name, kind, dir, rate) in [
        ("journal_in_memory", Kind::Gateway, Path::new("/dev/shm"), 50_000),
        ("journal_on_disk", Kind::Gateway, &cli.dir, 50_000),
        ("journal_synced", Kind::Synced, &cli.dir, 100),
    ] {
        let serving = Serving::start(cli, kind, dir)?;
        cli.print_latency(name, &run(&mut serving.session("disk")?, rate, 3 * rate)?.0);
    }
    Ok(())
}
