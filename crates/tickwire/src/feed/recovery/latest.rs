//! The last message of each key, and copying those into a snapshot a few at a time.

use rustc_hash::FxHashMap;

use super::Snapshot;
use crate::feed::{Message, Tag};
use crate::memory::{reserved, reserved_map, touched};

/// How many messages one poll copies, so that a snapshot never holds up a live message for long.
const STEP: usize = 16;

#[derive(Clone, Copy, Debug)]
struct Slot {
    message: Message<'static>,
    start: usize,
    len: usize,
    capacity: usize,
}

impl Slot {
    /// Copies the slot, unless it was written after the snapshot began.
    fn copy(&self, arena: &[u8], snapshot: &mut Snapshot) {
        if self.message.sequence < snapshot.next {
            // A refusal marks the snapshot itself.
            let _ =
                snapshot.push_message(&self.message.with_payload(&arena[self.start..][..self.len]));
        }
    }
}

#[derive(Debug)]
pub(super) struct Latest {
    places: FxHashMap<(u64, u16), usize>,
    slots: Vec<Slot>,
    max_slots: usize,
    arena: Box<[u8]>,
    used: usize,
    /// A message could not be kept, so no snapshot would be whole.
    has_overflowed: bool,
    /// The snapshot being made, and the first slot that it has not been through.
    copying: Option<(Box<Snapshot>, usize)>,
}

impl Latest {
    pub(super) fn new((messages, bytes): (usize, usize)) -> Self {
        let message = Message::new(1, Tag::RAW, 1, &[]);
        Self {
            places: reserved_map(messages, |number| ((number, 0), 0)),
            slots: reserved(messages, Slot { message, start: 0, len: 0, capacity: 0 }),
            max_slots: messages,
            arena: touched(bytes),
            used: 0,
            has_overflowed: false,
            copying: None,
        }
    }

    pub(super) fn keep(&mut self, message: &Message<'_>) {
        let (name, len) = ((message.key, message.payload_type), message.payload.len());
        let Some(place) = self.places.get(&name).copied().or_else(|| self.add(message)) else {
            self.has_overflowed = true;
            return;
        };
        let slot = &mut self.slots[place];
        // The snapshot stands for the past, so it gets the old value before that is overwritten.
        if let Some((snapshot, cursor)) = &mut self.copying
            && place >= *cursor
        {
            slot.copy(&self.arena, snapshot);
        }
        if len > slot.capacity {
            let capacity = len.max(2 * slot.capacity);
            if capacity > self.arena.len() - self.used {
                self.has_overflowed = true;
                return;
            }
            (slot.start, slot.capacity) = (self.used, capacity);
            self.used += capacity;
        }
        (slot.message, slot.len) = (message.with_payload(&[]), len);
        self.arena[slot.start..][..len].copy_from_slice(message.payload);
    }

    #[cold]
    fn add(&mut self, message: &Message<'_>) -> Option<usize> {
        let place = Some(self.slots.len()).filter(|&place| place < self.max_slots)?;
        self.places.insert((message.key, message.payload_type), place);
        self.slots.push(Slot { message: message.with_payload(&[]), start: 0, len: 0, capacity: 0 });
        Some(place)
    }

    pub(super) fn begin(&mut self, snapshot: Box<Snapshot>) {
        self.copying = Some((snapshot, 0));
    }

    pub(super) fn is_copying(&self) -> bool {
        self.copying.is_some()
    }

    /// Copies some more, and returns the snapshot once it is done.
    pub(super) fn step(&mut self, steps: usize) -> Option<Box<Snapshot>> {
        let (snapshot, cursor) = self.copying.as_mut()?;
        for slot in self.slots[*cursor..].iter().take(steps * STEP) {
            slot.copy(&self.arena, snapshot);
            *cursor += 1;
        }
        if *cursor < self.slots.len() && !self.has_overflowed {
            return None;
        }
        snapshot.has_overflowed |= self.has_overflowed;
        snapshot.complete();
        self.copying.take().map(|(snapshot, _)| snapshot)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::prelude::*;

    use super::*;
    use crate::feed::recovery::snapshot::first_message;
    use crate::feed::testing::seeded;

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn a_snapshot_is_as_of_its_start_whatever_is_published_meanwhile(
            messages in prop::collection::vec((0..90u64, 0..40usize), 200..300),
            start in 0..200usize,
        ) {
            let (mut latest, mut model) = (Latest::new((90, 20_000)), BTreeMap::new());
            let mut done = None;
            for (at, (key, len)) in messages.into_iter().enumerate() {
                let payload = vec![at as u8; len];
                if at == start {
                    let mut snapshot = Box::new(Snapshot::new((90, 20_000)));
                    snapshot.begin(at as u64 + 1);
                    latest.begin(snapshot);
                }
                latest.keep(&Message::new(at as u64 + 1, Tag::new(1, key), 0, &payload));
                done = done.or_else(|| latest.step(usize::from(at % 9 == 0)));
                if at < start {
                    model.insert(key, payload);
                }
            }
            let snapshot = done.or_else(|| latest.step(10)).unwrap();
            let mut bytes = &snapshot.bytes[..];
            while let Some((message, rest)) = first_message(bytes, 1) {
                prop_assert_eq!(model.remove(&message.key), Some(message.payload.to_vec()));
                bytes = rest;
            }
            prop_assert!(model.is_empty() && snapshot.is_sound());
        }
    }
}
