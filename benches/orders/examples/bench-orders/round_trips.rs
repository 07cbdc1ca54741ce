//! One request at a time, timed the same way for a session and for a plain client.

use std::hint::black_box;

use anyhow::ensure;
use tickwire::clock::Clock;
use tickwire::latency::{Histogram, Recorder};
use tickwire::market::{CancelOrder, Request};
use tickwire::order::{Client, ClientEvent, Outcome, Session, SessionEvent};
use tickwire_harness::{Ratio, Target};

use crate::Cli;
use crate::serving::{Kind, PATIENCE, Serving, plain_payload, resting};

const BATCH: usize = 200;
const BATCHES: usize = 500;
const WARM_UP: usize = 50;

/// Times `round_trip` in batches. It is told its place in the batch, and `between` is not timed.
fn time<T>(
    state: &mut T,
    mut round_trip: impl FnMut(&mut T, usize) -> anyhow::Result<()>,
    mut between: impl FnMut(&mut T) -> anyhow::Result<()>,
) -> anyhow::Result<Histogram> {
    let (clock, mut recorder) = (Clock::new(), Recorder::new());
    for batch in 0..WARM_UP + BATCHES {
        for turn in 0..BATCH {
            let start = clock.now();
            round_trip(state, turn)?;
            let nanos = clock.now().nanos_since(start);
            if batch >= WARM_UP {
                recorder.record(nanos);
            }
        }
        between(state)?;
    }
    Ok(recorder.reader().snapshot())
}

/// The order's own bytes go out and are echoed.
fn plain(cli: &Cli) -> anyhow::Result<Histogram> {
    let serving = Serving::start(cli, Kind::Plain, &cli.dir)?;
    let mut client = Client::builder().latency(false).open(&serving.url)?;
    client.wait_connected(PATIENCE)?;
    let payload = plain_payload()?;
    let round_trip = |client: &mut Client, _| {
        client.try_request(&payload)?;
        let mut answered = false;
        while client.in_flight() > 0 {
            client.poll(1, |event, _| {
                answered = matches!(black_box(event), ClientEvent::Response { .. })
            })?;
        }
        ensure!(answered, "a request was not answered");
        Ok(())
    };
    time(&mut client, round_trip, |_| Ok(()))
}

/// Sends a request, and reads its outcome and its report.
#[inline(always)]
fn ask(session: &mut Session, request: Request<'_>) -> anyhow::Result<u64> {
    let (id, mut accepted, mut connected) = (session.try_send(request)?, false, true);
    while session.in_flight() > 0 && connected {
        session.poll(2, |event, _| match black_box(event) {
            SessionEvent::Outcome { outcome, .. } => accepted = outcome == Outcome::Accepted,
            SessionEvent::Disconnected { .. } => connected = false,
            _ => {}
        })?;
    }
    ensure!(accepted, "request {id} was not accepted");
    Ok(id)
}

/// `trading` of `count` sessions take turns to send an order that rests. Each batch is cancelled.
fn orders(cli: &Cli, count: usize, trading: usize) -> anyhow::Result<Histogram> {
    let serving = Serving::start(cli, Kind::Gateway, &cli.dir)?;
    let sessions = (0..count).map(|number| serving.session(&format!("s{number}")));
    let mut state = (sessions.collect::<anyhow::Result<Vec<_>>>()?, [0; BATCH]);
    let (order, turns) = (resting()?, std::array::from_fn::<_, BATCH, _>(|turn| turn % trading));
    time(
        &mut state,
        |(sessions, ids), turn| {
            ask(&mut sessions[turns[turn]], order.into()).map(|id| ids[turn] = id)
        },
        |(sessions, ids)| {
            let mut cancels = turns.iter().zip(ids);
            cancels.try_for_each(|(&at, id)| {
                ask(&mut sessions[at], CancelOrder::new(*id).into()).map(drop)
            })
        },
    )
}

pub(crate) fn ratio(cli: &Cli, rounds: u16) -> anyhow::Result<()> {
    let mut pairs = vec![];
    for round in 0..rounds {
        let (ours, peer) = if round % 2 == 0 {
            (orders(cli, 1, 1)?, plain(cli)?)
        } else {
            let peer = plain(cli)?;
            (orders(cli, 1, 1)?, peer)
        };
        pairs.push((ours.percentile(50.0) as f64, peer.percentile(50.0) as f64));
    }
    let (name, label, target) = ("session_p50_vs_plain", "shared memory", Target::AtMost(1.5));
    println!("{}", Ratio { name, label, unit: "ns", target, rounds: pairs }.line(cli.json));
    Ok(())
}

pub(crate) fn sessions(cli: &Cli) -> anyhow::Result<()> {
    for (count, trading) in [(1, 1), (10, 1), (100, 1), (10, 10), (100, 100)] {
        cli.print_latency(
            &format!("sessions_{count}_trading_{trading}"),
            &orders(cli, count, trading)?,
        );
    }
    Ok(())
}
