//! Reads the dates, times of day and instants that cells hold.

use jiff::civil::{Date, Time};
use rust_decimal::Decimal;

use super::day::{DAY, Day, SECOND_NS};
use super::zone::{Zone, read_offset};

/// What the digits after a time's seconds are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Subsecond {
    /// `.5` is half a second.
    Fraction,
    /// `.5` is 5 milliseconds.
    Millis,
    /// `.5` is 5 microseconds.
    Micros,
    /// `.5` is 5 nanoseconds.
    Nanos,
}

/// What a time of day is, where it is written as a bare number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum TimeFormat {
    /// `93000` is 09:30:00.
    Hhmmss,
    /// `93000500` is 09:30:00.500.
    Hhmmssmmm,
    /// Seconds since midnight.
    Seconds,
    /// Milliseconds since midnight.
    Millis,
    /// Microseconds since midnight.
    Micros,
    /// Nanoseconds since midnight.
    Nanos,
}

/// What comes first in a date that ends with its year.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum DateOrder {
    /// `1/2/2024` is in January.
    MonthFirst,
    /// `1/2/2024` is in February.
    DayFirst,
}

/// Why a cell cannot be read. Each text follows the cell's value in a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Problem {
    Bad(&'static str),
    /// The whole column is spoilt or in doubt, so skipping rows would not help.
    Fatal(&'static str),
}

/// What reading a cell gives.
pub(crate) type Parsed<T> = Result<T, Problem>;

impl Problem {
    pub(crate) fn text(self) -> &'static str {
        let (Self::Bad(text) | Self::Fatal(text)) = self;
        text
    }
}

const NOT_A_TIME: Problem =
    Problem::Bad("is not a time: write it as 21:00:00.500 or 2024-06-14 21:00:00.500");
const NOT_A_DATE: Problem =
    Problem::Bad("is not a date from 1970 to 2200: write it as 20240614 or 2024-06-14");
const TWO_ORDERS: Problem =
    Problem::Fatal("could have the day or the month first: say which with --date-order mdy or dmy");
const NO_HOUR: Problem = Problem::Fatal(
    "has minutes and seconds but no hour. A spreadsheet such as Excel saves times this way, and \
     the hour cannot be recovered: use the recorder's original file",
);
const NO_SECONDS: Problem = Problem::Fatal(
    "has lost its seconds or its hour. A spreadsheet such as Excel saves times this way, and they \
     cannot be recovered: use the recorder's original file",
);
const ROUNDED: Problem = Problem::Fatal(
    "is a time that was rounded to a few digits, as a spreadsheet such as Excel does: use the \
     recorder's original file",
);

/// The digits after the seconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Suffix {
    /// Their value as a fraction.
    pub(crate) nanos: u32,
    /// How many were written. It is 0 where the cell's form leaves no doubt about the value.
    pub(crate) digits: u32,
}

impl Suffix {
    /// Their value as a whole number.
    pub(crate) fn count(self) -> u32 {
        self.nanos / 10_u32.pow(9 - self.digits)
    }

    /// Splits `.500` from what follows it.
    #[inline]
    fn split(text: &str) -> (Self, &str) {
        let (written, rest) = split_digits(text.strip_prefix(['.', ',', ':', ' ']).unwrap_or(""));
        match (written.len() as u32, written.parse::<u32>()) {
            (digits @ ..=9, Ok(n)) => (Self { nanos: n * 10_u32.pow(9 - digits), digits }, rest),
            _ => (Self::default(), text),
        }
    }
}

/// What a time cell says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Moment {
    /// Nanoseconds since 1970 in UTC.
    Instant(i64),
    /// A wall-clock time, with its date and its offset in seconds if the cell has them.
    Local { day: Option<Day>, second: i64, suffix: Suffix, offset: Option<i64> },
}

impl Moment {
    /// Its instant, if it has a date, and an offset or a `zone` whose clocks showed it.
    pub(crate) fn instant(self, zone: Option<&Zone>) -> Option<i64> {
        match self {
            Self::Instant(time_ns) => Some(time_ns),
            Self::Local { day, second, suffix, offset } => {
                let fixed = offset.map(Zone::Fixed);
                Some(fixed.as_ref().or(zone)?.instants(day?.at(second), suffix.nanos)?.0)
            }
        }
    }
}

/// The values of the last two texts, which the next row nearly always repeats. At night, exchanges
/// write two different days.
#[derive(Clone, Debug, Default)]
pub(crate) struct Repeated<T>([(String, T); 2]);

impl<T: Copy + Default> Repeated<T> {
    /// The value of `text`. That of empty text is the default.
    #[inline]
    pub(crate) fn get(&mut self, text: &str, read: impl FnOnce() -> Parsed<T>) -> Parsed<T> {
        if text.is_empty() {
            return Ok(T::default());
        }
        if let Some(known) = self.0.iter().find(|known| known.0 == text) {
            return Ok(known.1);
        }
        self.0.swap(0, 1);
        self.0[0].1 = read()?;
        text.clone_into(&mut self.0[0].0);
        Ok(self.0[0].1)
    }
}

/// Reads one column of times.
#[derive(Clone, Debug, Default)]
pub(crate) struct TimeReader {
    format: Option<TimeFormat>,
    pub(crate) order: Option<DateOrder>,
    /// Times are doubles printed in full, so a short one is round and not rounded.
    full_doubles: bool,
    day: Repeated<Option<Day>>,
    second: Repeated<i64>,
    offset: Repeated<Option<i64>>,
}

impl TimeReader {
    pub(crate) fn new(format: Option<TimeFormat>, order: Option<DateOrder>) -> Self {
        Self { format, order, ..Self::default() }
    }

    #[inline]
    pub(crate) fn read(&mut self, cell: &str) -> Result<Moment, Problem> {
        let Some((date, clock, rest)) = split_clock(cell) else { return self.number(cell) };
        let day = self.day.get(date, || read_date(date, self.order).map(Some))?;
        let (suffix, rest) = Suffix::split(rest);
        let mut second = self.second.get(clock, || read_clock(clock, suffix.digits > 0))?;
        let (rest, mut offset) = (rest.trim_ascii_start(), None);
        if rest.eq_ignore_ascii_case("am") || rest.eq_ignore_ascii_case("pm") {
            let time =
                Time::strptime("%I:%M:%S%p", [clock, rest].concat()).map_err(|_| NOT_A_TIME)?;
            second = time.duration_since(Time::MIN).as_secs();
        } else if !rest.is_empty() {
            offset = self.offset.get(rest, || Ok(read_offset(rest)))?;
            day.zip(offset).ok_or(NOT_A_TIME)?;
        }
        Ok(Moment::Local { day, second, suffix, offset })
    }

    fn number(&mut self, cell: &str) -> Result<Moment, Problem> {
        let (whole, rest) = split_digits(cell);
        let number: i64 = whole.parse().map_err(|_| NOT_A_TIME)?;
        if whole.len() == 1 && rest.contains(['e', 'E']) {
            return self.double(cell);
        }
        let (mut suffix, "") = Suffix::split(rest) else { return Err(NOT_A_TIME) };
        let count = |unit: i64| {
            let fraction = i64::from(suffix.nanos) * unit / SECOND_NS;
            number.checked_mul(unit).and_then(|ns| ns.checked_add(fraction)).ok_or(NOT_A_TIME)
        };
        let since_midnight = |unit| {
            let time_ns = count(unit).ok().filter(|&ns| ns < DAY * SECOND_NS).ok_or(NOT_A_TIME)?;
            let suffix = Suffix { nanos: (time_ns % SECOND_NS) as u32, digits: 0 };
            Ok(Moment::Local { day: None, second: time_ns / SECOND_NS, suffix, offset: None })
        };
        let (date, has_millis) = match (self.format, whole.len()) {
            (Some(TimeFormat::Seconds), _) => return since_midnight(SECOND_NS),
            (Some(TimeFormat::Millis), _) => return since_midnight(1_000_000),
            (Some(TimeFormat::Micros), _) => return since_midnight(1_000),
            (Some(TimeFormat::Nanos), _) => return since_midnight(1),
            (None, digits @ (10 | 13 | 16 | 19)) => {
                // A number that would be after 2039 is a count since midnight.
                let time_ns = count(10_i64.pow(19 - digits as u32))?;
                let is_past = time_ns < 2_200_000_000 * SECOND_NS;
                return is_past.then_some(Moment::Instant(time_ns)).ok_or(NOT_A_TIME);
            }
            (None, digits @ (14 | 17)) => (&whole[..8], digits == 17),
            (Some(TimeFormat::Hhmmss), ..=6) => ("", false),
            (Some(TimeFormat::Hhmmssmmm), ..=9) => ("", true),
            _ => return Err(NOT_A_TIME),
        };
        if has_millis {
            let nanos = (number % 1000) as u32 * 1_000_000 + suffix.nanos / 1000;
            suffix = Suffix { nanos, digits: 0 };
        }
        let clock = format!("{:06}", number / if has_millis { 1000 } else { 1 } % 1_000_000);
        let day = self.day.get(date, || read_date(date, None).map(Some))?;
        Ok(Moment::Local { day, second: read_clock(&clock, false)?, suffix, offset: None })
    }

    /// Reads a time since 1970 with an exponent, as pandas writes it: `1.5393274505e+18`.
    #[cold]
    fn double(&mut self, cell: &str) -> Result<Moment, Problem> {
        let (digits, exponent) = cell.split_once(['e', 'E']).ok_or(NOT_A_TIME)?;
        let value: Decimal = digits.replace(',', ".").parse().map_err(|_| NOT_A_TIME)?;
        let since_1970 = matches!(exponent.parse(), Ok(9 | 12 | 15 | 18));
        self.full_doubles |= since_1970 && value.scale() > 6;
        let nanos = (value * Decimal::from(10_i64.pow(18))).try_into().ok().filter(|_| since_1970);
        if self.full_doubles { nanos.map(Moment::Instant).ok_or(NOT_A_TIME) } else { Err(ROUNDED) }
    }
}

/// Reads a date, and ignores a time after it.
pub(crate) fn read_date(cell: &str, order: Option<DateOrder>) -> Result<Day, Problem> {
    let date = split_clock(cell).map_or(cell, |(date, ..)| date);
    let plain = date.replace(['/', '.', ' ', '年', '月'], "-").replace(['日', ','], "");
    let read = |format| Day::new(Date::strptime(format, &plain).ok()?);
    let certain = if plain.contains('-') {
        ["%Y-%m-%d", "%d-%b-%Y", "%b-%d-%Y"].into_iter().find_map(read)
    } else {
        read("%Y%m%d").filter(|_| plain.len() == 8)
    };
    match (certain, order, read("%m-%d-%Y"), read("%d-%m-%Y")) {
        (Some(day), ..)
        | (_, Some(DateOrder::MonthFirst), Some(day), _)
        | (_, Some(DateOrder::DayFirst), _, Some(day)) => Ok(day),
        (_, Some(_), ..) => Err(NOT_A_DATE),
        // Only countries that put the day first write a date with points.
        (_, _, Some(one), Some(other)) if one != other && !date.contains('.') => Err(TWO_ORDERS),
        (_, _, month_first, day_first) => day_first.or(month_first).ok_or(NOT_A_DATE),
    }
}

/// Splits a cell into its date, its `21:05:09` or `210509`, and what follows.
#[inline]
fn split_clock(cell: &str) -> Option<(&str, &str, &str)> {
    let bytes = cell.as_bytes();
    let colon = bytes.iter().position(|&byte| byte == b':');
    let packed = |&at: &usize| {
        colon.is_none_or(|colon| colon > at)
            && bytes.get(at..at + 6).is_some_and(|clock| clock.iter().all(u8::is_ascii_digit))
            && b" T_-".contains(&bytes[at - 1])
    };
    let (start, end) = if let Some(start) = [9, 11].into_iter().find(packed) {
        (start, start + 6)
    } else {
        let minutes_end = colon? + 1 + split_digits(&cell[colon? + 1..]).0.len();
        let seconds =
            cell[minutes_end..].strip_prefix(':').map_or(0, |rest| 1 + split_digits(rest).0.len());
        (cell[..colon?].trim_end_matches(|c: char| c.is_ascii_digit()).len(), minutes_end + seconds)
    };
    let date = cell[..start].trim_end_matches([' ', 'T', 't', '_', '-', '\u{a0}']);
    Some((date, &cell[start..end], &cell[end..]))
}

/// The second of the day that `21:05:09` or `210509` is.
fn read_clock(clock: &str, has_fraction: bool) -> Result<i64, Problem> {
    let format = match clock.matches(':').count() {
        0 => "%H%M%S",
        1 if Time::strptime("%H:%M", clock).is_ok() && !has_fraction => return Err(NO_SECONDS),
        1 => return Err(NO_HOUR),
        _ => "%H:%M:%S",
    };
    // jiff takes a 60th second for the 59th.
    let time = Time::strptime(format, clock).ok().filter(|_| !clock.ends_with("60"));
    Ok(time.ok_or(NOT_A_TIME)?.duration_since(Time::MIN).as_secs())
}

#[inline]
fn split_digits(text: &str) -> (&str, &str) {
    text.split_at(text.bytes().take_while(u8::is_ascii_digit).count())
}
