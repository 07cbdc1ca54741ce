//! Line B, repair, snapshots and the inbox allocate nothing on the threads that carry messages.

use std::time::{Duration, Instant};

use tickwire::clock::ManualClock;
use tickwire::feed::{Delivery, Publisher, Snapshots, Start, Subscriber, SubscriberEvent, Tag};
use tickwire::link::{AnySender, Sender};
use tickwire_tests::{allocations_in, shm_url, wait_until};

struct Pair {
    publisher: Publisher,
    subscriber: Subscriber,
    is_repaired: bool,
}

impl Pair {
    fn open(delivery: Delivery) -> Self {
        let [a, b] = [(); 2].map(|()| format!("{}?ring=256k", shm_url()));
        let repair = shm_url();
        let publisher = Publisher::builder().line_b(&b).recovery(&repair);
        let publisher = publisher.snapshots(Snapshots::LastOfEachKey).open(&a).unwrap();
        let subscriber = Subscriber::builder().line_b(&b).recovery(&repair).start(Start::Beginning);
        let subscriber = subscriber.delivery(delivery).hold_time(Duration::from_secs(60));
        let mut pair =
            Self { publisher, subscriber: subscriber.open(&a).unwrap(), is_repaired: false };
        wait_until("recovery", || (pair.poll(), pair.is_repaired).1);
        pair
    }

    fn poll(&mut self) {
        self.publisher.poll(8, |_| {}).unwrap();
        self.subscriber
            .poll(64, |event| self.is_repaired |= event == SubscriberEvent::RecoveryUp)
            .unwrap();
    }

    fn catch_up(&mut self) {
        let monitor = self.subscriber.monitor();
        wait_until("every message", || {
            self.poll();
            monitor.counters().delivered + 1 == self.publisher.next_sequence()
        });
    }
}

#[test]
fn with_no_loss_repair_and_line_b_add_no_allocation() {
    let mut pair = Pair::open(Delivery::InOrder);
    let (inbox, long, start) = (pair.publisher.inbox(), [7; 9000], Instant::now());
    let allocations = allocations_in(|| {
        // Long enough for heartbeats and keepalives to be part of it.
        for key in (0..).take_while(|&key| key < 5000 || start.elapsed().as_millis() < 700) {
            let tag = Tag::new(300, key % 1000);
            pair.publisher.try_publish(tag, &[1; 16]).unwrap();
            pair.publisher.try_publish(Tag::RAW, &long).unwrap();
            pair.publisher.try_publish_batch([(tag, &[2; 16]); 3]).unwrap();
            inbox.try_publish(tag, &[3; 16]).unwrap();
            pair.catch_up();
        }
    });
    assert_eq!((allocations, pair.subscriber.monitor().counters().recovered), (0, 0));
}

#[test]
fn nor_do_a_repair_and_a_snapshot() {
    for delivery in [Delivery::InOrder, Delivery::NewestFirst] {
        let mut pair = Pair::open(delivery);
        let monitor = pair.subscriber.monitor();
        let allocations = allocations_in(|| {
            for key in 0..20_000 {
                pair.publisher.try_publish(Tag::new(300, key), &[1; 16]).unwrap();
            }
            pair.catch_up();
            pair.subscriber.request_snapshot().unwrap();
            wait_until("the snapshot", || (pair.poll(), monitor.counters().snapshots == 1).1);
        });
        assert_eq!((allocations, monitor.counters().lost), (0, 0));
        assert!(monitor.counters().recovered > 15_000);
    }
}

#[test]
fn a_packet_that_claims_a_sequence_near_the_limit_neither_allocates_nor_stops_the_feed() {
    let url = shm_url();
    let mut link = AnySender::open(&url).unwrap();
    let builder = Subscriber::builder().recovery(&shm_url()).clock(ManualClock::new().clock());
    let mut subscriber = builder.open(&url).unwrap();
    subscriber.poll(8, |_| {}).unwrap();
    let mut delivered = 0;
    let allocations = allocations_in(|| {
        for sequence in [u64::MAX, 1, u64::MAX - 1, (1 << 63) - 1, 2] {
            let words = [u64::from_le_bytes(*b"TW\x02\x01\0\0\0\0"), 9, sequence, 0, 0]
                .map(u64::to_le_bytes);
            link.try_send(40, |packet| packet.copy_from_slice(words.as_flattened())).unwrap();
            subscriber
                .poll(8, |event| {
                    delivered += u64::from(matches!(event, SubscriberEvent::Message(_)))
                })
                .unwrap();
        }
    });
    let seen = subscriber.monitor().counters();
    assert_eq!((allocations, delivered, seen.malformed, seen.strays), (0, 2, 2, 1));
}
