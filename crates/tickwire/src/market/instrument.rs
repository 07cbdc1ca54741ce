//! An instrument's name, in a fixed size, and the feed key that comes from it.

use std::fmt::{self, Write};
use std::str::FromStr;

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use super::MarketError;

/// The exchange's name for a future, option or spread, such as `ru1901` or `SP m2409&m2501`.
///
/// Letter case matters.
#[derive(
    Clone,
    Copy,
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
pub struct Instrument([u8; Instrument::MAX_LEN]);

impl Instrument {
    /// The longest name, in bytes of UTF-8. A spread of two options fits.
    pub const MAX_LEN: usize = 44;

    /// The instrument with this name.
    ///
    /// # Errors
    ///
    /// If the name is empty, is above [`Self::MAX_LEN`] bytes or has a control character.
    pub fn new(name: &str) -> Result<Self, MarketError> {
        let refuse = |problem: String| Err(MarketError::text(name, "an instrument", problem));
        if name.is_empty() || name.len() > Self::MAX_LEN {
            return refuse(format!("a name has 1 to {} bytes, not {}", Self::MAX_LEN, name.len()));
        }
        if name.contains(char::is_control) {
            return refuse("a name has no control characters".into());
        }
        let mut bytes = [0; Self::MAX_LEN];
        bytes[..name.len()].copy_from_slice(name.as_bytes());
        Ok(Self(bytes))
    }

    /// The name. If a sender put in bytes that are not UTF-8, it ends before them.
    #[inline]
    pub fn as_str(&self) -> &str {
        self.name().utf8_chunks().next().map_or("", |chunk| chunk.valid())
    }

    /// The feed key of this instrument: 64-bit FNV-1a of the name, the same in every version.
    #[inline]
    pub fn key(&self) -> u64 {
        self.0.iter().take_while(|&&byte| byte != 0).fold(0xcbf2_9ce4_8422_2325, |hash, &byte| {
            (hash ^ u64::from(byte)).wrapping_mul(0x0000_0100_0000_01b3)
        })
    }

    #[inline]
    fn name(&self) -> &[u8] {
        &self.0[..self.0.iter().position(|&byte| byte == 0).unwrap_or(Self::MAX_LEN)]
    }
}

/// An empty name, which no real instrument has.
impl Default for Instrument {
    fn default() -> Self {
        Self([0; Self::MAX_LEN])
    }
}

/// Shows the name. Bytes from the wire that a terminal could act on are escaped.
impl fmt::Display for Instrument {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match str::from_utf8(self.name()) {
            Ok(name) if !name.contains(char::is_control) => f.pad(name),
            _ => self.name().escape_ascii().try_for_each(|byte| f.write_char(byte.into())),
        }
    }
}

impl fmt::Debug for Instrument {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Instrument({self})")
    }
}

impl FromStr for Instrument {
    type Err = MarketError;

    fn from_str(name: &str) -> Result<Self, MarketError> {
        Self::new(name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spreads_and_options_fit() {
        for name in ["SP m2409&m2501", "STG lc2407-C-100000&lc2407-P-100000", &"x".repeat(44)] {
            assert_eq!(Instrument::new(name).unwrap().as_str(), name);
        }
        for name in ["", "a\0b", "a\x1b[2J", &"x".repeat(45)] {
            assert!(Instrument::new(name).is_err(), "{name:?}");
        }
    }

    #[test]
    fn the_key_is_fnv_1a() {
        assert_eq!(Instrument::new("foobar").unwrap().key(), 0x8594_4171_f739_67e8);
    }

    #[test]
    fn hostile_bytes_are_shown_escaped() {
        let mut bytes = [0; Instrument::MAX_LEN];
        bytes[..4].copy_from_slice(b"a\x1b\xffb");
        assert_eq!(Instrument(bytes).to_string(), r"a\x1b\xffb");
        assert_eq!(Instrument(bytes).as_str(), "a\x1b");
    }
}
