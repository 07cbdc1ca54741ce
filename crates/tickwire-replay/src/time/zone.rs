//! The zone that a file's local times are in.

use jiff::Timestamp;
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};

use super::text::read_offset;
use super::{HOUR, SECOND_NS};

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
        let upper = text.trim().to_ascii_uppercase();
        let offset = upper.strip_prefix("UTC").or(upper.strip_prefix("GMT")).unwrap_or(&upper);
        if offset.is_empty() {
            return (!upper.is_empty()).then_some(Self::UTC);
        }
        let fixed = read_offset(offset.as_bytes()).map(Self::Fixed);
        fixed.or_else(|| TimeZone::get(text.trim()).ok().map(Self::Named))
    }

    /// Whether its clocks agree with China's, whose night sessions the dating rules are for.
    pub(crate) fn is_china(&self) -> bool {
        const A_RECENT_SECOND: i64 = 1_700_000_000;
        self.local(A_RECENT_SECOND * SECOND_NS) - A_RECENT_SECOND == 8 * HOUR
    }

    pub(crate) fn local(&self, time_ns: i64) -> i64 {
        let seconds = time_ns.div_euclid(SECOND_NS);
        seconds
            + match self {
                Self::Fixed(offset) => *offset,
                Self::Named(zone) => Timestamp::from_second(seconds)
                    .map_or(0, |instant| zone.to_offset(instant).seconds().into()),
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
                let (first, last) = match zone.to_ambiguous_timestamp(wall).offset() {
                    AmbiguousOffset::Unambiguous { offset } => (offset, offset),
                    AmbiguousOffset::Fold { before, after } => (before, after),
                    AmbiguousOffset::Gap { .. } => return None,
                };
                (first.seconds().into(), last.seconds().into())
            }
        };
        let instant =
            |offset: i64| (local - offset).checked_mul(SECOND_NS)?.checked_add(nanos.into());
        instant(first).zip(instant(last))
    }
}
