//! The requests that await an answer, found by id in one step.

use crate::clock::Time;

#[derive(Clone, Copy, Debug)]
pub(super) struct Entry {
    pub(super) id: u64,
    pub(super) sent: Time,
    pub(super) deadline: Time,
}

/// No frame can carry this id, which has more than 56 bits.
const VACANT: Entry = Entry { id: u64::MAX, sent: Time::ZERO, deadline: Time::NEVER };

/// An id's low bits are its place. An id whose place is still taken is skipped, so one slow answer
/// holds up no other request. At least half the places are vacant, so few are skipped.
#[derive(Debug)]
pub(super) struct InFlight {
    entries: Box<[Entry]>,
    next_id: u64,
    len: usize,
    capacity: usize,
}

/// An id and its place, which stay free unless the request is sent.
pub(super) struct Vacancy<'a> {
    pub(super) id: u64,
    entry: &'a mut Entry,
    next_id: &'a mut u64,
    len: &'a mut usize,
}

impl Vacancy<'_> {
    #[inline(always)]
    pub(super) fn fill(self, sent: Time, deadline: Time) {
        *self.entry = Entry { id: self.id, sent, deadline };
        *self.next_id = self.id + 1;
        *self.len += 1;
    }
}

impl InFlight {
    pub(super) fn new(capacity: usize) -> Self {
        let entries = vec![VACANT; (2 * capacity).next_power_of_two()].into();
        Self { entries, next_id: 1, len: 0, capacity }
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.len
    }

    /// The place for the next request, if there is room for one.
    #[inline(always)]
    pub(super) fn vacancy(&mut self) -> Option<Vacancy<'_>> {
        if self.len >= self.capacity {
            return None;
        }
        let mask = self.entries.len() - 1;
        while self.entries[self.next_id as usize & mask].id != VACANT.id {
            self.next_id += 1;
        }
        let (id, entry) = (self.next_id, &mut self.entries[self.next_id as usize & mask]);
        Some(Vacancy { id, entry, next_id: &mut self.next_id, len: &mut self.len })
    }

    pub(super) fn was_issued(&self, id: u64) -> bool {
        (1..self.next_id).contains(&id)
    }

    #[inline(always)]
    fn place(&mut self, id: u64) -> &mut Entry {
        &mut self.entries[id as usize & (self.entries.len() - 1)]
    }

    /// Removes a request, and returns when it was sent.
    #[inline(always)]
    pub(super) fn remove(&mut self, id: u64) -> Option<Time> {
        let entry = self.place(id);
        if entry.id != id {
            return None;
        }
        entry.id = VACANT.id;
        let sent = entry.sent;
        self.len -= 1;
        Some(sent)
    }

    /// Lists in `due` the requests whose deadline is no later than `now`, newest first.
    /// Returns the earliest deadline of the others.
    pub(super) fn list_due(&self, now: Time, due: &mut Vec<u64>) -> Time {
        // Searching back from the newest finds them all early, unless one is very old.
        let (newer, older) = self.entries.split_at(self.next_id as usize % self.entries.len());
        let entries = newer.iter().rev().chain(older.iter().rev());
        let mut earliest = Time::NEVER;
        for entry in entries.filter(|entry| entry.id != VACANT.id).take(self.len) {
            if entry.deadline <= now {
                due.push(entry.id);
            } else {
                earliest = earliest.min(entry.deadline);
            }
        }
        due.sort_unstable_by(|a, b| b.cmp(a));
        earliest
    }
}
