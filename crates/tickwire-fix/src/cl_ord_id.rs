//! The id that each request has at the counterpart.

use std::fmt;

/// A ClOrdID, which names the order and the request, so that an answer needs no table. Many venues
/// allow only 20 characters: these are `w` and 19 digits in base 36, which hold 98 bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ClOrdId {
    /// It is below 2^64.
    pub(crate) reference: u128,
    /// The low bits of the request's sequence.
    pub(crate) request: u64,
    /// Whether it is of the cancel with which a replace starts, whose new order needs its own.
    pub(crate) is_first_half: bool,
}

impl ClOrdId {
    const DIGITS: u32 = 19;
    const REQUEST_BITS: u32 = 33;

    pub(crate) fn new(reference: u128, sequence: u64) -> Self {
        Self { reference, request: sequence % (1 << Self::REQUEST_BITS), is_first_half: false }
    }

    /// Of one order's ids, the one that was sent later has the higher rank.
    pub(crate) fn rank(self) -> u64 {
        self.request << 1 | u64::from(!self.is_first_half)
    }

    pub(crate) fn parse(text: &str) -> Option<Self> {
        let digits = text.strip_prefix('w').filter(|it| it.len() == Self::DIGITS as usize)?;
        let bits = u128::from_str_radix(digits, 36).ok()?;
        let reference = u64::try_from(bits >> (Self::REQUEST_BITS + 1)).ok()?;
        Some(Self {
            is_first_half: bits & 1 == 1,
            ..Self::new(reference.into(), (bits >> 1) as u64)
        })
    }
}

impl fmt::Display for ClOrdId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let both = self.reference << Self::REQUEST_BITS | u128::from(self.request);
        let bits = both << 1 | u128::from(self.is_first_half);
        let digit = |place| char::from_digit((bits / 36_u128.pow(place) % 36) as u32, 36);
        write!(f, "w{}", String::from_iter((0..Self::DIGITS).rev().filter_map(digit)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_id_has_20_characters_and_reads_back() {
        for (number, is_first_half) in [(0, false), (1 << 62, true), (u64::MAX, true)] {
            let id = ClOrdId { is_first_half, ..ClOrdId::new(number.into(), number) };
            assert_eq!((id.to_string().len(), ClOrdId::parse(&id.to_string())), (20, Some(id)));
        }
        for foreign in ["", "w1", "by hand", "wzzzzzzzzzzzzzzzzzzz"] {
            assert_eq!(ClOrdId::parse(foreign), None);
        }
    }
}
