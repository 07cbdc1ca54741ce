//! Exact decimals with nine places: `Price`, and the wider `Amount`.

use std::cmp::Ordering;
use std::fmt;
use std::str::FromStr;

use zerocopy::little_endian::{I64, I128};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use super::MarketError;

const PLACES: u32 = 9;
const ONE: i128 = 10_i128.pow(PLACES);

macro_rules! decimal {
    ($(#[$doc:meta])* $type:ident($wire:ident, $int:ident), $expected:literal) => {
        $(#[$doc])*
        ///
        /// Negative, zero and absent all differ. An absent value is neither above nor below any
        /// other, so `ask < limit` is false when there is no ask. The default is absent.
        #[derive(Clone, Copy, PartialEq, Eq, Hash)]
        #[derive(FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
        #[repr(transparent)]
        pub struct $type($wire);

        impl $type {
            /// No value.
            pub const ABSENT: Self = Self::from_nanos($int::MIN);
            /// A real value of zero.
            pub const ZERO: Self = Self::from_nanos(0);

            /// The value of `nanos` billionths. The lowest integer stands for absent.
            #[inline]
            pub const fn from_nanos(nanos: $int) -> Self {
                Self($wire::new(nanos))
            }

            /// The value of a whole number.
            #[inline]
            pub const fn from_int(units: i32) -> Self {
                Self::from_nanos(units as $int * ONE as $int)
            }

            /// The decimal that a double stands for, to 15 digits: 3667.3999999999996 is 3667.4.
            ///
            /// NaN and a value out of range are absent, as is CTP's mark, the largest double.
            #[inline]
            pub fn from_f64(value: f64) -> Self {
                nanos_of_f64(value)
                    .and_then(|nanos| $int::try_from(nanos).ok())
                    .map_or(Self::ABSENT, Self::from_nanos)
            }

            /// The value in billionths, unless it is absent.
            #[inline]
            pub const fn nanos(self) -> Option<$int> {
                if self.is_absent() { None } else { Some(self.0.get()) }
            }

            /// The value as a double, unless it is absent.
            #[inline]
            pub fn to_f64(self) -> Option<f64> {
                self.nanos().map(|nanos| nanos as f64 / ONE as f64)
            }

            /// Whether there is no value.
            #[inline]
            pub const fn is_absent(self) -> bool {
                self.0.get() == $int::MIN
            }

            /// The sum, unless either is absent or it is out of range.
            #[inline]
            pub fn checked_add(self, other: Self) -> Option<Self> {
                Self::present(self.nanos()?.checked_add(other.nanos()?))
            }

            /// The difference, unless either is absent or it is out of range.
            #[inline]
            pub fn checked_sub(self, other: Self) -> Option<Self> {
                Self::present(self.nanos()?.checked_sub(other.nanos()?))
            }

            /// The product with a whole number, unless this is absent or it is out of range.
            #[inline]
            pub fn checked_mul(self, times: i64) -> Option<Self> {
                Self::present(self.nanos()?.checked_mul(times.into()))
            }

            #[inline]
            fn present(nanos: Option<$int>) -> Option<Self> {
                nanos.map(Self::from_nanos).filter(|value| !value.is_absent())
            }
        }

        impl Default for $type {
            fn default() -> Self {
                Self::ABSENT
            }
        }

        impl PartialOrd for $type {
            #[inline]
            fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
                (self.is_absent() == other.is_absent()).then(|| self.0.get().cmp(&other.0.get()))
            }
        }

        /// Shows the shortest exact decimal, such as `3667.4`, or `absent`.
        impl fmt::Display for $type {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                show(self.nanos().map(i128::from), f)
            }
        }

        impl fmt::Debug for $type {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, "{}({self})", stringify!($type))
            }
        }

        /// Reads a plain decimal exactly. Text that would need rounding is refused.
        impl FromStr for $type {
            type Err = MarketError;

            fn from_str(text: &str) -> Result<Self, MarketError> {
                let refuse = |problem| MarketError::text(text, $expected, problem);
                let nanos = parse(text).map_err(refuse)?;
                Self::present($int::try_from(nanos).ok()).ok_or_else(|| refuse(TOO_LARGE))
            }
        }
    };
}

decimal! {
    /// A price with nine decimal places, up to 9.2 billion either side of zero. 1/256 is exact.
    Price(I64, i64), "a price"
}

decimal! {
    /// A sum of money with nine decimal places, wide enough for any turnover or notional.
    Amount(I128, i128), "an amount"
}

impl From<Price> for Amount {
    #[inline]
    fn from(price: Price) -> Self {
        price.nanos().map_or(Self::ABSENT, |nanos| Self::from_nanos(nanos.into()))
    }
}

const TOO_LARGE: &str = "it is out of range";

fn parse(text: &str) -> Result<i128, &'static str> {
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let digits = |part: &str| part.bytes().all(|byte| byte.is_ascii_digit());
    if whole.len() + fraction.len() == 0 || !digits(whole) || !digits(fraction) {
        return Err("write a plain decimal, such as -3667.4");
    }
    let fraction = fraction.trim_end_matches('0');
    if fraction.len() > PLACES as usize {
        return Err("it has more than 9 decimal places");
    }
    let padded = fraction.bytes().chain(std::iter::repeat(b'0')).take(PLACES as usize);
    let nanos = (whole.bytes().chain(padded))
        .try_fold(0_i128, |sum, digit| sum.checked_mul(10)?.checked_add((digit - b'0').into()))
        .ok_or(TOO_LARGE)?;
    Ok(if text.starts_with('-') { -nanos } else { nanos })
}

#[inline]
fn nanos_of_f64(value: f64) -> Option<i128> {
    if value.abs() < 1e6 {
        return Some(((value * 1e9).round() as i64).into());
    }
    // A double holds 15 digits, so each one before the point costs one after it.
    let dropped = (1..=22).find(|&dropped| value.abs() < 10_f64.powi(6 + dropped))?;
    let kept = (value * 10_f64.powi(PLACES as i32 - dropped)).round() as i64;
    Some(i128::from(kept) * 10_i128.pow(dropped as u32))
}

fn show(nanos: Option<i128>, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    let Some(nanos) = nanos else { return f.pad_integral(true, "", "absent") };
    const POINT: usize = 30;
    let mut text = [b'0'; POINT + 1 + PLACES as usize];
    text[POINT] = b'.';
    let (mut rest, mut start) = (nanos.unsigned_abs(), text.len());
    while rest != 0 {
        start -= if start == POINT + 1 { 2 } else { 1 };
        // Dividing 128 bits is slow, and a price never needs it.
        let tens = u64::try_from(rest).map_or_else(|_| rest / 10, |rest| (rest / 10).into());
        (text[start], rest) = (b'0' + (rest - tens * 10) as u8, tens);
    }
    let text = str::from_utf8(&text[start.min(POINT - 1)..]).map_err(|_| fmt::Error)?;
    f.pad_integral(nanos >= 0, "", text.trim_end_matches('0').trim_end_matches('.'))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn negative_zero_and_absent_differ() {
        let negative: Price = "-0.00390625".parse().unwrap();
        assert_eq!(negative.checked_mul(-256), Some(Price::from_int(1)));
        assert!(negative < Price::ZERO);
        assert_ne!(Price::ZERO, Price::ABSENT);
        assert_eq!(Price::ABSENT.partial_cmp(&negative), None);
        assert_eq!(Price::ABSENT.checked_add(Price::ZERO), None);
        assert_eq!(
            format!("{negative} {} {:>7}", Price::ZERO, Price::ABSENT),
            "-0.00390625 0  absent"
        );
    }

    #[test]
    fn text_that_is_not_exact_is_refused() {
        for bad in ["", "-", ".", "1e3", "1,5", "0.0000000001", "--1", "-9223372036.854775808"] {
            assert!(bad.parse::<Price>().is_err(), "{bad}");
        }
        assert!("38548903100.00".parse::<Price>().is_err());
        assert_eq!("38548903100.00".parse::<Amount>().unwrap().to_string(), "38548903100");
    }

    #[test]
    fn a_double_gives_the_decimal_that_it_stands_for() {
        assert_eq!(Price::from_f64(3667.3999999999996).to_string(), "3667.4");
        assert_eq!(Amount::from_f64(38548903100.1).to_string(), "38548903100.1");
        for absent in [f64::MAX, f64::MIN, f64::NAN, f64::INFINITY, 1e10] {
            assert!(Price::from_f64(absent).is_absent());
        }
        assert!(Amount::from_f64(f64::MAX).is_absent());
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn every_value_reads_back(price in i64::MIN + 1.., amount in i128::MIN + 1..) {
            let (price, amount) = (Price::from_nanos(price), Amount::from_nanos(amount));
            prop_assert_eq!(price.to_string().parse(), Ok(price));
            prop_assert_eq!(amount.to_string().parse(), Ok(amount));
        }
    }
}
