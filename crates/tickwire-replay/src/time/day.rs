//! A day of the calendar, as a number that is cheap to step and compare.

use std::fmt;

use jiff::SignedDuration;
use jiff::civil::Date;
use tickwire::market::TradingDay;

pub(crate) const SECOND_NS: i64 = 1_000_000_000;
pub(crate) const MINUTE: i64 = 60;
pub(crate) const HOUR: i64 = 60 * MINUTE;
pub(crate) const DAY: i64 = 24 * HOUR;

const EPOCH: Date = Date::constant(1970, 1, 1);

/// Days since 1970.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Day(i32);

impl Day {
    /// The day with this date, if a 64-bit time can hold it.
    pub(crate) fn new(date: Date) -> Option<Self> {
        let days = date.duration_since(EPOCH).as_secs() / DAY;
        (1970..=2200).contains(&date.year()).then_some(Self(days as i32))
    }

    /// The day, and the second of that day, `seconds` after the start of 1970.
    pub(crate) fn split(seconds: i64) -> (Self, i64) {
        (Self(seconds.div_euclid(DAY) as i32), seconds.rem_euclid(DAY))
    }

    /// The inverse of [`Self::split`].
    pub(crate) fn at(self, second: i64) -> i64 {
        i64::from(self.0) * DAY + second
    }

    pub(crate) fn plus(self, days: i32) -> Self {
        Self(self.0.saturating_add(days))
    }

    pub(crate) fn days_since(self, earlier: Self) -> i32 {
        self.0.saturating_sub(earlier.0)
    }

    pub(crate) fn is_weekend(self) -> bool {
        // 1970 began on a Thursday.
        matches!(self.0.rem_euclid(7), 2 | 3)
    }

    pub(crate) fn weekday_before(self) -> Self {
        if self.plus(-1).is_weekend() { self.plus(-1).weekday_before() } else { self.plus(-1) }
    }

    pub(crate) fn weekday_after(self) -> Self {
        if self.plus(1).is_weekend() { self.plus(1).weekday_after() } else { self.plus(1) }
    }

    pub(crate) fn trading_day(self) -> TradingDay {
        let date = self.date();
        TradingDay::new(date.year() as u16, date.month() as u8, date.day() as u8)
            .unwrap_or_default()
    }

    fn date(self) -> Date {
        EPOCH.saturating_add(SignedDuration::from_secs(self.at(0)))
    }
}

impl fmt::Display for Day {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.date().fmt(f)
    }
}
