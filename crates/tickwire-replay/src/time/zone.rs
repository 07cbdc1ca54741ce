//! The zone that a file's local times are in.

use std::fmt;

use jiff::Timestamp;
use jiff::fmt::strtime::BrokenDownTime;
use jiff::tz::AmbiguousOffset::{Fold, Gap, Unambiguous};
use jiff::tz::{Offset, TimeZone};

use super::day::{HOUR, SECOND_NS};

/// Local times are seconds since the start of 1970 on the zone's own wall clock.
#[derive(Clone, Debug)]
pub(crate) enum Zone {
    /// This many seconds ahead of UTC.
    Fixed(i64),
    Named(TimeZone),
}

impl Zone {
    pub(crate) const UTC: Self = Self::Fixed(0);
    pub(crate) const CHINA: Self = Self::Fixed(8 * HOUR);

    /// Reads `Asia/Shanghai`, `UTC`, `UTC+8` or `+08:00`.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let named = || TimeZone::get(text.trim()).ok().map(Self::Named);
        read_offset(text.trim()).map(Self::Fixed).or_else(named)
    }

    /// Whether its clocks show the same as those of `other`, in winter and in summer.
    pub(crate) fn agrees_with(&self, other: &Self) -> bool {
        let times_ns = [1_705_000_000 * SECOND_NS, 1_720_000_000 * SECOND_NS];
        times_ns.map(|it| self.local(it)) == times_ns.map(|it| other.local(it))
    }

    pub(crate) fn local(&self, time_ns: i64) -> i64 {
        let seconds = time_ns.div_euclid(SECOND_NS);
        match self {
            Self::Fixed(offset) => seconds + offset,
            Self::Named(zone) => {
                let instant = Timestamp::from_second(seconds).unwrap_or_default();
                seconds + i64::from(zone.to_offset(instant).seconds())
            }
        }
    }

    /// The first and last instant at which clocks showed `local`, or none if they skipped it.
    ///
    /// The two differ in the hour that repeats when summer time ends.
    #[inline]
    pub(crate) fn instants(&self, local: i64, nanos: u32) -> Option<(i64, i64)> {
        let (first, last) = match self {
            Self::Fixed(offset) => (*offset, *offset),
            Self::Named(zone) => {
                let wall = Offset::UTC.to_datetime(Timestamp::from_second(local).ok()?);
                match zone.to_ambiguous_timestamp(wall).offset() {
                    Unambiguous { offset } => (offset.seconds().into(), offset.seconds().into()),
                    Fold { before, after } => (before.seconds().into(), after.seconds().into()),
                    Gap { .. } => return None,
                }
            }
        };
        let instant =
            |offset: i64| (local - offset).checked_mul(SECOND_NS)?.checked_add(nanos.into());
        instant(first).zip(instant(last))
    }
}

/// Reads `Z`, `UTC`, `UTC+8`, `+0800` or `-05:30` as seconds ahead of UTC.
pub(super) fn read_offset(text: &str) -> Option<i64> {
    let upper = text.to_ascii_uppercase();
    let mut offset = upper.trim_start_matches("UTC").trim_start_matches("GMT").trim().to_owned();
    if matches!(offset.as_str(), "" | "Z") {
        return (!text.is_empty()).then_some(0);
    }
    if offset.is_ascii() && offset.find(':').unwrap_or(offset.len()) == 2 {
        offset.insert(1, '0');
    }
    let read = |format| BrokenDownTime::parse(format, &offset).ok()?.offset();
    let seconds = i64::from(["%:z", "%z", "%:::z"].into_iter().find_map(read)?.seconds());
    // pytz gives Shanghai its mean solar time when a program attaches the zone by hand.
    Some(if seconds == 8 * HOUR + 360 { 8 * HOUR } else { seconds })
        .filter(|it| it.abs() <= 14 * HOUR)
}

/// Shows nanoseconds since 1970 as `2018-10-12T06:57:30.500000000Z`.
pub fn utc(time_ns: i64) -> impl fmt::Display {
    // Every 64-bit count of nanoseconds is within jiff's range.
    format!("{:.9}", Timestamp::from_nanosecond(time_ns.into()).unwrap_or_default())
}
