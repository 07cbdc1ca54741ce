//! C has times only in UTC, and the library's endpoints have them on the host's clock.

use tickwire::clock::{Clock, Time};

/// `time` in nanoseconds since 1970 in UTC.
pub(super) fn utc_of(clock: &Clock, time: Time) -> i64 {
    // Only a reading brings a clock's distance from UTC up to date.
    clock.now();
    clock.timestamp(time).as_nanos()
}

/// The time that [`utc_of`] gives as `utc_ns`, unless that is before the host started.
pub(super) fn time_of(clock: &Clock, utc_ns: i64) -> Option<Time> {
    let nanos = utc_ns.checked_sub(utc_of(clock, Time::ZERO))?;
    u64::try_from(nanos).ok().map(Time::from_nanos)
}
