//! The trading day that an exchange books a tick or an order to.

use std::fmt;
use std::str::FromStr;

use zerocopy::little_endian::U32;
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use super::MarketError;

/// The day that the exchange books trading to. For a Friday night session that is Monday.
#[derive(
    Clone,
    Copy,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    FromBytes,
    IntoBytes,
    Immutable,
    KnownLayout,
    Unaligned,
)]
#[repr(transparent)]
pub struct TradingDay(U32);

impl TradingDay {
    /// The source does not say. This is the default, and is earlier than any day.
    pub const UNKNOWN: Self = Self(U32::ZERO);

    /// The day with this date, if the calendar has it and the year is from 1 to 9999.
    pub const fn new(year: u16, month: u8, day: u8) -> Option<Self> {
        let leap =
            year.is_multiple_of(4) && (!year.is_multiple_of(100) || year.is_multiple_of(400));
        let days = match month {
            2 => 28 + leap as u8,
            4 | 6 | 9 | 11 => 30,
            1..=12 => 31,
            _ => 0,
        };
        if year == 0 || year > 9999 || day == 0 || day > days {
            return None;
        }
        Some(Self(U32::new(year as u32 * 10_000 + month as u32 * 100 + day as u32)))
    }

    /// The day written as a number, such as 20181015, if the calendar has it.
    pub const fn from_yyyymmdd(date: u32) -> Option<Self> {
        if date > 99_991_231 {
            return None;
        }
        Self::new((date / 10_000) as u16, (date / 100 % 100) as u8, (date % 100) as u8)
    }

    /// The day as a number, such as 20181015, or 0 if it is unknown.
    #[inline]
    pub const fn yyyymmdd(self) -> u32 {
        self.0.get()
    }
}

/// Shows `2018-10-15`, or `unknown`.
impl fmt::Display for TradingDay {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.yyyymmdd() {
            0 => f.write_str("unknown"),
            date => write!(f, "{:04}-{:02}-{:02}", date / 10_000, date / 100 % 100, date % 100),
        }
    }
}

impl fmt::Debug for TradingDay {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "TradingDay({self})")
    }
}

/// Reads `20181015`, as CTP writes it, or `2018-10-15`.
impl FromStr for TradingDay {
    type Err = MarketError;

    fn from_str(text: &str) -> Result<Self, MarketError> {
        let digits = match *text.as_bytes() {
            [a, b, c, d, b'-', e, f, b'-', g, h] => Some([a, b, c, d, e, f, g, h]),
            ref plain => <[u8; 8]>::try_from(plain).ok(),
        };
        digits
            .filter(|digits| digits.iter().all(u8::is_ascii_digit))
            .map(|digits| digits.iter().fold(0, |date, digit| date * 10 + u32::from(digit - b'0')))
            .and_then(Self::from_yyyymmdd)
            .ok_or_else(|| MarketError::text(text, "a trading day", "write a date as YYYY-MM-DD"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_days_of_the_calendar_are_read() {
        assert_eq!("20240229".parse::<TradingDay>().unwrap().to_string(), "2024-02-29");
        assert_eq!("2018-10-15".parse::<TradingDay>().unwrap().yyyymmdd(), 20181015);
        for bad in ["20230229", "21000229", "2018-13-01", "20181000", "2018101", "+2018101", ""] {
            assert!(bad.parse::<TradingDay>().is_err(), "{bad}");
        }
    }
}
