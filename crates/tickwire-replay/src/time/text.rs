//! Reads the dates, times of day and instants that cells hold.

use super::{Day, HOUR, MINUTE, SECOND_NS};

/// The digits after the seconds, which are a fraction or a count of milliseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Suffix {
    /// Their value as a fraction.
    pub(crate) nanos: u32,
    /// How many were written. Nine means that there is no doubt about them.
    pub(crate) digits: u8,
}

impl Suffix {
    pub(crate) fn exact(nanos: u32) -> Self {
        Self { nanos, digits: 9 }
    }

    /// Their value as a count of milliseconds.
    pub(crate) fn counted_nanos(self) -> u32 {
        match self.digits {
            1 => self.nanos / 100,
            2 => self.nanos / 10,
            _ => self.nanos,
        }
    }
}

/// What a time cell says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Moment {
    /// Nanoseconds since 1970 in UTC.
    Instant(i64),
    /// A wall-clock time, with its date if the cell has one.
    Local { day: Option<Day>, second: i64, suffix: Suffix },
}

/// Why a cell is not a time. Each text follows the cell's value in a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TimeProblem {
    Bad(&'static str),
    /// The whole column is spoilt, so skipping rows would not help.
    Destroyed(&'static str),
}

const NOT_A_TIME: TimeProblem =
    TimeProblem::Bad("is not a time: write it as 21:00:00.500 or 2024-06-14 21:00:00.500");
const NOT_A_DATE: &str = "is not a date from 1970 to 2200: write it as 20240614 or 2024-06-14";
const NO_HOUR: TimeProblem = TimeProblem::Destroyed(
    "has minutes and seconds but no hour. A spreadsheet such as Excel saves times this way, and \
     the hour cannot be recovered: use the recorder's original file",
);
const NO_SECONDS: TimeProblem = TimeProblem::Destroyed(
    "has lost its seconds or its hour. A spreadsheet such as Excel saves times this way, and they \
     cannot be recovered: use the recorder's original file",
);
const ROUNDED: TimeProblem = TimeProblem::Destroyed(
    "is a time that was rounded to a few digits, as a spreadsheet such as Excel does: use the \
     recorder's original file",
);

/// What a column's earlier cells have shown about how to read a bare number.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct TimeFormat {
    /// Times are `HHMMSSmmm`, so `1500` is 00:00:01.500 and not 00:15:00.
    packed_millis: bool,
    /// Times are doubles printed in full, so a short one is round and not rounded.
    full_doubles: bool,
}

impl TimeFormat {
    #[inline]
    pub(crate) fn read(&mut self, cell: &[u8]) -> Result<Moment, TimeProblem> {
        let mut text = Text(cell);
        let (number, digits) = text.number().ok_or(NOT_A_TIME)?;
        match text.0.first() {
            Some(b':') => clock(None, Text(cell)),
            None => self.bare(number, digits, Suffix::default()),
            Some(b'.' | b',') if digits == 1 && cell.iter().any(|&byte| byte | 0x20 == b'e') => {
                self.double(cell)
            }
            Some(b'.' | b',') if text.0[1..].iter().all(u8::is_ascii_digit) => {
                self.bare(number, digits, text.suffix())
            }
            _ => {
                let mut text = Text(cell);
                let day = text.date().map_err(TimeProblem::Bad)?;
                text.skip(b" Tt_-").then_some(()).ok_or(NOT_A_TIME)?;
                clock(Some(day), Text(text.0.trim_ascii_start()))
            }
        }
    }

    fn bare(&mut self, number: u64, digits: usize, suffix: Suffix) -> Result<Moment, TimeProblem> {
        let millis = Suffix::exact((number % 1000) as u32 * 1_000_000);
        let dated = |number: u64, suffix| {
            let day = Day::from_yyyymmdd(number / 1_000_000).ok_or(NOT_A_TIME)?;
            Ok(Moment::Local { day: Some(day), second: packed(number % 1_000_000)?, suffix })
        };
        let undated =
            |number, suffix| Ok(Moment::Local { day: None, second: packed(number)?, suffix });
        let epoch = |unit: i64| {
            let whole = i64::try_from(number).ok().and_then(|number| number.checked_mul(unit));
            let fraction = i64::from(suffix.nanos) * unit / SECOND_NS;
            whole.and_then(|ns| ns.checked_add(fraction)).map(Moment::Instant).ok_or(NOT_A_TIME)
        };
        match digits {
            8 if !self.packed_millis && Day::from_yyyymmdd(number).is_some() => Err(NOT_A_TIME),
            1..=9 if suffix.nanos == 0 && (digits > 6 || self.packed_millis) => {
                self.packed_millis = true;
                undated(number / 1000, millis)
            }
            1..=6 if suffix.nanos == 0 || digits == 6 || (90_000..).contains(&number) => {
                undated(number, suffix)
            }
            10 => epoch(SECOND_NS),
            13 => epoch(1_000_000),
            14 => dated(number, suffix),
            16 => epoch(1_000),
            17 => dated(number / 1000, millis),
            19 => epoch(1),
            _ => Err(NOT_A_TIME),
        }
    }

    /// Reads a time since 1970 with an exponent, as pandas writes it: `1.5393274505e+18`.
    #[cold]
    fn double(&mut self, cell: &[u8]) -> Result<Moment, TimeProblem> {
        let mut text = Text(cell);
        let (first, _) = text.number().ok_or(NOT_A_TIME)?;
        text.skip(b".,");
        let (rest, places) = text.number().filter(|&(_, places)| places <= 18).ok_or(NOT_A_TIME)?;
        text.skip(b"eE");
        text.skip(b"+");
        if !matches!(text.number(), Some((9 | 12 | 15 | 18, _))) || !text.0.is_empty() {
            return Err(if self.full_doubles { NOT_A_TIME } else { ROUNDED });
        }
        self.full_doubles |= places > 6;
        if !self.full_doubles {
            return Err(ROUNDED);
        }
        let nanos = first * 10_u64.pow(18) + rest * 10_u64.pow(18 - places as u32);
        nanos.try_into().map(Moment::Instant).map_err(|_| NOT_A_TIME)
    }
}

/// Reads a date, and ignores a time after it.
pub(crate) fn read_date(cell: &[u8]) -> Result<Day, &'static str> {
    let mut text = Text(cell);
    let day = text.date()?;
    let ends = text.0.is_empty() || text.suffix() == Suffix { nanos: 0, digits: 1 };
    if ends || text.skip(b" T") { Ok(day) } else { Err(NOT_A_DATE) }
}

/// Reads `Z`, `+8`, `+0800` or `-05:30` as seconds ahead of UTC.
pub(super) fn read_offset(cell: &[u8]) -> Option<i64> {
    let (sign, rest) = match cell {
        b"Z" | b"z" | b"UTC" | b"GMT" => return Some(0),
        [b'+', rest @ ..] => (1, rest),
        [b'-', rest @ ..] => (-1, rest),
        _ => return None,
    };
    let mut text = Text(rest);
    let (hours, minutes) = match text.number()? {
        (both, 4) => (both / 100, both % 100),
        (hours, _) if text.skip(b":") => (hours, text.number()?.0),
        (hours, _) => (hours, 0),
    };
    (text.0.is_empty() && hours <= 14 && minutes < 60)
        .then(|| sign * (hours as i64 * HOUR + minutes as i64 * MINUTE))
}

/// Reads a time of day, then any `AM`, `PM` or offset.
#[inline]
fn clock(day: Option<Day>, mut text: Text<'_>) -> Result<Moment, TimeProblem> {
    let (first, digits) = text.number().ok_or(NOT_A_TIME)?;
    let mut second = if text.skip(b":") {
        let (minute, _) = text.number().ok_or(NOT_A_TIME)?;
        if !text.skip(b":") {
            return Err(if text.skip(b".,") || first > 23 { NO_HOUR } else { NO_SECONDS });
        }
        second_of_day(first, minute, text.number().ok_or(NOT_A_TIME)?.0)?
    } else if digits == 6 {
        packed(first)?
    } else {
        return Err(NOT_A_TIME);
    };
    let suffix = text.suffix();
    match text.0.trim_ascii_start() {
        [] => {}
        [half @ (b'A' | b'a' | b'P' | b'p'), b'M' | b'm'] if (1..=12).contains(&first) => {
            second = second % (12 * HOUR) + if half | 0x20 == b'p' { 12 * HOUR } else { 0 };
        }
        offset => {
            let (day, offset) = day.zip(read_offset(offset)).ok_or(NOT_A_TIME)?;
            // pytz gives Shanghai its mean solar time when a program attaches the zone by hand.
            let offset = if offset == 8 * HOUR + 6 * MINUTE { 8 * HOUR } else { offset };
            let seconds = day.at(second) - offset;
            return Ok(Moment::Instant(seconds * SECOND_NS + i64::from(suffix.nanos)));
        }
    }
    Ok(Moment::Local { day, second, suffix })
}

fn packed(hhmmss: u64) -> Result<i64, TimeProblem> {
    second_of_day(hhmmss / 10_000, hhmmss / 100 % 100, hhmmss % 100)
}

#[inline]
fn second_of_day(hour: u64, minute: u64, second: u64) -> Result<i64, TimeProblem> {
    let real = hour < 24 && minute < 60 && second < 60;
    real.then(|| (hour * 3600 + minute * 60 + second) as i64).ok_or(NOT_A_TIME)
}

/// The part of a cell that is still to be read.
struct Text<'a>(&'a [u8]);

impl Text<'_> {
    /// Takes up to 19 digits, and gives their value and how many there were.
    #[inline]
    fn number(&mut self) -> Option<(u64, usize)> {
        let (mut value, mut digits) = (0, 0);
        while let (Some(digit @ b'0'..=b'9'), ..19) = (self.0.get(digits), digits) {
            value = value * 10 + u64::from(digit - b'0');
            digits += 1;
        }
        self.0 = &self.0[digits..];
        (digits > 0).then_some((value, digits))
    }

    /// Takes one byte if it is among `marks`.
    #[inline]
    fn skip(&mut self, marks: &[u8]) -> bool {
        let found = self.0.first().is_some_and(|byte| marks.contains(byte));
        self.0 = &self.0[usize::from(found)..];
        found
    }

    #[inline]
    fn suffix(&mut self) -> Suffix {
        let [b'.' | b',' | b':' | b' ', rest @ ..] = self.0 else { return Suffix::default() };
        let mut rest = Text(rest);
        let Some((value, digits @ ..=9)) = rest.number() else { return Suffix::default() };
        self.0 = rest.0;
        Suffix { nanos: value as u32 * 10_u32.pow(9 - digits as u32), digits: digits as u8 }
    }

    fn date(&mut self) -> Result<Day, &'static str> {
        let (first, digits) = self.number().ok_or(NOT_A_DATE)?;
        if digits == 8 {
            return Day::from_yyyymmdd(first).ok_or(NOT_A_DATE);
        }
        let dotted = self.0.starts_with(b".");
        let mut next = || self.skip(b"-/.").then(|| self.number()).flatten().ok_or(NOT_A_DATE);
        let (second, third) = (next()?.0, next()?.0);
        let (day_first, month_first) =
            (Day::new(third, second, first), Day::new(third, first, second));
        match (day_first, month_first) {
            _ if digits == 4 => Day::new(first, second, third),
            (Some(one), Some(other)) if one != other && !dotted => {
                return Err("could have the day or the month first: write it as YYYY-MM-DD");
            }
            _ => day_first.or(month_first),
        }
        .ok_or(NOT_A_DATE)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::utc;

    fn read(cell: &str) -> Result<String, TimeProblem> {
        let nanos = match TimeFormat::default().read(cell.as_bytes())? {
            Moment::Instant(nanos) => nanos,
            Moment::Local { day, second, suffix } => {
                let day = day.or(Day::new(2024, 6, 14)).unwrap();
                day.at(second) * SECOND_NS + i64::from(suffix.nanos)
            }
        };
        Ok(utc(nanos).to_string())
    }

    #[test]
    fn each_spelling_gives_the_same_time() {
        let spellings = "21:05:09.5|21:05:09,500|21:05:09:500|9:05:09.5 PM|210509500|210509.5|\
            2024-06-14 21:05:09.500000|2024/6/14 21:05:09.5|20240614 21:05:09.5|14.06.2024 21:05:09.5|\
            6/14/2024 21:05:09.5|20240614210509500|20240614210509.5|2024-06-15T02:35:09.5+05:30|\
            2024-06-14 17:05:09.5-0400|2024-06-14T21:05:09.5Z|1718399109.5|1718399109500|\
            1718399109500000|1718399109500000000|1.7183991095e+18|2024-06-15 05:05:09.5+08:06";
        for cell in spellings.split('|') {
            assert_eq!(read(cell).as_deref(), Ok("2024-06-14T21:05:09.500000000Z"), "{cell}");
        }
    }

    #[test]
    fn what_a_spreadsheet_leaves_is_refused_by_name() {
        assert_eq!(read("08:42.5"), Err(NO_HOUR));
        assert_eq!(read("2024/6/14 21:05"), Err(NO_SECONDS));
        assert_eq!(read("1.7184E+18"), Err(ROUNDED));
        assert_eq!(read("2.02406E+13"), Err(ROUNDED));
    }

    #[test]
    fn a_doubtful_time_is_refused() {
        for cell in ["24:00:00", "0.875", "45457.875", "20240614", "1/2/2024 21:05:09", "21:05:09x"]
        {
            assert!(matches!(read(cell), Err(TimeProblem::Bad(_))), "{cell}");
        }
    }
}
