//! Reads prices, amounts and counts as exact decimals, however a program printed them.

use tickwire::market::{Amount, Price};

use super::word::Word;
use crate::DecimalMark;

const POWERS: [i64; 10] =
    [1, 10, 100, 1_000, 10_000, 100_000, 1_000_000, 10_000_000, 100_000_000, 1_000_000_000];
/// A double holds this many digits. Any that are printed after them are noise.
const DOUBLE_DIGITS: u32 = 15;

const NOT_A_NUMBER: &str = "is not a number";
const TOO_LARGE: &str = "is too large";
const TWO_READINGS: &str =
    "could have a decimal comma or a thousands comma: say which mark is decimal with --decimal";

/// Why a cell is not a number. The text follows the cell's value in a message.
pub(super) type Problem = &'static str;

/// How one file writes numbers.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Numbers {
    pub(super) mark: Option<DecimalMark>,
    /// Prices are whole numbers of billionths.
    pub(super) fixed_point: bool,
    /// The file was not written from doubles, so no digit is noise.
    pub(super) exact: bool,
    /// A value has lost digits that were not noise.
    pub(super) rounded: bool,
}

impl Numbers {
    /// The price in a short, plain cell. Any other needs [`Self::price`].
    #[inline(always)]
    pub(super) fn short_price(&self, word: Word) -> Option<Price> {
        if word == Word::NOT_AVAILABLE {
            return Some(Price::ABSENT);
        }
        let (digits, places) = word.decimal(self.mark()).filter(|_| !self.fixed_point)?;
        Some(Price::from_nanos(i64::from(digits) * POWERS[9 - places]))
    }

    /// The count in a short, plain cell. Any other needs [`Self::count`].
    #[inline(always)]
    pub(super) fn short_count(&self, word: Word) -> Option<u32> {
        match word.decimal(self.mark())? {
            (digits, 0) => Some(digits),
            (digits, 1) if digits % 10 == 0 => Some(digits / 10),
            _ => None,
        }
    }

    #[inline(always)]
    fn mark(&self) -> u8 {
        if self.mark == Some(DecimalMark::Comma) { b',' } else { b'.' }
    }

    pub(super) fn price(&mut self, cell: &[u8]) -> Result<Price, Problem> {
        if is_usual_absent(cell) {
            return Ok(Price::ABSENT);
        }
        if let Some((digits, places)) = self.plain(cell)
            && let Some(nanos) =
                digits.checked_mul(if self.fixed_point { 1 } else { POWERS[9 - places] })
            && !(self.fixed_point && places > 0)
        {
            return Ok(Price::from_nanos(nanos));
        }
        self.unusual_price(cell)
    }

    #[inline(never)]
    fn unusual_price(&mut self, cell: &[u8]) -> Result<Price, Problem> {
        let Some(mut value) = self.decimal(cell)? else { return Ok(Price::ABSENT) };
        value.exponent -= if self.fixed_point { 9 } else { 0 };
        if value.exponent < -9
            || (value.len() > DOUBLE_DIGITS + 1 && !self.exact && !self.fixed_point)
        {
            value = value.without_noise();
        }
        let nanos = i64::try_from(self.nanos(value)?).ok().filter(|&nanos| nanos != i64::MIN);
        nanos.map(Price::from_nanos).ok_or("is too large for a price")
    }

    #[inline]
    pub(super) fn amount(&mut self, cell: &[u8]) -> Result<Amount, Problem> {
        if let Some((digits, places)) = self.plain(cell) {
            return Ok(Amount::from_nanos(i128::from(digits) * i128::from(POWERS[9 - places])));
        }
        let Some(value) = self.decimal(cell)? else { return Ok(Amount::ABSENT) };
        let noisy = !self.exact && value.exponent < 0;
        self.nanos(if noisy { value.without_noise() } else { value }).map(Amount::from_nanos)
    }

    /// A count, which is 0 if it is absent.
    pub(super) fn count<T: TryFrom<u64>>(&mut self, cell: &[u8]) -> Result<T, Problem> {
        let count = match self.plain(cell) {
            Some((digits @ 0.., 0)) => digits as u64,
            Some((digits @ 0.., places)) if digits % POWERS[places] == 0 => {
                (digits / POWERS[places]) as u64
            }
            _ => self.unusual_count(cell)?,
        };
        T::try_from(count).map_err(|_| TOO_LARGE)
    }

    #[inline(never)]
    fn unusual_count(&mut self, cell: &[u8]) -> Result<u64, Problem> {
        let nanos = self.amount(cell)?.nanos().unwrap_or(0);
        if nanos < 0 || nanos % 1_000_000_000 != 0 {
            return Err("is not a whole number of 0 or more");
        }
        u64::try_from(nanos / 1_000_000_000).map_err(|_| TOO_LARGE)
    }

    /// The digits and decimal places of a short, plain decimal.
    #[inline]
    fn plain(&self, cell: &[u8]) -> Option<(i64, usize)> {
        let unsigned = cell.strip_prefix(b"-").unwrap_or(cell);
        if !(1..=DOUBLE_DIGITS as usize + 1).contains(&unsigned.len())
            || !unsigned[0].is_ascii_digit()
        {
            return None;
        }
        let mark = self.mark();
        let (mut digits, mut fraction) = (0, None);
        for (at, &byte) in unsigned.iter().enumerate() {
            match byte.wrapping_sub(b'0') {
                digit @ ..10 => digits = digits * 10 + i64::from(digit),
                _ if byte == mark && fraction.is_none() => fraction = Some(unsigned.len() - at - 1),
                _ => return None,
            }
        }
        let digits = if unsigned.len() < cell.len() { -digits } else { digits };
        Some((digits, fraction.unwrap_or(0))).filter(|&(_, places)| places <= 9)
    }

    /// Any decimal, or none for a mark of absence.
    fn decimal(&mut self, cell: &[u8]) -> Result<Option<Decimal>, Problem> {
        let (negative, unsigned) = match cell {
            [b'-', rest @ ..] | [0xe2, 0x88, 0x92, rest @ ..] => (true, rest),
            [b'+', rest @ ..] => (false, rest),
            _ => (false, cell),
        };
        if is_absent(unsigned) {
            return Ok(None);
        }
        let (mantissa, exponent) = match unsigned.iter().position(|&byte| byte | 0x20 == b'e') {
            Some(at) => {
                let exponent =
                    str::from_utf8(&unsigned[at + 1..]).ok().and_then(|text| text.parse().ok());
                (&unsigned[..at], exponent.ok_or(NOT_A_NUMBER)?)
            }
            None => (unsigned, 0_i16),
        };
        let mark = match self.mark.or(proven_mark(mantissa, false)) {
            Some(DecimalMark::Comma) => b',',
            None if mantissa.contains(&b',') => return Err(TWO_READINGS),
            _ => b'.',
        };
        let mut parts = mantissa.splitn(2, |&byte| byte == mark);
        let (whole, fraction) =
            (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
        let digits = |part: &[u8]| part.iter().all(u8::is_ascii_digit);
        if whole.len() + fraction.len() == 0
            || !digits(fraction)
            || !(digits(whole) || is_grouped(whole))
        {
            return Err(NOT_A_NUMBER);
        }
        let exponent = i32::from(exponent) - fraction.len() as i32;
        let mut value = Decimal { negative, digits: 0, exponent };
        whole
            .iter()
            .chain(fraction)
            .filter(|byte| byte.is_ascii_digit())
            .for_each(|&digit| value.push(digit));
        Ok((self.exact || !value.is_largest()).then_some(value))
    }

    fn nanos(&mut self, value: Decimal) -> Result<i128, Problem> {
        let size = match value.exponent + 9 {
            _ if value.digits == 0 => 0,
            shift @ 0.. => 10_i128
                .checked_pow(shift as u32)
                .and_then(|scale| value.digits.checked_mul(scale))
                .ok_or(TOO_LARGE)?,
            shift => {
                let (kept, inexact) = round(value.digits, shift.unsigned_abs());
                self.rounded |= inexact && kept != 0;
                kept
            }
        };
        Ok(if value.negative { -size } else { size })
    }
}

/// `digits` times ten to the power of `exponent`.
#[derive(Clone, Copy, Debug)]
struct Decimal {
    negative: bool,
    digits: i128,
    exponent: i32,
}

impl Decimal {
    fn push(&mut self, digit: u8) {
        if self.digits < i128::MAX / 10 {
            self.digits = self.digits * 10 + i128::from(digit - b'0');
        } else {
            self.exponent += 1;
        }
    }

    fn len(self) -> u32 {
        self.digits.checked_ilog10().map_or(0, |log| log + 1)
    }

    fn without_noise(self) -> Self {
        let noise = self.len().saturating_sub(DOUBLE_DIGITS);
        Self { digits: round(self.digits, noise).0, exponent: self.exponent + noise as i32, ..self }
    }

    /// Whether it is the largest float, double or 64-bit integer, however that was rounded.
    fn is_largest(self) -> bool {
        self.digits != 0 && self.len() as i32 + self.exponent >= 39
            || self.digits == i64::MAX.into()
    }
}

/// `digits` without its last `dropped`, rounded half up, and whether that changed the value.
fn round(digits: i128, dropped: u32) -> (i128, bool) {
    let Some(scale) = 10_i128.checked_pow(dropped) else { return (0, true) };
    let rest = digits % scale;
    (digits / scale + i128::from(rest >= scale - rest), rest != 0)
}

/// The marks that fill most cells of a book with one level.
#[inline]
fn is_usual_absent(cell: &[u8]) -> bool {
    matches!(cell, [] | b"N/A" | [b'1', b'.', b'7', b'9', .., b'e' | b'E', b'+', b'3', b'0', b'8'])
}

/// Whether a cell, without its sign, is one of the ways in which programs write "no value".
#[inline]
pub(super) fn is_absent(cell: &[u8]) -> bool {
    const MARKS: [&str; 17] = [
        "", "-", "--", "n/a", "#n/a", "na", "<na>", "nan", "nat", "null", "none", "nil", "\\n",
        "inf", "infinity", "nan(ind)", "dbl_max",
    ];
    !cell.first().is_some_and(u8::is_ascii_digit)
        && MARKS.iter().any(|mark| cell.eq_ignore_ascii_case(mark.as_bytes()))
}

/// Whether `whole` is digits in groups of three, with one kind of mark between them.
fn is_grouped(whole: &[u8]) -> bool {
    let Ok(text) = str::from_utf8(whole) else { return false };
    let Some(mark) = text.chars().find(|c| ",.' \u{a0}\u{202f}".contains(*c)) else { return false };
    let mut groups = text.split(mark);
    let digits = |group: &str| group.bytes().all(|byte| byte.is_ascii_digit());
    groups.next().is_some_and(|first| {
        (1..=3).contains(&first.len()) && digits(first) && !first.starts_with('0')
    }) && groups.all(|group| group.len() == 3 && digits(group))
}

/// The decimal mark that a cell proves, if any. `1,234` proves none, unless it is a `count`.
pub(super) fn proven_mark(cell: &[u8], count: bool) -> Option<DecimalMark> {
    let cell = cell.strip_prefix(b"-").unwrap_or(cell);
    let is_mark = |byte: &u8| matches!(byte, b',' | b'.');
    let (first, last) = (cell.iter().position(is_mark)?, cell.iter().rposition(is_mark)?);
    let groups_thousands = match is_grouped(cell) {
        true if first != last || (count && !cell.ends_with(b"000")) => true,
        true => return None,
        false => false,
    };
    Some(if (cell[last] == b',') == groups_thousands {
        DecimalMark::Point
    } else {
        DecimalMark::Comma
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn price(mark: Option<DecimalMark>, cell: &str) -> Result<String, Problem> {
        Numbers { mark, ..Numbers::default() }.price(cell.as_bytes()).map(|price| price.to_string())
    }

    #[test]
    fn each_spelling_gives_the_exact_decimal() {
        let spellings = "3667.4|3667.3999999999996|3667.4000000000001|+3667.400000000000000|3.6674e+003|\
            36674E-1|3,667.4|3667,4|3.667,4|3\u{a0}667,40|3'667.4";
        for cell in spellings.split('|') {
            assert_eq!(price(None, cell).as_deref(), Ok("3667.4"), "{cell}");
        }
        assert_eq!(price(None, "\u{2212}0.00390625").as_deref(), Ok("-0.00390625"));
        assert_eq!(price(None, "1234567.123456789").as_deref(), Ok("1234567.123456789"));
        let turnover = Numbers::default().amount(b"38548903100.099998").unwrap();
        assert_eq!(turnover.to_string(), "38548903100.1");
    }

    #[test]
    fn the_largest_double_is_absent_however_it_was_rounded() {
        let long = format!("{:.6}", f64::MAX);
        let cells =
            ["1.7976931348623157e+308", "1.79769e308", "1.80E+308", "2e+308", "-1.8e308", &long];
        for cell in
            cells.into_iter().chain(["3.4028235e38", "9223372036854775807", "", "#N/A", "-nan"])
        {
            assert_eq!(price(None, cell).as_deref(), Ok("absent"), "{cell}");
        }
    }

    #[test]
    fn a_doubtful_number_is_refused() {
        assert_eq!(price(None, "3,667"), Err(TWO_READINGS));
        assert_eq!(price(Some(DecimalMark::Point), "3,667").as_deref(), Ok("3667"));
        assert_eq!(price(Some(DecimalMark::Comma), "3,667").as_deref(), Ok("3.667"));
        for cell in ["3667,4", "36 67", "1.2.3", ".", "e5", "1e", "$5", "#VALUE!", "0x10", "1e10"] {
            assert!(price(Some(DecimalMark::Point), cell).is_err(), "{cell}");
        }
        for cell in ["-1", "1.5", "5e9"] {
            assert!(Numbers::default().count::<u32>(cell.as_bytes()).is_err(), "{cell}");
        }
    }
}
