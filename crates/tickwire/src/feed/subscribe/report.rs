//! The ways in which a subscriber reaches its caller: the callback, counters and health.

use std::any::Any;
use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};

use super::SubscriberEvent;
use super::counters::LiveCounters;
use crate::feed::health::Verdict;
use crate::memory::reserved;

/// The most events that wait for a poll. Packets and ticks stop well before it is reached.
const MAX_NOTICES: usize = 32;

/// The caller's callback, and how many more events it will take in this poll.
pub(super) struct Handler<'a> {
    pub(super) room: usize,
    pub(super) callback: &'a mut dyn FnMut(SubscriberEvent<'_>),
    /// A panic of the callback, which goes on once the subscriber's state is whole again.
    pub(super) panic: Option<Box<dyn Any + Send>>,
    /// Whether an event that is no message is kept from the callback, and ends the poll.
    pub(super) diverts: bool,
    pub(super) diverted: Option<SubscriberEvent<'static>>,
}

impl<'a> Handler<'a> {
    pub(super) fn new(room: usize, callback: &'a mut dyn FnMut(SubscriberEvent<'_>)) -> Self {
        Self { room, callback, panic: None, diverts: false, diverted: None }
    }

    /// The caller has checked that there is room. After a panic there is none.
    #[inline]
    pub(super) fn emit(&mut self, event: SubscriberEvent<'_>) {
        self.room -= 1;
        if let Err(panic) = catch_unwind(AssertUnwindSafe(|| (self.callback)(event))) {
            (self.room, self.panic) = (0, Some(panic));
        }
    }
}

#[derive(Debug)]
pub(super) struct Report {
    /// Events that have no place in the order of sequences, and go out ahead of the rest.
    pub(super) notices: VecDeque<SubscriberEvent<'static>>,
    pub(super) counters: LiveCounters,
    pub(super) verdict: Verdict,
}

impl Report {
    pub(super) fn new(counters: LiveCounters, verdict: Verdict) -> Self {
        Self { notices: reserved(MAX_NOTICES, SubscriberEvent::Resumed).into(), counters, verdict }
    }

    pub(super) fn notify(&mut self, event: SubscriberEvent<'static>) {
        self.notices.push_back(event);
    }

    /// Counts and delivers an event that is no message. The caller has checked that there is room.
    pub(super) fn tell(&mut self, event: SubscriberEvent<'static>, out: &mut Handler<'_>) {
        if out.diverts {
            (out.room, out.diverted) = (0, Some(event));
            return;
        }
        match event {
            SubscriberEvent::Gap { count, .. } => {
                self.counters.gaps.add(1);
                self.counters.lost.add(count);
            }
            SubscriberEvent::Refused { count } => self.counters.refused.add(count),
            SubscriberEvent::Restarted { .. } => self.counters.restarts.add(1),
            _ => {}
        }
        out.emit(event);
    }

    /// Whether the events of one more tick would fit.
    pub(super) fn can_tick(&self) -> bool {
        self.notices.len() < MAX_NOTICES / 2
    }
}
