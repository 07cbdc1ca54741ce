//! What a publisher takes and refuses.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use crate::SendError;
use crate::feed::testing::{Pipe, Rig};
use crate::feed::{Health, Inbox, Publisher, Subscriber, Tag};
use crate::sim::Network;

#[test]
fn a_refused_message_uses_no_sequence() {
    let Rig { mut publisher, sent, .. } = Rig::new(Subscriber::builder());
    let (max, len) = (publisher.max_len(), publisher.max_len() + 1);
    let too_large = SendError::TooLarge { len, max };
    assert_eq!(publisher.try_publish(Tag::RAW, &vec![0; len]), Err(too_large));
    assert_eq!(publisher.try_publish_batch([(Tag::RAW, &vec![0; len])]), Err(too_large));
    sent.is_full.store(true, Relaxed);
    assert_eq!(publisher.try_publish(Tag::RAW, b"x"), Err(SendError::Full));
    assert_eq!(publisher.try_publish_batch([(Tag::RAW, b"x")]), Err(SendError::Full));
    sent.is_full.store(false, Relaxed);
    assert_eq!(publisher.try_publish(Tag::RAW, &vec![0; max]), Ok(1));
    publisher.end();
    assert_eq!(publisher.try_publish(Tag::RAW, b""), Err(SendError::Closed));
    assert_eq!(publisher.try_publish_batch([(Tag::RAW, b"x")]), Err(SendError::Closed));
    let counters = publisher.monitor().counters();
    assert_eq!((counters.published, counters.full), (1, 2));
}

#[test]
fn a_batch_takes_what_fits_one_packet_and_sends_it_at_once() {
    let mut rig = Rig::new(Subscriber::builder());
    let payloads: Vec<_> = (1..100u64).map(u64::to_le_bytes).collect();
    let messages = (1..).zip(&payloads).map(|(at, payload)| (Tag::new(300, at), payload));
    assert_eq!(rig.publisher.try_publish_batch(messages), Ok(11));
    let packets = rig.publish(0);
    assert_eq!(packets.len(), 2);
    assert_eq!(rig.deliver(packets), "started(1) 1 2 3 4 5 6 7 8 9 10 11");
}

#[test]
fn a_link_is_tended_while_no_events_are_taken_and_its_last_change_is_kept() {
    let network = Network::new(1);
    let host = network.host();
    let builder = Publisher::builder().clock(network.clock());
    let mut publisher = builder.over(host.sender("a")).unwrap();
    host.cut(Duration::from_millis(2));
    let mut events = vec![];
    for limit in [0, 0, 1, 1] {
        network.advance(Duration::from_millis(1));
        publisher.poll(limit, |event| events.push(format!("{event:?}"))).unwrap();
    }
    assert_eq!(events, ["Link { line: A, event: Up }"]);
}

#[test]
fn each_run_has_a_higher_epoch() {
    let epochs = [(); 3].map(|()| Publisher::builder().over(Pipe::default()).unwrap().epoch());
    assert!(epochs[0] < epochs[1] && epochs[1] < epochs[2]);
}

#[test]
fn an_option_outside_its_limits_is_named() {
    let error = Publisher::builder().heartbeat(Duration::ZERO).over(Pipe::default()).unwrap_err();
    assert_eq!(error.to_string(), "bad option `heartbeat`: 0ns is not from 1ms to 60s");
    let error = Subscriber::builder().hold_size(0, 1).over(Pipe::default()).unwrap_err();
    assert_eq!(error.to_string(), "bad option `hold_size`: 0 is not from 1 to 16777216");
}

#[test]
fn the_inbox_is_limited_by_the_memory_that_it_would_take() {
    let open = |messages, max_len| {
        let opened = Publisher::builder()
            .inbox_capacity(messages)
            .inbox_max_len(max_len)
            .over(Pipe::default());
        opened.map(drop).map_err(|error| error.to_string())
    };
    let refusal = |bytes: u64| {
        Err(format!("bad option `inbox_capacity`: {bytes} is not from 0 to 4294967296"))
    };
    assert_eq!(open(1 << 23, 480), Ok(()));
    assert_eq!(open((1 << 23) + 1, 480), refusal(8 << 30));
    assert_eq!(open(1 << 23, 481), refusal(576 << 23));
    assert!(open(usize::MAX, 0).is_err_and(|error| error.contains("not from 1 to 16777216")));
}

const _: fn() = || {
    fn moves<T: Send>() {}
    fn shares<T: Clone + Send + Sync>() {}
    moves::<(Publisher, Subscriber)>();
    shares::<(Health, Inbox)>();
};
