//! The service's side of snapshots: it orders them from the publisher, and shares each one out.

use std::sync::{Arc, Weak};
use std::time::Duration;

use super::snapshot::{Hatch, Snapshot};
use crate::clock::Time;

/// The publisher is asked no more often than this, however many subscribers ask.
const SPACING: Duration = Duration::from_millis(100);
/// The most copies that slow subscribers may keep alive.
const MAX_COPIES: usize = 4;

/// A finished snapshot.
#[derive(Debug)]
pub(super) struct Edition {
    pub(super) next: u64,
    pub(super) bytes: Box<[u8]>,
}

#[derive(Debug)]
pub(super) enum Answer {
    Wait,
    Ready(Arc<Edition>),
    Refused { is_final: bool },
}

#[derive(Debug)]
pub(super) struct Shelf {
    hatch: Arc<Hatch>,
    is_offered: bool,
    /// `None` while the publisher has it.
    buffer: Option<Box<Snapshot>>,
    /// What the latest order brought, and when that was.
    newest: Option<Arc<Edition>>,
    arrived: Time,
    copies: Vec<Weak<Edition>>,
}

impl Shelf {
    pub(super) fn new(hatch: Arc<Hatch>, buffer: Option<Box<Snapshot>>) -> Self {
        let is_offered = buffer.is_some();
        Self { hatch, is_offered, buffer, newest: None, arrived: Time::ZERO, copies: Vec::new() }
    }

    /// Answers a request that came at `asked` for a snapshot that reaches `next`.
    pub(super) fn get(&mut self, now: Time, asked: Time, next: u64) -> Answer {
        if !self.is_offered {
            return Answer::Refused { is_final: true };
        }
        let is_recent = self.arrived + SPACING > asked;
        match &self.newest {
            Some(edition) if is_recent && edition.next >= next => {
                return Answer::Ready(edition.clone());
            }
            None if self.arrived > asked => return Answer::Refused { is_final: false },
            _ => {}
        }
        self.copies.retain(|copy| copy.strong_count() > 0);
        if now >= self.arrived + SPACING
            && self.copies.len() < MAX_COPIES
            && let Some(buffer) = self.buffer.take()
        {
            self.hatch.wanted.store(Some(buffer));
        }
        Answer::Wait
    }

    /// Takes in what the publisher has written.
    pub(super) fn poll(&mut self, now: Time) {
        let Some(snapshot) = self.hatch.written.take() else { return };
        let edition = || Arc::new(Edition { next: snapshot.next, bytes: snapshot.in_order() });
        (self.newest, self.arrived) = (snapshot.is_sound().then(edition), now);
        self.copies.extend(self.newest.as_ref().map(Arc::downgrade));
        self.buffer = Some(snapshot);
    }
}
