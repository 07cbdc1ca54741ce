//! A subscriber in a process of its own, frozen with SIGSTOP.

use std::io::{BufRead, BufReader};

use rustix::process::{Pid, Signal, WaitOptions, waitpid};
use tickwire::feed::{Publisher, Start, Subscriber, SubscriberEvent, Tag};
use tickwire_tests::{Process, role, shm_url, wait_until};

const MESSAGES: u64 = 5000;

/// Prints `ready` after message 1, and at the end what it has missed.
fn listen(url: &str) {
    let mut subscriber = Subscriber::builder().start(Start::Beginning).open(url).unwrap();
    let (mut next, mut gaps) = (1u64, vec![]);
    println!("\nopen");
    wait_until("the end", || {
        let account = |event: SubscriberEvent<'_>| match event {
            SubscriberEvent::Message(message) => {
                assert_eq!((message.sequence, message.payload), (next, &next.to_le_bytes()[..]));
                next += 1;
                if next == 2 {
                    println!("ready");
                }
            }
            SubscriberEvent::Gap { first, count, .. } => {
                assert_eq!(first, next);
                next += count;
                gaps.push((first, count));
            }
            _ => {}
        };
        subscriber.poll(64, account).unwrap();
        subscriber.has_ended()
    });
    let seen = subscriber.monitor().counters();
    assert_eq!((next, seen.delivered + seen.lost), (MESSAGES + 1, MESSAGES));
    assert_eq!((gaps, seen.missed_on_the_way), (vec![(2, seen.missed_lapped)], 0));
    println!("missed {}", seen.lost);
}

#[test]
fn a_frozen_subscriber_costs_the_others_nothing_and_learns_exactly_what_it_missed() {
    if let Some(url) = role() {
        return listen(&url);
    }
    let url = format!("{}?ring=32k", shm_url());
    let mut publisher = Publisher::open(&url).unwrap();
    let mut awake = Subscriber::builder().start(Start::Beginning).open(&url).unwrap();
    let mut publish = |sequence: u64| {
        assert_eq!(publisher.try_publish(Tag::RAW, &sequence.to_le_bytes()), Ok(sequence));
        while awake.poll(64, |_| {}).unwrap() > 0 {}
    };
    let mut child = Process::rerun(&url);
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
    lines.find(|line| line == "open").unwrap();
    publish(1);
    lines.find(|line| line == "ready").unwrap();

    child.signal(Signal::STOP);
    let (_, status) =
        waitpid(Some(Pid::from_child(&child)), WaitOptions::UNTRACED).unwrap().unwrap();
    assert!(status.stopped());
    (2..=MESSAGES).for_each(&mut publish);
    let seen = awake.monitor().counters();
    assert_eq!((seen.delivered, seen.lost), (MESSAGES, 0));

    child.signal(Signal::CONT);
    publisher.end();
    wait_until("the child", || {
        publisher.poll(8, |_| {}).is_err() || child.try_wait().unwrap().is_some()
    });
    let missed = lines.find_map(|line| line.strip_prefix("missed ")?.parse::<u64>().ok());
    assert!(missed.is_some_and(|missed| missed > MESSAGES - 1024) && child.finish().success());
}
