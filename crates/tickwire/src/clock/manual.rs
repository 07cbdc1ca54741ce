//! Virtual time, for tests and the simulator.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::{Clock, Source, Time};

/// Virtual time starts in September 2020.
pub(super) const UTC_OFFSET: i64 = 1_600_000_000_000_000_000;

/// Time that moves only when told to. Clones share it.
#[derive(Clone, Debug, Default)]
pub struct ManualClock(Arc<AtomicU64>);

impl ManualClock {
    /// Time that stands at [`Time::ZERO`].
    pub fn new() -> Self {
        Self::default()
    }

    /// A clock that reads this time, for an endpoint's builder.
    pub fn clock(&self) -> Clock {
        Clock::on(Source::Manual(self.clone()))
    }

    /// The time now.
    pub fn now(&self) -> Time {
        Time::from_nanos(self.0.load(Relaxed))
    }

    /// Moves the time to `time`, unless it is already past that.
    pub fn set(&self, time: Time) {
        self.0.fetch_max(time.as_nanos(), Relaxed);
    }

    /// Moves the time on by `duration`.
    pub fn advance(&self, duration: Duration) {
        self.set(self.now() + duration);
    }
}
