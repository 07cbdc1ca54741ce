//! A session's name.

use std::fmt;

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use crate::Error;
use crate::order::stored::stored;

/// Padded with zeros. It is also the name of a key's file, so it holds nothing that a path treats
/// specially.
#[derive(
    Clone,
    Copy,
    Default,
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
pub(crate) struct Name([u8; 32]);

fn is_allowed(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || b"_-.".contains(byte)
}

impl Name {
    pub(crate) fn new(text: &str) -> Result<Self, Error> {
        let mut name = Self::default();
        let len = text.len().min(name.0.len());
        name.0[..len].copy_from_slice(&text.as_bytes()[..len]);
        if text.is_empty() || name.as_str() != text {
            let problem = format!("{text:?} is not 1 to 32 letters, digits, `_`, `-` or `.`");
            return Err(Error::Option { name: "session", problem });
        }
        Ok(name)
    }

    /// Whether it is one that [`new`](Self::new) could have made.
    pub(crate) fn is_valid(&self) -> bool {
        let len = self.as_str().len();
        len > 0 && self.0[len..].iter().all(|&byte| byte == 0)
    }

    /// The text, up to any byte that a name cannot hold.
    pub(crate) fn as_str(&self) -> &str {
        let len = self.0.iter().take_while(|byte| is_allowed(byte)).count();
        str::from_utf8(&self.0[..len]).unwrap_or_default()
    }
}

impl fmt::Debug for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_str().fmt(f)
    }
}

stored!(raw Name);
