//! When a run reached which sequence: finely for the recent past, and coarsely for the distant.
//!
//! Heartbeats carry it, so that a new subscriber can tell what was published since it opened.

use std::time::Duration;

use crate::clock::Time;
use crate::feed::TICK;
use crate::feed::wire::{MAX_MARKS, Mark};

/// A message that comes this long after the last sample takes one itself.
const POLL_GAP: Duration = TICK.saturating_mul(2);

#[derive(Debug)]
pub(super) struct Timeline {
    /// Times in order, each with the next sequence as it was then.
    samples: Vec<(Time, u64)>,
    /// The latest sample, which is kept only once the sequence moves on from it.
    latest: (Time, u64),
    /// When the last message that read the clock was published, and the sequence after it.
    timed: (Time, u64),
}

impl Timeline {
    pub(super) fn new(now: Time, next: u64) -> Self {
        let mut samples = Vec::with_capacity(MAX_MARKS + 2);
        samples.push((now, next));
        Self { samples, latest: (now, next), timed: (now, next) }
    }

    /// Notes that message `next` is being published. This matters only when polls are far apart.
    #[inline]
    pub(super) fn time_message(&mut self, now: Time, next: u64) {
        if now >= self.latest.0 + POLL_GAP {
            self.note(now, next);
        }
        self.timed = (now, next + 1);
    }

    #[cold]
    pub(super) fn note(&mut self, now: Time, next: u64) {
        if self.timed.1 > self.latest.1 && (self.latest.0..=now).contains(&self.timed.0) {
            self.sample(self.timed.0, self.timed.1.min(next));
        }
        self.sample(now, next);
    }

    /// Keeps the samples on both sides of each change.
    fn sample(&mut self, now: Time, next: u64) {
        let before = std::mem::replace(&mut self.latest, (now, next));
        if before.1 != next {
            if self.samples.last() != Some(&before) {
                self.samples.push(before);
            }
            self.samples.push((now, next));
        }
        while self.samples.len() > MAX_MARKS {
            self.thin(now);
        }
    }

    /// Drops the sample that leaves the smallest hole for its age. The first and last two stay.
    fn thin(&mut self, now: Time) {
        let cost = |at: usize| {
            let (before, after) = (self.samples[at - 1].0, self.samples[at + 1].0);
            after.nanos_since(before) as f64 / (now + TICK).nanos_since(after) as f64
        };
        let inner = (1..self.samples.len() - 2).map(|at| (cost(at), at));
        let cheapest = inner.min_by(|a, b| a.0.total_cmp(&b.0));
        self.samples.remove(cheapest.map_or(1, |(_, at)| at));
    }

    /// When the sequence was last seen to move, or when the run opened.
    pub(super) fn changed_at(&self) -> Time {
        self.samples.last().map_or(Time::ZERO, |&(time, _)| time)
    }

    /// The marks for a heartbeat at the time of the latest sample.
    pub(super) fn marks<'a>(&self, buffer: &'a mut [Mark; MAX_MARKS]) -> &'a [Mark] {
        let (now, next) = self.latest;
        for (mark, &(time, then)) in buffer.iter_mut().zip(&self.samples) {
            *mark = Mark::new(now.since(time), next - then);
        }
        &buffer[..self.samples.len()]
    }
}
