//! One-way latency on one host, where every endpoint has a clock of its own.

use tickwire::clock::Clock;
use tickwire::feed::{Publisher, Subscriber, Tag};
use tickwire_tests::{Process, role, shm_url, wait_until};

/// The default ring holds them all, however late the subscriber is.
const COUNT: u64 = 100_000;

/// Every other message is stamped with the time that it was due, by the caller's own clock.
fn publish(url: &str) {
    let (mut publisher, clock) = (Publisher::open(url).unwrap(), Clock::new());
    for number in 0..COUNT {
        let due = clock.now() + std::time::Duration::from_micros(1);
        while clock.now() < due {}
        let tag = if number % 2 == 0 { Tag::RAW } else { Tag::RAW.with_due(due) };
        publisher.try_publish(tag, &[7; 16]).unwrap();
    }
    publisher.close().unwrap();
}

fn assert_all_are_timed(mut subscriber: Subscriber) {
    wait_until("the end", || {
        (0..1000).for_each(|_| _ = subscriber.poll(256, |_| {}).unwrap());
        subscriber.has_ended()
    });
    let latency = subscriber.monitor().latency();
    assert_eq!((latency.count(), latency.negative()), (COUNT, 0));
}

#[test]
fn no_sample_is_negative_or_missing_between_threads() {
    let url = shm_url();
    let subscriber = Subscriber::open(&url).unwrap();
    std::thread::scope(|scope| {
        scope.spawn(|| publish(&url));
        assert_all_are_timed(subscriber);
    });
}

#[test]
fn no_sample_is_negative_or_missing_between_processes() {
    if let Some(url) = role() {
        return publish(&url);
    }
    let url = shm_url();
    let subscriber = Subscriber::open(&url).unwrap();
    let mut child = Process::rerun(&url);
    assert_all_are_timed(subscriber);
    assert!(child.finish().success());
}

/// On one thread a message takes only tens of nanoseconds, so this shows the least disagreement.
#[test]
fn no_sample_is_negative_on_one_thread() {
    let url = shm_url();
    let (mut publisher, mut subscriber) =
        (Publisher::open(&url).unwrap(), Subscriber::open(&url).unwrap());
    for _ in 0..10 * COUNT {
        publisher.try_publish(Tag::RAW, &[7; 16]).unwrap();
        subscriber.poll(256, |_| {}).unwrap();
    }
    publisher.close().unwrap();
    wait_until("the end", || subscriber.poll(256, |_| {}).is_ok() && subscriber.has_ended());
    let latency = subscriber.monitor().latency();
    assert_eq!((latency.count(), latency.negative()), (10 * COUNT, 0));
}
