//! What line B, repair and snapshots cost a 16-byte message, over shared memory with no loss.
//!
//! One thread publishes and polls, so a figure is processor time and not the trip between cores.
//! Each setup takes turns with the plain one. `--json` prints one object a line.

use std::hint::black_box;
use std::time::Instant;

use tickwire::Error;
use tickwire::feed::{Publisher, Snapshots, Start, Subscriber, SubscriberEvent, Tag};
use tickwire_harness::{Ratio, Target};

const INSTRUMENTS: u64 = 1000;
const MESSAGES: u64 = 1_000_000;
const ROUNDS: usize = 9;

/// Whether line B, repair and snapshots are on.
type Setup = (bool, bool, bool);

const COMPARISONS: [(&str, Setup, Target); 4] = [
    ("feed_full_vs_one_line", (true, true, false), Target::AtMost(3.0)),
    ("feed_line_b_vs_one_line", (true, false, false), Target::None),
    ("feed_repair_vs_one_line", (false, true, false), Target::None),
    ("feed_snapshots_vs_one_line", (true, true, true), Target::None),
];

struct Feed {
    publisher: Publisher,
    subscriber: Subscriber,
}

impl Feed {
    fn open(name: &str, (has_line_b, has_repair, has_snapshots): Setup) -> Result<Self, Error> {
        let url = |part| format!("shm://bench-{}-{name}-{part}", std::process::id());
        let mut publisher = Publisher::builder().latency(false);
        let mut subscriber = Subscriber::builder().latency(false).start(Start::Beginning);
        if has_line_b {
            (publisher, subscriber) = (publisher.line_b(&url("b")), subscriber.line_b(&url("b")));
        }
        if has_repair {
            (publisher, subscriber) =
                (publisher.recovery(&url("r")), subscriber.recovery(&url("r")));
        }
        if has_snapshots {
            publisher = publisher.snapshots(Snapshots::LastOfEachKey);
        }
        Ok(Self { publisher: publisher.open(&url("a"))?, subscriber: subscriber.open(&url("a"))? })
    }

    /// Nanoseconds for a message that has a poll of its own. The publisher is polled once for each
    /// turn of the instruments, so its heartbeats are part of the cost.
    #[inline(never)]
    fn time(&mut self) -> Result<f64, Box<dyn std::error::Error>> {
        let mut read = |event: SubscriberEvent<'_>| {
            if let SubscriberEvent::Message(message) = event {
                black_box(message.payload[15]);
            }
        };
        let start = Instant::now();
        for _ in 0..MESSAGES / INSTRUMENTS {
            self.publisher.poll(8, |_| {})?;
            for key in 0..INSTRUMENTS {
                self.publisher.try_publish(Tag::new(256, key), black_box(&[7; 16]))?;
                self.subscriber.poll(16, &mut read)?;
            }
        }
        let elapsed = start.elapsed();
        let seen = self.subscriber.monitor().counters();
        let sent = self.publisher.next_sequence() - 1;
        assert_eq!((seen.delivered, seen.lost, seen.recovered), (sent, 0, 0));
        Ok(elapsed.as_nanos() as f64 / MESSAGES as f64)
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let json = std::env::args().any(|argument| argument == "--json");
    let mut plain = Feed::open("plain", (false, false, false))?;
    for (name, setup, target) in COMPARISONS {
        let mut feed = Feed::open(name, setup)?;
        let rounds = (0..ROUNDS).map(|_| Ok((feed.time()?, plain.time()?)));
        let rounds = rounds.collect::<Result<_, Box<dyn std::error::Error>>>()?;
        let ratio = Ratio { name, label: "shared memory", unit: "ns", target, rounds };
        println!("{}", ratio.line(json));
    }
    Ok(())
}
