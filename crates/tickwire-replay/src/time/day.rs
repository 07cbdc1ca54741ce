//! A day of the calendar, as a number that is cheap to step and compare.

use std::fmt;

use jiff::SignedDuration;
use jiff::civil::Date;
use tickwire::market::TradingDay;

use super::DAY;

const EPOCH: Date = Date::constant(1970, 1, 1);

/// Days since 1970.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Day(i32);

impl Day {
    /// The day with this date, if it is in the calendar and a 64-bit time can hold it.
    pub(crate) fn new(year: u64, month: u64, day: u64) -> Option<Self> {
        if !(1970..=2200).contains(&year) {
            return None;
        }
        let date = Date::new(year as i16, month.try_into().ok()?, day.try_into().ok()?).ok()?;
        Some(Self((date.duration_since(EPOCH).as_secs() / DAY) as i32))
    }

    pub(crate) fn from_yyyymmdd(date: u64) -> Option<Self> {
        Self::new(date / 10_000, date / 100 % 100, date % 100)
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
        self.nearest_weekday(-1)
    }

    pub(crate) fn weekday_after(self) -> Self {
        self.nearest_weekday(1)
    }

    fn nearest_weekday(self, step: i32) -> Self {
        (1..=3).map(|days| self.plus(days * step)).find(|day| !day.is_weekend()).unwrap_or(self)
    }

    /// The month and the day of the month.
    pub(crate) fn month_day(self) -> (i8, i8) {
        (self.date().month(), self.date().day())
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
