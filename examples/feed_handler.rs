//! Reads a feed to its end, and keeps each instrument's latest tick.
//!
//! `cargo run --release --bin feed_handler -- shm://ticks`

use std::collections::HashMap;

use anyhow::{Context, Result};
use tickwire::feed::{Start, Subscriber, SubscriberEvent};
use tickwire::market::Tick;

fn main() -> Result<()> {
    let feed = std::env::args().nth(1).context("usage: feed_handler FEED")?;
    let mut subscriber = Subscriber::builder().start(Start::Beginning).open(&feed)?;
    let mut books = HashMap::with_capacity(16_000);
    println!("listening to {feed}");

    while !subscriber.has_ended() {
        subscriber.poll(64, |event| match event {
            SubscriberEvent::Message(message) if message.payload_type == Tick::PAYLOAD_TYPE => {
                match Tick::decode(message.payload) {
                    Ok(tick) => _ = books.insert(message.key, tick),
                    Err(error) => eprintln!("message {}: {error}", message.sequence),
                }
            }
            SubscriberEvent::Message(_) => {}
            // After a loss, a restart or silence, any book may be out of date.
            SubscriberEvent::Gap { .. }
            | SubscriberEvent::Refused { .. }
            | SubscriberEvent::RunMissed { .. }
            | SubscriberEvent::Restarted { .. }
            | SubscriberEvent::Stale { .. } => {
                eprintln!("{event:?}");
                books.clear();
            }
            other => eprintln!("{other:?}"),
        })?;
    }

    for tick in books.values() {
        println!("{} last traded at {}", tick.instrument, tick.last);
    }
    let (counters, latency) = (subscriber.monitor().counters(), subscriber.monitor().latency());
    println!("{} delivered, {} lost", counters.delivered, counters.lost);
    println!("one way: p50 {} ns, p99 {} ns", latency.percentile(50.0), latency.percentile(99.0));
    Ok(())
}
