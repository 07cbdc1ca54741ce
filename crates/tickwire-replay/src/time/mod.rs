//! Days, zones and the ways in which files write a time.

mod day;
mod text;
mod zone;

use std::fmt;

pub(crate) use day::Day;
pub(crate) use text::{Moment, Suffix, TimeFormat, TimeProblem, read_date};
pub(crate) use zone::Zone;

pub(crate) const SECOND_NS: i64 = 1_000_000_000;
pub(crate) const MINUTE: i64 = 60;
pub(crate) const HOUR: i64 = 60 * MINUTE;
pub(crate) const DAY: i64 = 24 * HOUR;

/// Shows nanoseconds since 1970 as `2018-10-12T06:57:30.500000000Z`.
pub fn utc(time_ns: i64) -> impl fmt::Display {
    Utc(time_ns)
}

struct Utc(i64);

impl fmt::Display for Utc {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (day, second) = Day::split(self.0.div_euclid(SECOND_NS));
        let (hour, minute) = (second / HOUR, second % HOUR / MINUTE);
        let (second, nanos) = (second % MINUTE, self.0.rem_euclid(SECOND_NS));
        write!(f, "{day}T{hour:02}:{minute:02}:{second:02}.{nanos:09}Z")
    }
}
