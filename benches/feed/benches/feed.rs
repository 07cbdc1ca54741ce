//! What line B, repair and snapshots cost a 16-byte message, over shared memory with no loss.
//!
//! One thread publishes and polls, so a figure is processor time and not the trip between cores.

#![allow(missing_docs, reason = "criterion's macros declare undocumented functions")]

use std::hint::black_box;

use criterion::{Criterion, criterion_group, criterion_main};
use tickwire::feed::{Publisher, Snapshots, Start, Subscriber, SubscriberEvent, Tag};

const INSTRUMENTS: u64 = 1000;

/// A name, and whether line B, repair and snapshots are on.
type Setup = (&'static str, bool, bool, bool);

const SETUPS: [Setup; 5] = [
    ("plain", false, false, false),
    ("line_b", true, false, false),
    ("repair", false, true, false),
    ("line_b_and_repair", true, true, false),
    ("line_b_repair_and_snapshots", true, true, true),
];

fn open((name, has_line_b, has_repair, has_snapshots): Setup) -> (Publisher, Subscriber) {
    let url = |part| format!("shm://bench-{}-{name}-{part}", std::process::id());
    let mut publisher = Publisher::builder().latency(false);
    let mut subscriber = Subscriber::builder().latency(false).start(Start::Beginning);
    if has_line_b {
        (publisher, subscriber) = (publisher.line_b(&url("b")), subscriber.line_b(&url("b")));
    }
    if has_repair {
        (publisher, subscriber) = (publisher.recovery(&url("r")), subscriber.recovery(&url("r")));
    }
    if has_snapshots {
        publisher = publisher.snapshots(Snapshots::LastOfEachKey);
    }
    (publisher.open(&url("a")).unwrap(), subscriber.open(&url("a")).unwrap())
}

fn publish(publisher: &mut Publisher, key: &mut u64) {
    *key = if *key == INSTRUMENTS { 1 } else { *key + 1 };
    publisher.try_publish(Tag::new(256, *key), black_box(&[7; 16])).unwrap();
}

fn publish_alone(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("publish");
    for setup in SETUPS {
        let ((mut publisher, _), mut key) = (open(setup), 0);
        group.bench_function(setup.0, |bencher| bencher.iter(|| publish(&mut publisher, &mut key)));
    }
}

/// Each message has a poll of its own, with that poll's clock read.
fn publish_and_poll(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("publish_and_poll");
    for setup in SETUPS {
        let ((mut publisher, mut subscriber), mut key) = (open(setup), 0);
        let mut read = |event: SubscriberEvent<'_>| {
            if let SubscriberEvent::Message(message) = event {
                black_box(message.payload[15]);
            }
        };
        group.bench_function(setup.0, |bencher| {
            bencher.iter(|| {
                publish(&mut publisher, &mut key);
                subscriber.poll(16, &mut read).unwrap()
            });
        });
        while subscriber.poll(16, &mut read).unwrap() > 0 {}
        let seen = subscriber.monitor().counters();
        assert_eq!(
            (seen.delivered + 1, seen.lost, seen.recovered),
            (publisher.next_sequence(), 0, 0)
        );
    }
}

criterion_group!(benches, publish_alone, publish_and_poll);
criterion_main!(benches);
