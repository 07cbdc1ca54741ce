//! Publishes a tick file at a fixed rate.
//!
//! `cargo run --release --bin replayer -- ticks.csv shm://ticks 1000`

use anyhow::{Result, bail};
use tickwire::SendError;
use tickwire::clock::Clock;
use tickwire::feed::{Publisher, Tag};
use tickwire::market::Tick;
use tickwire_replay::{Pace, Pacer, Reader};

fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [file, feed, rate] = &arguments[..] else { bail!("usage: replayer FILE FEED RATE") };
    let mut reader = Reader::open(file)?;
    let mut publisher = Publisher::open(feed)?;
    let clock = Clock::new();
    let mut pacer = Pacer::new(Pace::Rate(rate.parse()?), clock.now())?;

    for tick in reader.ticks() {
        let tick = tick?;
        let due = pacer.due(tick.time_ns);
        // Latency counts from `due`, so a late send shows at the subscriber.
        let tag = Tag::new(Tick::PAYLOAD_TYPE, tick.key()).with_due(due);
        loop {
            publisher.poll(16, |event| eprintln!("{event:?}"))?;
            if clock.now() >= due {
                match publisher.try_publish(tag, tick.encode()) {
                    Ok(_) => break,
                    Err(SendError::Full) => {}
                    Err(error) => return Err(error.into()),
                }
            }
        }
    }
    println!("published {} ticks", publisher.next_sequence() - 1);
    Ok(publisher.close()?)
}
