//! What the caller has been told of each run, whichever source it came from.
//!
//! The archive and the live feed overlap. This turns what either says into events that never repeat.

use std::collections::VecDeque;

use crate::feed::SubscriberEvent;
use crate::memory::reserved;

/// How many runs are remembered besides the present one.
const REMEMBERED: usize = 64;
/// One frame, or one event of the live feed, makes fewer events than this.
const MAX_EVENTS: usize = 8;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Run {
    pub(super) id: u64,
    /// Every sequence below this has been accounted for.
    pub(super) next: u64,
    pub(super) has_ended: bool,
    refused: u64,
}

#[derive(Debug)]
pub(super) struct Story {
    pub(super) run: Option<Run>,
    left: Vec<Run>,
    pub(super) events: VecDeque<SubscriberEvent<'static>>,
}

impl Story {
    /// `earlier` is a run and its next sequence, from the subscriber's last life.
    pub(super) fn new(earlier: Option<(u64, u64)>) -> Self {
        let mut left = reserved(REMEMBERED + 1, Run { next: 1, ..Run::default() });
        left.extend(earlier.map(|(id, next)| Run { id, next, ..Run::default() }));
        Self { run: None, left, events: reserved(MAX_EVENTS, SubscriberEvent::Resumed).into() }
    }

    /// The present run, if it is this one.
    pub(super) fn in_run(&self, id: u64) -> Option<Run> {
        self.run.filter(|run| run.id == id)
    }

    pub(super) fn left(&self, id: u64) -> Option<Run> {
        self.left.iter().find(|run| run.id == id).copied()
    }

    /// Makes a run the present one. It goes on from where it was left, or else from `first`.
    pub(super) fn enter(&mut self, id: u64, epoch: u64, first: u64) {
        if self.in_run(id).is_some() {
            return;
        }
        let run = self.left(id).unwrap_or(Run { id, next: first, ..Run::default() });
        self.left.retain(|run| run.id != id);
        let (old, first) = (self.run.replace(Run { has_ended: false, ..run }), run.next);
        self.events.push_back(match old {
            None => SubscriberEvent::Started { epoch, run: id, first },
            Some(old) => {
                let unknown_from = (!old.has_ended).then_some(old.next);
                SubscriberEvent::Restarted { epoch, run: id, first, unknown_from }
            }
        });
        self.left.extend(old);
        self.left.drain(..self.left.len().saturating_sub(REMEMBERED));
    }

    /// Notes that the live feed has delivered everything below `next`.
    pub(super) fn reach(&mut self, next: u64) {
        self.run.iter_mut().for_each(|run| run.next = run.next.max(next));
    }

    pub(super) fn lose_below(&mut self, end: u64) {
        if let Some(run) = self.run.as_mut().filter(|run| run.next < end) {
            let first = std::mem::replace(&mut run.next, end);
            self.events.push_back(SubscriberEvent::Gap { first, count: end - first });
        }
    }

    pub(super) fn end(&mut self) {
        if let Some(run) = self.run.as_mut().filter(|run| !run.has_ended) {
            run.has_ended = true;
            self.events.push_back(SubscriberEvent::Ended { last: run.next - 1 });
        }
    }

    /// Tells of `count` more refusals in a run, if it is the present one and its `total` is news.
    pub(super) fn refuse(&mut self, id: u64, count: u64, total: u64) {
        if let Some(run) = self.run.as_mut().filter(|run| run.id == id && run.refused < total) {
            let count = count.min(total - std::mem::replace(&mut run.refused, total));
            self.events.push_back(SubscriberEvent::Refused { count });
        }
    }
}
