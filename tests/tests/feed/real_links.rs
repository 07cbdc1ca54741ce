//! Long messages, repair and snapshots over real links, with the service on its own thread.

use std::time::Duration;

use tickwire::feed::{Origin, Publisher, Snapshots, Start, Subscriber, SubscriberEvent, Tag};
use tickwire_tests::{PATIENCE, free_port, rdma_address, shm_url, wait_until};

use crate::world::payload;

/// The longest packet of CME's market data, which RoCE on ordinary Ethernet cannot carry whole.
const CME_PACKET: usize = 1420;

fn long_messages_come_live_from_the_history_and_in_a_snapshot(feed: &str, recovery: &str) {
    let builder = Publisher::builder().recovery(recovery).snapshots(Snapshots::LastOfEachKey);
    let builder = builder.history_size(1024, 1 << 20).snapshot_size(8, 1 << 16);
    let mut publisher = builder.linger(Duration::from_millis(1)).open(feed).unwrap();
    let publish = |publisher: &mut Publisher| {
        let sequence = publisher.next_sequence();
        wait_until("room", || {
            publisher.poll(8, |_| {}).unwrap();
            publisher
                .try_publish(Tag::new(300, sequence % 4), &payload(sequence, CME_PACKET))
                .is_ok()
        });
    };
    (0..100).for_each(|_| publish(&mut publisher));
    for (start, origin) in [(Start::Beginning, Origin::Repair), (Start::Snapshot, Origin::Snapshot)]
    {
        let builder = Subscriber::builder().recovery(recovery).hold_time(PATIENCE).start(start);
        let mut subscriber = builder.hold_size(256, 1 << 20).open(feed).unwrap();
        let (health, before, mut seen) = (subscriber.health(), publisher.next_sequence(), vec![]);
        for step in 0..=50 {
            wait_until("the subscriber", || {
                publisher.poll(8, |_| {}).unwrap();
                let note = |event: SubscriberEvent<'_>| {
                    if let SubscriberEvent::Message(message) = event {
                        let made_for = u64::from_le_bytes(*message.payload.first_chunk().unwrap());
                        assert_eq!(message.payload, payload(made_for, CME_PACKET));
                        seen.push((made_for, message.origin));
                    }
                };
                subscriber.poll(64, note).unwrap();
                health.fault().is_none() && seen.iter().any(|&(at, _)| at == before + step - 1)
            });
            publish(&mut publisher);
        }
        let first = if start == Start::Snapshot { before - 4 } else { 1 };
        let (past, live) = seen.split_at((before - first) as usize);
        assert!(past.iter().map(|&(at, _)| at).eq(first..before) && past[0].1 == origin);
        assert!(live.iter().copied().eq((before..before + 50).map(|at| (at, Origin::Live))));
    }
    publisher.close().unwrap();
}

#[test]
fn over_shared_memory() {
    long_messages_come_live_from_the_history_and_in_a_snapshot(&shm_url(), &shm_url());
}

#[test]
fn over_udp_and_tcp() {
    let [feed, recovery] = ["udp", "tcp"].map(|kind| format!("{kind}://127.0.0.1:{}", free_port()));
    long_messages_come_live_from_the_history_and_in_a_snapshot(&feed, &recovery);
}

#[test]
fn two_lines_may_be_of_different_kinds() {
    let (a, b) = (shm_url(), format!("udp://127.0.0.1:{}", free_port()));
    let mut subscriber = Subscriber::builder().line_b(&b).start(Start::Beginning).open(&a).unwrap();
    let mut publisher = Publisher::builder().line_b(&b).open(&a).unwrap();
    let monitor = subscriber.monitor();
    for sequence in 1..=20 {
        assert_eq!(publisher.try_publish(Tag::RAW, &[7; 16]), Ok(sequence));
        wait_until("both copies", || {
            subscriber.poll(8, |_| {}).unwrap();
            monitor.counters().duplicates == sequence
        });
    }
    let seen = monitor.counters();
    assert_eq!((seen.delivered, seen.a_first + seen.b_first, seen.lost), (20, 20, 0));
}

/// These need an RDMA device.
mod rdma {
    use super::*;

    #[test]
    #[ignore = "needs an RDMA device: run `cargo xtask test rdma`"]
    fn over_multicast_and_rc() {
        let (address, port) = (rdma_address(), free_port());
        long_messages_come_live_from_the_history_and_in_a_snapshot(
            &format!("rdma://239.78.0.1?local={address}&sl=0&pkey-index=0"),
            &format!("rdma://{address}:{port}?sl=0&pkey-index=0"),
        );
    }
}
