//! Messages that came early, kept in fixed memory until their turn.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use crate::feed::Message;
use crate::memory::{reserved, touched};

#[derive(Clone, Copy, Debug)]
struct Entry {
    /// `None` once it has been taken.
    message: Option<Message<'static>>,
    /// Where its payload starts, counted along the ring without wrapping.
    start: u64,
    len: usize,
}

/// Takes messages in any order and gives them back by sequence.
///
/// Space is freed in order of arrival, which is nearly the order of sequence.
#[derive(Debug)]
pub(super) struct Hold {
    ring: Box<[u8]>,
    /// Where the next payload would start.
    write: u64,
    arrivals: VecDeque<Entry>,
    /// How many entries have left the front of `arrivals`.
    retired: u64,
    /// Each held sequence, with its entry's number in order of arrival.
    by_sequence: BinaryHeap<Reverse<(u64, u64)>>,
    max_messages: usize,
}

impl Hold {
    pub(super) fn new(max_messages: usize, max_bytes: usize) -> Self {
        let blank = Entry { message: None, start: 1, len: 0 };
        Self {
            ring: touched(max_bytes),
            write: 0,
            arrivals: reserved(max_messages, blank).into(),
            retired: 0,
            by_sequence: reserved(max_messages, Reverse((1, 1))).into(),
            max_messages,
        }
    }

    /// The lowest sequence held.
    #[inline]
    pub(super) fn first(&self) -> Option<u64> {
        self.by_sequence.peek().map(|&Reverse((sequence, _))| sequence)
    }

    /// Keeps a copy of the message, unless there is no room.
    pub(super) fn push(&mut self, message: Message<'_>) -> bool {
        let (size, len) = (self.ring.len() as u64, message.payload.len() as u64);
        if self.arrivals.is_empty() {
            self.write = 0;
        }
        // A payload is lent as one slice, so it never straddles the end of the ring.
        let to_end = size - self.write % size;
        let start = if len > to_end { self.write + to_end } else { self.write };
        let oldest = self.arrivals.front().map_or(0, |entry| entry.start);
        if self.arrivals.len() == self.max_messages || start + len - oldest > size {
            return false;
        }
        self.ring[(start % size) as usize..][..len as usize].copy_from_slice(message.payload);
        self.write = start + len;
        let number = self.retired + self.arrivals.len() as u64;
        self.by_sequence.push(Reverse((message.sequence, number)));
        let message = Some(message.with_payload(&[]));
        self.arrivals.push_back(Entry { message, start, len: len as usize });
        true
    }

    /// Takes the message with the lowest sequence.
    pub(super) fn pop(&mut self) -> Option<Message<'_>> {
        let Reverse((_, number)) = self.by_sequence.pop()?;
        let entry = &mut self.arrivals[(number - self.retired) as usize];
        let (message, start, len) = (entry.message.take()?, entry.start, entry.len);
        while self.arrivals.front().is_some_and(|entry| entry.message.is_none()) {
            self.arrivals.pop_front();
            self.retired += 1;
        }
        let start = (start % self.ring.len() as u64) as usize;
        Some(message.with_payload(&self.ring[start..][..len]))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::prelude::*;

    use super::*;
    use crate::feed::Tag;
    use crate::feed::testing::seeded;

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn what_was_taken_comes_back_whole_and_lowest_first(
            steps in prop::collection::vec(prop::option::of((0..1000u64, 0..=100usize)), 0..300),
        ) {
            let (mut hold, mut model) = (Hold::new(8, 100), BTreeMap::new());
            for step in steps {
                let Some((sequence, len)) = step else {
                    let popped = hold.pop().map(|held| (held.sequence, held.payload.to_vec()));
                    prop_assert_eq!(popped, model.pop_first());
                    continue;
                };
                if model.contains_key(&sequence) {
                    continue;
                }
                let payload = vec![sequence as u8; len];
                let taken = hold.push(Message::new(sequence, Tag::RAW, 0, &payload));
                prop_assert!(taken || !model.is_empty());
                if taken {
                    model.insert(sequence, payload);
                }
                prop_assert!(model.len() <= 8);
            }
        }
    }
}
