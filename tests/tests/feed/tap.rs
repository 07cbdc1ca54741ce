//! A real link whose packets a test can drop, delay, copy and forge, and a subscriber that keeps
//! its events.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use tickwire::SendError;
use tickwire::clock::Time;
use tickwire::feed::{Fault, Publisher, Subscriber, SubscriberBuilder, SubscriberEvent, Tag};
use tickwire::link::{AnySender, LinkEvent, Sender};
use tickwire_tests::wait_until;

use crate::world::{payload, word};

pub(crate) struct Tapped {
    link: AnySender,
    pub(crate) is_dropping: bool,
    pub(crate) delay: Duration,
    delayed: VecDeque<(Time, Vec<u8>)>,
    now: Time,
    /// The latest packet of each kind.
    pub(crate) latest: [Vec<u8>; 6],
}

#[derive(Clone)]
pub(crate) struct Tap(Arc<Mutex<Tapped>>);

impl Tap {
    pub(crate) fn open(url: &str) -> Self {
        Self(Arc::new(Mutex::new(Tapped {
            link: AnySender::open(url).unwrap(),
            is_dropping: false,
            delay: Duration::ZERO,
            delayed: VecDeque::new(),
            now: Time::ZERO,
            latest: Default::default(),
        })))
    }

    pub(crate) fn get(&self) -> MutexGuard<'_, Tapped> {
        self.0.lock().unwrap()
    }
}

impl Tapped {
    pub(crate) fn send(&mut self, packet: &[u8]) {
        let fill = |buffer: &mut [u8]| buffer.copy_from_slice(packet);
        wait_until("room", || self.link.try_send(packet.len(), fill).is_ok());
    }
}

impl Sender for Tap {
    fn max_len(&self) -> usize {
        self.get().link.max_len()
    }

    fn try_send(&mut self, len: usize, fill: impl FnOnce(&mut [u8])) -> Result<(), SendError> {
        let (tapped, mut packet) = (&mut *self.get(), vec![0; len]);
        fill(&mut packet);
        tapped.latest[usize::from(packet[3])].clone_from(&packet);
        if !tapped.delay.is_zero() {
            tapped.delayed.push_back((tapped.now + tapped.delay, packet));
        } else if !tapped.is_dropping {
            tapped.send(&packet);
        }
        Ok(())
    }

    fn maintain(&mut self, now: Time) -> Option<LinkEvent> {
        let tapped = &mut *self.get();
        tapped.now = now;
        while tapped.delayed.front().is_some_and(|&(due, _)| due <= now) {
            let (_, packet) = tapped.delayed.pop_front()?;
            tapped.send(&packet);
        }
        tapped.link.maintain(now)
    }
}

pub(crate) fn publish(publisher: &mut Publisher<impl Sender>, count: u64) {
    for _ in 0..count {
        let bytes = payload(publisher.next_sequence(), 16);
        wait_until("room", || publisher.try_publish(Tag::RAW, &bytes).is_ok());
    }
}

pub(crate) struct Watcher {
    pub(crate) subscriber: Subscriber,
    pub(crate) words: Vec<String>,
}

impl Watcher {
    pub(crate) fn open(builder: SubscriberBuilder, url: &str) -> Self {
        Self { subscriber: builder.open(url).unwrap(), words: vec![] }
    }

    /// It leaves out the events that a busy host or a small socket buffer may cause.
    pub(crate) fn poll(&mut self) {
        use SubscriberEvent::{Link, Resumed, Stale};
        let keep = |event: SubscriberEvent<'_>| {
            if !matches!(event, Link { .. } | Stale { .. } | Resumed) {
                self.words.push(word(event));
            }
        };
        self.subscriber.poll(256, keep).unwrap();
    }

    /// Polls everyone until `is_done`.
    #[track_caller]
    pub(crate) fn until<L: Sender>(
        &mut self,
        publishers: &mut [&mut Publisher<L>],
        is_done: impl Fn(&Self) -> bool,
    ) {
        wait_until("the subscriber", || {
            publishers.iter_mut().for_each(|it| _ = it.poll(8, |_| {}).unwrap());
            self.poll();
            is_done(self)
        });
    }

    pub(crate) fn has(&self, word: &str) -> bool {
        self.words.iter().rev().any(|it| it == word || it.strip_suffix('r') == Some(word))
    }

    pub(crate) fn fault(&self) -> Option<Fault> {
        self.subscriber.health().fault()
    }

    pub(crate) fn take(&mut self) -> String {
        std::mem::take(&mut self.words).join(" ")
    }
}
