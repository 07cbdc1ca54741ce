//! The payload: one number, written into every word and read back from every word.

/// Tells the far side to stop.
pub const STOP: u64 = u64::MAX;
/// What [`read`] gives for a message that is damaged. No message has this number.
pub const DAMAGED: u64 = 0;

/// Writes message `number`, which is `N` bytes.
#[inline(always)]
pub fn write<const N: usize>(bytes: &mut [u8], number: u64) {
    bytes[..N].as_chunks_mut().0.fill(number.to_le_bytes());
}

/// Reads all `N` bytes of a message, and returns its number.
#[inline(always)]
pub fn read<const N: usize>(bytes: &[u8]) -> u64 {
    let Ok(bytes) = <&[u8; N]>::try_from(bytes) else { return DAMAGED };
    let words = bytes.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word));
    let (any, all) = words.fold((0, u64::MAX), |(any, all), word| (any | word, all & word));
    if any == all { any } else { DAMAGED }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_to_any_byte_or_to_the_length_is_seen() {
        let mut bytes = [0; 64];
        write::<64>(&mut bytes, 77);
        assert_eq!((read::<64>(&bytes), read::<64>(&bytes[..56])), (77, DAMAGED));
        for at in 0..64 {
            let mut changed = bytes;
            changed[at] ^= 4;
            assert_eq!(read::<64>(&changed), DAMAGED);
        }
    }
}
