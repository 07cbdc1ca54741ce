//! Where a subscriber stands with snapshots: whether one is on its way, and when to ask for one.
//!
//! From the request on, live messages are held. The snapshot reaches at least as far as anything
//! heard before the request, so all that it leaves out is either held or known to be missing.

use std::time::Duration;

use crate::clock::Time;

/// The pause after a failure doubles from the first of these to the second.
const PAUSES: (Duration, Duration) = (Duration::from_millis(250), Duration::from_secs(60));

#[derive(Debug, Default)]
pub(super) struct Splice {
    /// While a snapshot is awaited or applied: the first sequence not heard of at the request.
    pub(super) asked_at: Option<u64>,
    /// While one is applied: it stands for the sequences below this.
    pub(super) applying: Option<u64>,
    pub(super) is_wanted: bool,
    /// This run's publisher has said that it offers none.
    pub(super) is_hopeless: bool,
    pause: Duration,
    /// `NEVER` from a failure until the next tick.
    retry_at: Time,
}

impl Splice {
    /// Whether live messages are being held for a snapshot.
    #[inline]
    pub(super) fn is_on(&self) -> bool {
        self.asked_at.is_some()
    }

    /// A request that the last run has not met, or that came before any run, is put to the next.
    pub(super) fn restart(&mut self) {
        *self = Self { is_wanted: self.is_wanted, ..Self::default() };
    }

    pub(super) fn should_ask(&self, now: Time) -> bool {
        self.is_wanted && now >= self.retry_at
    }

    pub(super) fn fail(&mut self) {
        (self.asked_at, self.applying) = (None, None);
        (self.pause, self.retry_at) = ((2 * self.pause).clamp(PAUSES.0, PAUSES.1), Time::NEVER);
    }

    pub(super) fn tick(&mut self, now: Time) {
        if self.retry_at == Time::NEVER {
            self.retry_at = now + self.pause;
        }
    }
}
