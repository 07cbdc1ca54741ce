//! Reads prices, amounts and counts as exact decimals, however a program printed them.

use rust_decimal::{Decimal, RoundingStrategy};
use tickwire::market::{Amount, Price};

use crate::time::Problem;

const POWERS: [i64; 10] =
    [1, 10, 100, 1_000, 10_000, 100_000, 1_000_000, 10_000_000, 100_000_000, 1_000_000_000];
/// A double holds this many digits. Any that are printed after them are noise.
const DOUBLE_DIGITS: u32 = 15;

const NOT_A_NUMBER: Problem = Problem::Bad("is not a number");
const TOO_LARGE: Problem = Problem::Bad("is too large");
const TWO_READINGS: Problem = Problem::Fatal(
    "could have a decimal comma or a thousands comma: say which mark is decimal with --decimal",
);
const IN_32NDS: Problem = Problem::Fatal(
    "looks like a price in 32nds or 8ths, whose last digit differs by product: export the prices as decimals",
);

const SPACED: Problem = Problem::Fatal(
    "could be in 32nds: export such prices as decimals, or use --decimal if the space marks thousands",
);

/// The mark between a number's whole part and its fraction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum DecimalMark {
    /// `1,234.5`
    Point,
    /// `1.234,5`
    Comma,
}

/// How one file writes numbers.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Numbers {
    pub(super) mark: Option<DecimalMark>,
    /// Prices are whole numbers of billionths.
    pub(super) fixed_point: bool,
    /// The file was not written from doubles, so no digit is noise.
    pub(super) exact: bool,
    /// Some price has digits that no float32 prints, so the table is not of float32s.
    pub(super) finer_than_float32: bool,
    /// A space in a price is known to mark thousands, and not 32nds.
    pub(super) spaced_thousands: bool,
    /// A value has lost digits that were not noise.
    pub(super) rounded: bool,
}

impl Numbers {
    #[inline(always)]
    pub(super) fn price(&mut self, cell: &str) -> Result<Price, Problem> {
        // These fill most cells of a book with one level.
        if cell.is_empty() || cell == "N/A" || cell.ends_with("e+308") {
            return Ok(Price::ABSENT);
        }
        if let Some((digits, places)) = self.plain(cell).filter(|_| !self.fixed_point)
            && let Some(nanos) = digits.checked_mul(POWERS[9 - places])
            && (places <= 4 || is_noiseless(nanos, places))
        {
            return Ok(Price::from_nanos(nanos));
        }
        self.unusual_price(cell)
    }

    #[inline(never)]
    fn unusual_price(&mut self, cell: &str) -> Result<Price, Problem> {
        if let Some(price) = self.exact.then(|| cell.parse().ok()).flatten() {
            return Ok(price);
        }
        self.check_not_32nds(cell.trim_start_matches('-'))?;
        let Some(mut value) = self.decimal(cell)? else { return Ok(Price::ABSENT) };
        if self.fixed_point {
            value /= Decimal::from(POWERS[9]);
        } else if let Some(meant) = self.behind_float32(value) {
            value = meant;
        } else if value.scale() > 9 || ends_in_noise(value) {
            value = without_noise(value);
        }
        let nanos = i64::try_from(self.nanos(value)).ok().filter(|&nanos| nanos != i64::MIN);
        nanos.map(Price::from_nanos).ok_or(TOO_LARGE)
    }

    fn check_not_32nds(&mut self, cell: &str) -> Result<(), Problem> {
        let number = |text: &str| text.trim_end_matches('+').parse::<u32>().ok();
        if let Some((whole, rest)) = cell.split_once(' ') {
            self.spaced_thousands |= is_grouped(cell.split([',', '.']).next().unwrap_or(cell))
                && number(rest).is_none_or(|rest| rest >= 320);
            return number(whole)
                .filter(|_| !self.spaced_thousands)
                .map_or(Ok(()), |_| Err(SPACED));
        }
        let (whole, rest) = cell.split_once(['\'', '’', '-', '^']).unwrap_or_default();
        // A Swiss thousands mark is followed by three digits and a decimal mark.
        let parts = rest.split(['.', '\'']).next().filter(|it| it.len() != 3 || *it == rest);
        number(whole).and(parts.and_then(number)).map_or(Ok(()), |_| Err(IN_32NDS))
    }

    /// The price that a float32 was made from, if `value` is that float in full or as `%f` rounds it.
    fn behind_float32(&mut self, value: Decimal) -> Option<Decimal> {
        let places = without_noise(value).normalize().scale();
        let double = f64::try_from(value).ok().filter(|_| places > 3)?;
        let (single, printed) = (double as f32, value.scale());
        let error = (f64::from(single) - double).abs();
        let in_full = places > 4 && error <= double.abs() * 1e-14;
        self.finer_than_float32 |= printed <= 9 && error > 0.501 / 10_f64.powi(printed as i32);
        let in_512ths = (single * 512.0).fract() == 0.0;
        let shortest: Decimal = single.to_string().parse().ok()?;
        let is_short = digits(shortest) <= 7 && (!in_512ths || single.abs() >= 1024.0);
        let rounded =
            (shortest.scale().max(3) + 2..=9).contains(&printed) && !self.finer_than_float32;
        ((in_full && !in_512ths) || ((in_full || rounded) && is_short)).then_some(shortest)
    }

    #[inline]
    pub(super) fn amount(&mut self, cell: &str) -> Result<Amount, Problem> {
        if let Some((digits, places)) = self.plain(cell) {
            return Ok(Amount::from_nanos(i128::from(digits) * i128::from(POWERS[9 - places])));
        }
        if let Some(amount) = self.exact.then(|| cell.parse().ok()).flatten() {
            return Ok(amount);
        }
        let value = self.decimal(cell)?;
        Ok(value
            .map_or(Amount::ABSENT, |value| Amount::from_nanos(self.nanos(without_noise(value)))))
    }

    /// A count, which is 0 if it is absent.
    #[inline(always)]
    pub(super) fn count<T: TryFrom<u64>>(&mut self, cell: &str) -> Result<T, Problem> {
        let count = cell.parse().or_else(|_| self.unusual_count(cell))?;
        T::try_from(count).map_err(|_| TOO_LARGE)
    }

    #[inline(never)]
    fn unusual_count(&mut self, cell: &str) -> Result<u64, Problem> {
        if let Some((digits @ 0.., places)) = self.plain(cell)
            && digits % POWERS[places] == 0
        {
            return Ok((digits / POWERS[places]) as u64);
        }
        let nanos = self.amount(cell)?.nanos().unwrap_or(0);
        if nanos < 0 || nanos % 1_000_000_000 != 0 {
            return Err(Problem::Bad("is not a whole number of 0 or more"));
        }
        u64::try_from(nanos / 1_000_000_000).map_err(|_| TOO_LARGE)
    }

    /// The digits and decimal places, at most 9, of a plain decimal too short for a double's noise.
    #[inline(always)]
    fn plain(&self, cell: &str) -> Option<(i64, usize)> {
        let (mut digits, mut places, mut sign) = (0, 0, 1);
        if !(1..=DOUBLE_DIGITS as usize + 1).contains(&cell.len()) {
            return None;
        }
        for (after, byte) in (0..cell.len()).rev().zip(cell.bytes()) {
            match byte {
                b'0'..=b'9' => digits = digits * 10 + i64::from(byte - b'0'),
                _ if after == 0 || places > 0 => return None,
                b'-' if after + 1 == cell.len() => sign = -1,
                b'.' if after <= 9 && self.mark != Some(DecimalMark::Comma) => places = after,
                _ => return None,
            }
        }
        Some((sign * digits, places))
    }

    /// Any decimal, or none for a mark of absence.
    fn decimal(&self, cell: &str) -> Result<Option<Decimal>, Problem> {
        let unsigned = cell.strip_prefix(['-', '+', '\u{2212}']).unwrap_or(cell);
        if is_absent(unsigned) || unsigned == "9223372036854775807" {
            return Ok(None);
        }
        let mark = match self.mark.or_else(|| proven_mark(unsigned, false)) {
            Some(DecimalMark::Comma) => ',',
            None if unsigned.contains(',') => return Err(TWO_READINGS),
            _ => '.',
        };
        let (whole, rest) =
            unsigned.split_at(unsigned.find([mark, 'e', 'E']).unwrap_or(unsigned.len()));
        let whole = if is_grouped(whole) {
            whole.replace(|c: char| !c.is_ascii_digit(), "")
        } else {
            whole.into()
        };
        if !whole.bytes().all(|byte| byte.is_ascii_digit()) {
            return Err(NOT_A_NUMBER);
        }
        let text = whole + &rest.replacen(mark, ".", 1);
        let value = match text.parse::<f64>().map_err(|_| NOT_A_NUMBER)? {
            // This is the largest float or double, however it was rounded.
            1e38.. => return Ok(None),
            ..1e-12 => Ok(Decimal::ZERO),
            _ if text.contains(['e', 'E']) => Decimal::from_scientific_lossy(&text),
            _ => text.parse(),
        };
        let negative = cell.starts_with(['-', '\u{2212}']);
        value.map(|value| Some(if negative { -value } else { value })).map_err(|_| TOO_LARGE)
    }

    fn nanos(&mut self, value: Decimal) -> i128 {
        let kept = value.round_dp_with_strategy(9, RoundingStrategy::MidpointAwayFromZero);
        self.rounded |= kept != value && !kept.is_zero();
        kept.mantissa() * i128::from(POWERS[9 - kept.scale().min(9) as usize])
    }
}

/// Whether a price needs no search for a float32: it is short, too small for `%f` to show any noise,
/// or a Treasury's. Those trade in 256ths and finer, which are exact in a float32.
#[inline]
fn is_noiseless(nanos: i64, places: usize) -> bool {
    let (whole, in_512ths) = ((nanos / POWERS[9]).abs(), nanos % (POWERS[9] / 512) == 0);
    nanos % 1_000_000 == 0 || (whole < 8 && places <= 6) || (whole < 1024 && in_512ths)
}

fn digits(value: Decimal) -> u32 {
    value.mantissa().unsigned_abs().checked_ilog10().map_or(0, |log| log + 1)
}

/// Whether it is a double in full, with a run of zeros or nines before its last digits.
fn ends_in_noise(value: Decimal) -> bool {
    digits(value) > DOUBLE_DIGITS + 1
        && digits(without_noise(value).normalize()) < DOUBLE_DIGITS - 1
}

fn without_noise(value: Decimal) -> Decimal {
    value.round_dp(value.scale().saturating_sub(digits(value).saturating_sub(DOUBLE_DIGITS)))
}

/// Whether a cell, without its sign, is one of the ways in which programs write "no value".
#[inline]
pub(super) fn is_absent(cell: &str) -> bool {
    const MARKS: &str =
        " - -- n/a #n/a na <na> nan nat null none nil \\n inf infinity nan(ind) dbl_max";
    !cell.as_bytes().first().is_some_and(u8::is_ascii_digit)
        && MARKS.split(' ').any(|mark| cell.eq_ignore_ascii_case(mark))
}

/// Whether `whole` is digits in groups of three, with one kind of mark between them.
fn is_grouped(whole: &str) -> bool {
    let Some(mark) = whole.chars().find(|c| ",.' \u{a0}\u{202f}".contains(*c)) else {
        return false;
    };
    let fits = |(at, group): (usize, &str)| {
        let len_fits = if at == 0 { (1..=3).contains(&group.len()) } else { group.len() == 3 };
        len_fits && group.bytes().all(|byte| byte.is_ascii_digit())
    };
    !whole.starts_with('0') && whole.split(mark).enumerate().all(fits)
}

/// The decimal mark that a cell proves, if any. `1,234` proves none, unless it is a `count`.
pub(super) fn proven_mark(cell: &str, count: bool) -> Option<DecimalMark> {
    let cell = cell.strip_prefix('-').unwrap_or(cell);
    let (first, last) = (cell.find([',', '.'])?, cell.rfind([',', '.'])?);
    let groups_thousands = is_grouped(cell);
    if groups_thousands && first == last && (!count || cell.ends_with("000")) {
        return None;
    }
    let is_point = cell[last..].starts_with(',') == groups_thousands;
    Some(if is_point { DecimalMark::Point } else { DecimalMark::Comma })
}
