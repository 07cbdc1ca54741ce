//! The 99th percentile at 50,000 a second, for orders and for plain requests.

use anyhow::ensure;
use tickwire::SendError;
use tickwire::clock::{Clock, Time};
use tickwire::latency::{Histogram, Recorder};
use tickwire::order::{Client, ClientEvent};
use tickwire_harness::{Ratio, Target};

use crate::Cli;
use crate::load::{SECOND, run};
use crate::serving::{Kind, PATIENCE, Serving, plain_payload};

const RATE: u64 = 50_000;
/// The journal's segments take this many seconds to reach their full size and to reuse memory.
const WARM_UP: u64 = 8;

fn orders(cli: &Cli, seconds: u64) -> anyhow::Result<Histogram> {
    let serving = Serving::start(cli, Kind::Gateway, &cli.dir)?;
    let mut session = serving.session("tails")?;
    cli.print_latency("orders_50k_new_journal", &run(&mut session, RATE, RATE * WARM_UP)?.0);
    Ok(run(&mut session, RATE, RATE * seconds)?.0)
}

fn plain(cli: &Cli, seconds: u64) -> anyhow::Result<Histogram> {
    let serving = Serving::start(cli, Kind::Plain, &cli.dir)?;
    let mut client = Client::builder().latency(false).open(&serving.url)?;
    client.wait_connected(PATIENCE)?;
    requests(&mut client, RATE)?;
    requests(&mut client, RATE * seconds)
}

/// Sends `count` plain requests on time, and counts each round trip from when it was due.
fn requests(client: &mut Client, count: u64) -> anyhow::Result<Histogram> {
    let (clock, mut recorder, payload) = (Clock::new(), Recorder::new(), plain_payload()?);
    let start = clock.now().as_nanos();
    let due = |number: u64| Time::from_nanos(start + number * SECOND / RATE);
    let (mut sent, mut ended, mut is_sound) = (0, 0, true);
    while ended < count {
        while sent < count && clock.now() >= due(sent) {
            match client.try_request(&payload) {
                Err(SendError::Full) => break,
                other => other?,
            };
            sent += 1;
        }
        client.poll(64, |event, _| match event {
            ClientEvent::Response { .. } => {
                recorder.record(clock.now().nanos_since(due(ended)));
                ended += 1;
            }
            ClientEvent::Connected { .. } => {}
            _ => is_sound = false,
        })?;
        ensure!(is_sound, "request {ended} was not answered");
    }
    Ok(recorder.reader().snapshot())
}

pub(crate) fn ratio(cli: &Cli, rounds: u16, seconds: u64) -> anyhow::Result<()> {
    let mut pairs = vec![];
    for _ in 0..rounds {
        let (peer, ours) = (plain(cli, seconds)?, orders(cli, seconds)?);
        cli.print_latency("orders_50k", &ours);
        cli.print_latency("plain_50k", &peer);
        pairs.push((ours.percentile(99.0) as f64, peer.percentile(99.0) as f64));
    }
    let (name, label, target) = ("session_p99_vs_plain_50k", "shared memory", Target::AtMost(3.0));
    println!("{}", Ratio { name, label, unit: "ns", target, rounds: pairs }.line(cli.json));
    Ok(())
}
