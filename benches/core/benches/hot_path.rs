//! The hot path's parts on one thread, where no cache line has to move.

#![allow(missing_docs, reason = "criterion's macros make undocumented functions")]

use std::hint::black_box;
use std::time::Duration;

use criterion::{Criterion, criterion_group, criterion_main};
use tickwire::clock::Clock;
use tickwire::feed::{Publisher, Subscriber, Tag};
use tickwire::latency::Recorder;
use tickwire::order::{Client, Server, ServerEvent};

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

fn orders(criterion: &mut Criterion) {
    // Criterion's analysis leaves both ends unpolled for a while.
    let (patience, url) = (Duration::from_secs(60), url("orders"));
    let mut server = Server::builder().keepalive(patience).open(&url).unwrap();
    let mut client = Client::builder().latency(false).keepalive(patience).open(&url).unwrap();
    let mut turn = |client: &mut Client| {
        let polled = server.poll(1, |event, responder| {
            if let ServerEvent::Request { ticket, payload, .. } = event {
                responder.try_reply(ticket, payload).unwrap();
            }
        });
        polled.and_then(|_| client.poll(1, |event, _| _ = black_box(event))).unwrap()
    };
    while turn(&mut client) == 0 {}
    criterion.bench_function("shm/request_and_reply", |bencher| {
        bencher.iter(|| {
            client.try_request(&black_box([7; 16])).unwrap();
            turn(&mut client)
        });
    });
}

criterion_group!(benches, parts, orders);
criterion_main!(benches);
