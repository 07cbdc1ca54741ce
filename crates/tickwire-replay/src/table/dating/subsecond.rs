//! Decides whether the `.5` of a time is half a second or 5 milliseconds.
//!
//! A recorder that prints `UpdateMillisec` after a point, with no zeros before it, writes 87 ms as
//! `.87` and 500 ms as `.500`. One that prints a fraction writes them as `.087` and `.5`.

use super::{Context, NEARBY_ROWS, Row, Stamp};
use crate::Subsecond;

#[derive(Debug, Default)]
pub(super) struct Subseconds {
    /// What was given, proven or assumed.
    reading: Option<Subsecond>,
    /// Three digits were seen.
    three_digits: bool,
    /// Three digits ended in a zero, which a fraction of varying length would drop.
    trailing_zero: bool,
    /// A short suffix other than `.5` was seen.
    odd_short: bool,
}

impl Subseconds {
    pub(super) fn new(reading: Option<Subsecond>) -> Self {
        Self { reading, ..Self::default() }
    }

    #[inline]
    pub(super) fn nanos(&mut self, row: &Row, stamp: Stamp, context: &mut Context) -> u32 {
        let suffix = stamp.suffix;
        if self.reading.is_none() && (1..9).contains(&suffix.digits) {
            self.reading = self.observe(row);
            if self.reading.is_none() && suffix.nanos != suffix.counted_nanos() {
                self.reading = Some(self.decide(row, context));
            }
        }
        if self.reading == Some(Subsecond::Millis) { suffix.counted_nanos() } else { suffix.nanos }
    }

    /// Takes in one row, and gives the reading if the row proves it.
    fn observe(&mut self, row: &Row) -> Option<Subsecond> {
        let stamp = row.stamp()?;
        let (nanos, digits) = (stamp.suffix.nanos, stamp.suffix.digits);
        let leading_zero = digits > 1 && nanos < 100_000_000;
        if digits < 9 && (digits > 3 || leading_zero) {
            return Some(Subsecond::Fraction);
        }
        self.three_digits |= digits == 3;
        self.trailing_zero |= digits == 3 && nanos % 10_000_000 == 0;
        self.odd_short |= digits == 2 || (digits == 1 && nanos % 500_000_000 != 0);
        // Within one second, only the right reading keeps an instrument's rows in order.
        let before = row.before.filter(|before| before.second == stamp.second)?.suffix;
        match (before.nanos > nanos, before.counted_nanos() > stamp.suffix.counted_nanos()) {
            (true, false) => Some(Subsecond::Millis),
            (false, true) => Some(Subsecond::Fraction),
            _ => None,
        }
    }

    #[cold]
    fn decide(&mut self, row: &Row, context: &mut Context) -> Subsecond {
        if let Some(proven) = context.rows.find(NEARBY_ROWS, |row| self.observe(row)) {
            return proven;
        }
        let counted = self.trailing_zero && self.odd_short;
        if self.three_digits {
            let (taken, flag) = if counted { ("5 ms", "fraction") } else { ("500 ms", "millis") };
            let note = format_args!(
                "from line {}, times have one to three digits after the seconds: assumed that .5 is \
                 {taken}; --subsecond {flag} reads it the other way",
                row.line
            );
            context.origin.note_once("subsecond", note);
        }
        if counted { Subsecond::Millis } else { Subsecond::Fraction }
    }
}
