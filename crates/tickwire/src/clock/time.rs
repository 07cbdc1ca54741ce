//! The two kinds of time: monotonic for timers, and UTC for the wire.

use std::ops::{Add, AddAssign};
use std::time::Duration;

/// A reading of a host's monotonic clock. It never steps, and means nothing on another host.
///
/// Arithmetic saturates, so no duration from a peer or a file can overflow it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time(u64);

impl Time {
    /// Earlier than any reading.
    pub const ZERO: Self = Self(0);
    /// Later than any reading: a deadline that never comes.
    pub const NEVER: Self = Self(u64::MAX);

    /// The time `nanos` after the clock's origin.
    #[inline]
    pub const fn from_nanos(nanos: u64) -> Self {
        Self(nanos)
    }

    /// Nanoseconds since the clock's origin.
    #[inline]
    pub const fn as_nanos(self) -> u64 {
        self.0
    }

    /// How long after `earlier` this is, or zero if it is not after it.
    #[inline]
    pub const fn since(self, earlier: Self) -> Duration {
        Duration::from_nanos(self.0.saturating_sub(earlier.0))
    }

    /// Nanoseconds from `start` to this, negative if `start` is later.
    #[inline]
    pub const fn nanos_since(self, start: Self) -> i64 {
        self.0.wrapping_sub(start.0) as i64
    }
}

impl Add<Duration> for Time {
    type Output = Self;

    #[inline]
    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(u64::try_from(duration.as_nanos()).unwrap_or(u64::MAX)))
    }
}

impl AddAssign<Duration> for Time {
    #[inline]
    fn add_assign(&mut self, duration: Duration) {
        *self = *self + duration;
    }
}

/// Nanoseconds since 1970 in UTC. Two hosts' timestamps agree only as well as their clocks do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Timestamp(i64);

impl Timestamp {
    /// The instant `nanos` after the start of 1970 in UTC.
    #[inline]
    pub const fn from_nanos(nanos: i64) -> Self {
        Self(nanos)
    }

    /// Nanoseconds since the start of 1970 in UTC.
    #[inline]
    pub const fn as_nanos(self) -> i64 {
        self.0
    }

    /// Nanoseconds from `start` to this, negative if `start` is later.
    #[inline]
    pub const fn nanos_since(self, start: Self) -> i64 {
        self.0.saturating_sub(start.0)
    }
}
