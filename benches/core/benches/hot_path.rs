//! The hot path's parts on one thread, and a shared-memory round trip beside the machine's floor.

#![allow(missing_docs, reason = "criterion's macros make undocumented functions")]

use std::hint::black_box;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::Duration;

use criterion::{Criterion, criterion_group, criterion_main};
use tickwire::clock::Clock;
use tickwire::feed::{Publisher, Subscriber, Tag};
use tickwire::latency::Recorder;
use tickwire::order::{Client, Server, ServerEvent};
use tickwire::thread::pin;
use tickwire_shm::Words;

fn url(name: &str) -> String {
    format!("shm://bench-{name}-{}", std::process::id())
}

fn parts(criterion: &mut Criterion) {
    let (clock, mut recorder, mut nanos) = (Clock::new(), Recorder::new(), 0);
    criterion.bench_function("clock", |bencher| bencher.iter(|| clock.now()));
    criterion.bench_function("histogram", |bencher| {
        bencher.iter(|| {
            nanos = (nanos + 7) % 512;
            recorder.record(black_box(200 + nanos));
        });
    });
    for latency in [false, true] {
        let mut publisher = Publisher::builder().latency(latency).open(&url("feed")).unwrap();
        let mut subscriber = Subscriber::builder().latency(latency).open(&url("feed")).unwrap();
        criterion.bench_function(&format!("shm/publish_and_poll/latency_{latency}"), |bencher| {
            bencher.iter(|| {
                publisher.try_publish(Tag::RAW, &black_box([7; 16])).unwrap();
                subscriber.poll(1, |event| _ = black_box(event)).unwrap()
            });
        });
    }
}

/// Runs `echo` in a loop on core 1 while `measure` runs on core 0.
fn across_cores(mut echo: impl FnMut() + Send, measure: impl FnOnce()) {
    let done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            pin(1).unwrap();
            while !done.load(Relaxed) {
                echo();
            }
        });
        pin(0).unwrap();
        measure();
        done.store(true, Relaxed);
    });
}

fn round_trips(criterion: &mut Criterion) {
    let lines = Words::private(64);
    let (ping, pong, mut seen, mut sent) = (&lines[16], &lines[48], 0, 0);
    let echo = move || {
        if ping.load(Acquire) > seen {
            seen += 1;
            pong.store(seen, Release);
        }
    };
    across_cores(echo, || {
        criterion.bench_function("shm/round_trip/floor", |bencher| {
            bencher.iter(|| {
                sent += 1;
                ping.store(sent, Release);
                while pong.load(Acquire) != sent {}
            });
        });
    });

    // Criterion's analysis leaves the client unpolled for a while.
    let patience = Duration::from_secs(60);
    let mut server = Server::open(&url("orders")).unwrap();
    let mut client =
        Client::builder().latency(false).keepalive(patience).open(&url("orders")).unwrap();
    let echo = move || {
        let polled = server.poll(1, |event, responder| {
            if let ServerEvent::Request { ticket, payload, .. } = event {
                responder.try_reply(ticket, payload).unwrap();
            }
        });
        polled.unwrap();
    };
    across_cores(echo, || {
        client.wait_connected(patience).unwrap();
        criterion.bench_function("shm/round_trip/tickwire", |bencher| {
            bencher.iter(|| {
                client.try_request(&black_box([7; 16])).unwrap();
                while client.in_flight() > 0 {
                    client.poll(1, |event, _| _ = black_box(event)).unwrap();
                }
            });
        });
    });
}

criterion_group!(benches, parts, round_trips);
criterion_main!(benches);
