//! What a feed promises on every link.

use std::time::Duration;

use tickwire::SendError;
use tickwire::feed::{Publisher, Start, Subscriber, SubscriberEvent, Tag};
use tickwire_tests::{Process, allocations_in, role, wait_for, wait_until};

use crate::Links;

/// A subscriber that checks that each sequence comes once, in order, with the right bytes.
struct Audit {
    subscriber: Subscriber,
    /// The last sequence accounted for.
    reached: u64,
    gaps: Vec<(u64, u64)>,
    stale_from: Option<u64>,
    restarted_from: Option<Option<u64>>,
}

fn byte(sequence: u64, at: usize) -> u8 {
    (sequence as usize * 31 + at * 7) as u8
}

impl Audit {
    fn open(url: &str) -> Self {
        let subscriber = Subscriber::builder().start(Start::Beginning).open(url).unwrap();
        Self { subscriber, reached: 0, gaps: vec![], stale_from: None, restarted_from: None }
    }

    fn poll(&mut self) {
        let polled = self.subscriber.poll(64, |event| match event {
            SubscriberEvent::Message(it) => {
                assert_eq!((it.sequence, it.payload_type), (self.reached + 1, 300));
                assert_eq!(it.key, it.payload.len() as u64);
                assert!(it.payload.iter().enumerate().all(|(at, &b)| b == byte(it.sequence, at)));
                self.reached += 1;
            }
            SubscriberEvent::Gap { first, count, .. } => {
                assert_eq!(first, self.reached + 1);
                self.gaps.push((first, count));
                self.reached += count;
            }
            SubscriberEvent::Stale { unknown_from, .. } => self.stale_from = Some(unknown_from),
            SubscriberEvent::Restarted { unknown_from, .. } => {
                (self.restarted_from, self.reached) = (Some(unknown_from), 0);
            }
            _ => {}
        });
        polled.unwrap();
    }

    fn catch_up(&mut self, publisher: &mut Publisher) {
        wait_until("the subscriber to catch up", || {
            publisher.poll(1, |_| {}).unwrap();
            self.poll();
            self.reached + 1 == publisher.next_sequence()
        });
    }
}

fn publish(publisher: &mut Publisher, len: usize) {
    let sequence = publisher.next_sequence();
    let fill = |bytes: &mut [u8]| (0..len).for_each(|at| bytes[at] = byte(sequence, at));
    let sent = wait_for("room to publish", || {
        publisher.poll(1, |_| {}).unwrap();
        match publisher.try_publish_with(Tag::new(300, len as u64), len, fill) {
            Err(SendError::Full) => None,
            other => Some(other),
        }
    });
    assert_eq!(sent, Ok(sequence));
}

pub(crate) fn every_size_arrives_whole_and_in_order(links: &Links) {
    let mut audits: Vec<_> = (0..links.fan_out).map(|_| Audit::open(&links.feed)).collect();
    let mut publisher = Publisher::open(&links.feed).unwrap();
    for len in (0..300).chain((300..=publisher.max_len().min(4200)).step_by(13)) {
        publish(&mut publisher, len);
        audits.iter_mut().for_each(|audit| audit.catch_up(&mut publisher));
    }
    let sent = publisher.next_sequence() - 1;
    publisher.close().unwrap();
    for mut audit in audits {
        wait_until("the end", || (audit.poll(), audit.subscriber.has_ended()).1);
        let monitor = audit.subscriber.monitor();
        assert_eq!((monitor.counters().delivered, &audit.gaps[..]), (sent, &[][..]));
        assert_eq!(monitor.latency().count() + monitor.latency().negative(), sent);
    }
}

pub(crate) fn a_message_above_the_limit_is_refused_and_uses_no_sequence(links: &Links) {
    let mut publisher = Publisher::open(&links.feed).unwrap();
    let (len, max) = (publisher.max_len() + 1, publisher.max_len());
    assert_eq!(
        publisher.try_publish(Tag::RAW, &vec![0; len]),
        Err(SendError::TooLarge { len, max })
    );
    assert_eq!(publisher.try_publish(Tag::RAW, b"next"), Ok(1));
}

pub(crate) fn loss_before_the_first_message_is_an_exact_gap(links: &Links) {
    let mut publisher = Publisher::open(&links.feed).unwrap();
    let mut witness = Audit::open(&links.feed);
    (0..5).for_each(|_| publish(&mut publisher, 16));
    witness.catch_up(&mut publisher);
    drop(witness);
    let mut late = Audit::open(&links.feed);
    late.catch_up(&mut publisher);
    assert_eq!(late.gaps, [(1, 5)]);
}

pub(crate) fn a_subscriber_that_does_not_poll_holds_nobody_up_and_learns_what_it_missed(
    links: &Links,
) {
    const COUNT: u64 = 3000;
    let mut publisher = Publisher::open(&links.feed).unwrap();
    let mut frozen = Audit::open(&links.feed);
    let mut others: Vec<_> = (1..links.fan_out).map(|_| Audit::open(&links.feed)).collect();
    for sequence in 0..COUNT {
        publish(&mut publisher, sequence as usize % 200);
        others.iter_mut().for_each(|other| other.catch_up(&mut publisher));
    }
    frozen.catch_up(&mut publisher);
    assert!(others.iter().all(|other| other.gaps.is_empty()));
    let lost: u64 = frozen.gaps.iter().map(|&(_, count)| count).sum();
    wait_until("the loss to be put down to this reader", || {
        frozen.poll();
        let counters = frozen.subscriber.monitor().counters();
        counters.lapped + counters.ring_dry > 0
    });
    let counters = frozen.subscriber.monitor().counters();
    assert!(lost > 0);
    assert_eq!((counters.lost, counters.delivered), (lost, COUNT - lost));
}

pub(crate) fn a_killed_publisher_goes_stale_and_its_successor_is_a_restart(links: &Links) {
    if let Some(url) = role() {
        let heartbeat = Duration::from_millis(20);
        let mut publisher = Publisher::builder().heartbeat(heartbeat).open(&url).unwrap();
        (0..3).for_each(|_| publish(&mut publisher, 16));
        return wait_until("the kill", || publisher.poll(1, |_| {}).is_err());
    }
    let mut audit = Audit::open(&links.feed);
    let child = Process::rerun(&links.feed);
    wait_until("the first run", || (audit.poll(), audit.reached == 3).1);
    drop(child);
    wait_until("staleness", || (audit.poll(), audit.stale_from == Some(4)).1);
    let mut successor = Publisher::open(&links.feed).unwrap();
    (0..5).for_each(|_| publish(&mut successor, 16));
    audit.catch_up(&mut successor);
    assert_eq!((audit.restarted_from, &audit.gaps[..]), (Some(Some(4)), &[][..]));
    assert_eq!(audit.subscriber.monitor().counters().delivered, 8);
}

pub(crate) fn another_stream_is_counted_and_not_delivered(links: &Links) {
    let mut audit = Audit::open(&links.feed);
    let mut publisher = Publisher::builder().stream(9).open(&links.feed).unwrap();
    (0..10).for_each(|_| publish(&mut publisher, 16));
    let monitor = audit.subscriber.monitor();
    wait_until("the count", || (audit.poll(), monitor.counters().other_stream > 10).1);
    assert_eq!(audit.reached, 0);
}

pub(crate) fn the_feed_path_does_not_allocate(links: &Links) {
    let mut publisher = Publisher::open(&links.feed).unwrap();
    let mut audit = Audit::open(&links.feed);
    audit.catch_up(&mut publisher);
    let allocations = allocations_in(|| {
        for sequence in 0..3000 {
            publish(&mut publisher, sequence % 200);
            audit.catch_up(&mut publisher);
        }
    });
    assert_eq!((allocations, audit.subscriber.monitor().counters().delivered), (0, 3000));
}
