//! Reads a decimal of up to eight bytes with no loop, since cells vary too much in length to predict.

const ONES: u64 = 0x0101_0101_0101_0101;

/// A cell of one to eight bytes, as a little-endian integer with `0` characters before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Word(u64);

impl Word {
    pub(super) const NOT_AVAILABLE: Self = Self(u64::from_le_bytes(*b"00000N/A"));

    /// The first `len` of `bytes`.
    #[inline(always)]
    pub(super) fn new(bytes: [u8; 8], len: usize) -> Option<Self> {
        let zeros = ONES * u64::from(b'0');
        (1..=8)
            .contains(&len)
            .then(|| ((u64::from_le_bytes(bytes) ^ zeros) << (64 - 8 * len)) ^ zeros)
            .map(Self)
    }

    /// The digits and decimal places, if it is only digits with at most one `mark` before the last.
    #[inline(always)]
    pub(super) fn decimal(self, mark: u8) -> Option<(u32, usize)> {
        let mut digits = self.0 ^ (ONES * u64::from(b'0'));
        // The top bit of each byte that is above 9. A carry can only flag one more byte.
        let others = (digits.wrapping_add(ONES * 0x76) | digits) & (ONES * 0x80);
        // The lowest bit of the mark's byte. With no mark it is 0, and nothing moves.
        let (at, marked) = (others >> 7, u64::from(others != 0));
        let only_a_mark =
            (at == at & at.wrapping_neg()) & (self.0 & (at * 0xff) == at * u64::from(mark));
        if !only_a_mark || at >> 56 != 0 {
            return None;
        }
        let (before, after) = (at - marked, !((at << 8) - marked));
        digits = (digits & before) << 8 | digits & after;
        let places = others.leading_zeros() as usize / 8 % 8;
        // Join neighbours into twos, fours and then all eight.
        digits = (digits * 10 + (digits >> 8)) & 0x00ff_00ff_00ff_00ff;
        digits = (digits * 100 + (digits >> 16)) & 0x0000_ffff_0000_ffff;
        Some(((digits * 10_000 + (digits >> 32)) as u32, places))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 20_000, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn it_agrees_with_reading_byte_by_byte(
            bytes in prop::array::uniform8(prop_oneof![12 => b'0'..=b'9', 2 => Just(b'.'), 1 => any::<u8>()]),
            len in 1..=8_usize,
        ) {
            let text = String::from_utf8_lossy(&bytes[..len]);
            let (whole, fraction) = text.split_once('.').unwrap_or((&text, ""));
            let digits = format!("{whole}{fraction}");
            let plain = !text.ends_with('.') && digits.bytes().all(|byte| byte.is_ascii_digit());
            let expected = plain.then(|| (digits.parse().unwrap(), fraction.len()));
            prop_assert_eq!(Word::new(bytes, len).unwrap().decimal(b'.'), expected);
        }
    }
}
