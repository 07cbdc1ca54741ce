//! The publisher's recent messages, in a ring that the recovery service reads from another thread.
//!
//! The writer never waits. A reader copies a message out, then checks that it was not overwritten.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, fence};

use crossbeam_utils::CachePadded;

use crate::feed::{Message, Tag, words};

/// Sequence, key, time, and payload type with length.
const HEAD: usize = 4;

#[derive(Debug)]
pub(super) struct History {
    /// Both lengths are powers of two. A position counts words without wrapping.
    ring: Box<[AtomicU64]>,
    /// Where each of the latest sequences starts.
    positions: Box<[AtomicU64]>,
    first: u64,
    progress: CachePadded<Progress>,
}

#[derive(Debug)]
struct Progress {
    /// Every sequence below this has been written whole.
    next: AtomicU64,
    /// Words below this position may have been written.
    claimed: AtomicU64,
}

/// The one handle that writes.
#[derive(Debug)]
pub(super) struct Writer {
    pub(super) history: Arc<History>,
    position: u64,
}

impl Writer {
    /// `bytes` is enough for the longest message.
    pub(super) fn new(first: u64, messages: usize, bytes: usize) -> Self {
        let history = History {
            ring: words::touched((bytes / 8).next_power_of_two()),
            positions: words::touched(messages.next_power_of_two()),
            first,
            progress: Progress { next: first.into(), claimed: 0.into() }.into(),
        };
        Self { history: Arc::new(history), position: 0 }
    }

    /// Sequences must come in order.
    #[inline(always)]
    pub(super) fn push(&mut self, message: &Message<'_>) {
        let history = &*self.history;
        let len = HEAD + message.payload.len().div_ceil(8);
        let to_end = history.from(self.position).len();
        let start = self.position + if len > to_end { to_end as u64 } else { 0 };
        self.position = start + len as u64;
        history.progress.claimed.store(self.position, Relaxed);
        fence(Release);
        let (head, payload) = history.from(start).split_at(HEAD);
        let label = (message.payload.len() as u64) << 16 | u64::from(message.payload_type);
        let values = [message.sequence, message.key, message.sent_nanos() as u64, label];
        head.iter().zip(values).for_each(|(word, value)| word.store(value, Relaxed));
        words::store(payload, message.payload);
        history.position(message.sequence).store(start, Release);
        history.progress.next.store(message.sequence + 1, Release);
    }
}

impl History {
    /// The words from a position to the end of the ring.
    #[inline]
    fn from(&self, position: u64) -> &[AtomicU64] {
        &self.ring[position as usize & (self.ring.len() - 1)..]
    }

    #[inline]
    fn position(&self, sequence: u64) -> &AtomicU64 {
        &self.positions[sequence as usize & (self.positions.len() - 1)]
    }

    fn is_intact(&self, position: u64) -> bool {
        self.progress.claimed.load(Relaxed).saturating_sub(position) <= self.ring.len() as u64
    }

    /// The sequence that will be written next.
    pub(super) fn next(&self) -> u64 {
        self.progress.next.load(Acquire)
    }

    /// No sequence below this is held.
    pub(super) fn oldest(&self) -> u64 {
        let mut high = self.next();
        let mut low = high.saturating_sub(self.positions.len() as u64).max(self.first);
        while low < high {
            let middle = low.midpoint(high);
            if self.is_intact(self.position(middle).load(Acquire)) {
                high = middle;
            } else {
                low = middle + 1;
            }
        }
        low
    }

    /// Copies a message into `buffer`, if it is held.
    pub(super) fn read<'a>(&self, sequence: u64, buffer: &'a mut [u8]) -> Option<Message<'a>> {
        if !(self.first..self.next()).contains(&sequence) {
            return None;
        }
        let position = self.position(sequence).load(Acquire);
        let (head, rest) = self.from(position).split_first_chunk::<HEAD>()?;
        let [found, key, sent, label] = head.each_ref().map(|word| word.load(Relaxed));
        let payload = buffer.get_mut(..(label >> 16) as usize)?;
        words::load(rest.get(..payload.len().div_ceil(8))?, payload);
        fence(Acquire);
        let message = Message::new(sequence, Tag::new(label as u16, key), sent as i64, payload);
        (found == sequence && self.is_intact(position)).then_some(message)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::feed::testing::seeded;

    fn push(writer: &mut Writer, sequence: u64, len: usize) {
        let payload = vec![sequence as u8; len];
        writer.push(&Message::new(sequence, Tag::new(300, !sequence), 5, &payload));
    }

    fn is_right(message: Message<'_>) -> bool {
        (message.key, message.payload_type, message.sent_nanos()) == (!message.sequence, 300, 5)
            && message.payload.iter().all(|&byte| byte == message.sequence as u8)
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn exactly_the_messages_from_the_oldest_on_are_held(
            lens in prop::collection::vec(prop_oneof![0..20usize, 0..200usize], 1..100),
        ) {
            let mut writer = Writer::new(7, 8, 512);
            (7..).zip(&lens).for_each(|(sequence, &len)| push(&mut writer, sequence, len));
            let (history, mut buffer) = (writer.history, [0; 200]);
            let held = history.oldest()..7 + lens.len() as u64;
            prop_assert!(!held.is_empty());
            for sequence in 0..120 {
                let message = history.read(sequence, &mut buffer);
                let len = message.filter(|&it| is_right(it)).map(|it| it.payload.len());
                prop_assert_eq!(len, held.contains(&sequence).then(|| lens[sequence as usize - 7]));
            }
        }
    }

    #[test]
    fn a_reader_that_races_the_writer_never_gets_a_torn_message() {
        let mut writer = Writer::new(1, 16, 1024);
        let (history, mut buffer) = (writer.history.clone(), [0; 200]);
        let writing = std::thread::spawn(move || {
            (1..=200_000).for_each(|sequence| push(&mut writer, sequence, sequence as usize % 200));
        });
        while !writing.is_finished() {
            assert!(history.read(history.oldest(), &mut buffer).is_none_or(is_right));
            std::thread::yield_now();
        }
        assert!(history.read(200_000, &mut buffer).is_some_and(is_right));
    }
}
