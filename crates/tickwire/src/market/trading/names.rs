//! Short names of a fixed size: accounts, and the ids that an exchange gives.

use std::fmt;
use std::str::FromStr;

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use crate::market::MarketError;

macro_rules! name {
    ($(#[$doc:meta])* $type:ident, $len:literal, $expected:literal) => {
        $(#[$doc])*
        ///
        /// It is printable ASCII, and spaces count. The default is empty, and means none.
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
        #[repr(transparent)]
        pub struct $type([u8; $len]);

        impl $type {
            /// The longest, in bytes.
            pub const MAX_LEN: usize = $len;

            /// The one with this text.
            ///
            /// # Errors
            /// If the text is empty, is above [`Self::MAX_LEN`] bytes or is not printable ASCII.
            #[inline]
            pub fn new(text: &str) -> Result<Self, MarketError> {
                pad(text, $expected).map(Self)
            }

            /// The text. If a sender put in other bytes than printable ASCII, it ends before them.
            #[inline]
            pub fn as_str(&self) -> &str {
                printable_start(&self.0)
            }

            /// Whether there is none.
            #[inline]
            pub const fn is_empty(&self) -> bool {
                self.0[0] == 0
            }
        }

        impl Default for $type {
            #[inline]
            fn default() -> Self {
                Self([0; $len])
            }
        }

        impl fmt::Display for $type {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(self.as_str())
            }
        }

        impl fmt::Debug for $type {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, "{}({self})", stringify!($type))
            }
        }

        impl FromStr for $type {
            type Err = MarketError;

            fn from_str(text: &str) -> Result<Self, MarketError> {
                Self::new(text)
            }
        }
    };
}

name! {
    /// The account that an order trades for, such as CTP's `InvestorID`.
    Account, 16, "an account"
}

name! {
    /// The exchange's id for an order, such as CTP's `OrderSysID`.
    ExchangeOrderId, 24, "an exchange's order id"
}

name! {
    /// The exchange's id for a fill, such as CTP's `TradeID` or FIX's `ExecID`.
    TradeId, 40, "a trade id"
}

/// The number in decimal.
impl From<u64> for ExchangeOrderId {
    #[inline]
    fn from(number: u64) -> Self {
        Self(decimal(number))
    }
}

/// The number in decimal.
impl From<u64> for TradeId {
    #[inline]
    fn from(number: u64) -> Self {
        Self(decimal(number))
    }
}

#[inline]
fn decimal<const N: usize>(mut number: u64) -> [u8; N] {
    let mut text = [0; N];
    let digits = number.checked_ilog10().unwrap_or(0) as usize + 1;
    for digit in text[..digits].iter_mut().rev() {
        *digit = b'0' + (number % 10) as u8;
        number /= 10;
    }
    text
}

fn pad<const N: usize>(text: &str, expected: &'static str) -> Result<[u8; N], MarketError> {
    if text.is_empty() || text.len() > N || printable_start(text.as_bytes()) != text {
        let problem = format!("it must be 1 to {N} characters of printable ASCII");
        return Err(MarketError::text(text, expected, problem));
    }
    let mut bytes = [0; N];
    bytes[..text.len()].copy_from_slice(text.as_bytes());
    Ok(bytes)
}

fn printable_start(bytes: &[u8]) -> &str {
    let len = bytes.iter().take_while(|byte| matches!(byte, b' '..=b'~')).count();
    str::from_utf8(&bytes[..len]).unwrap_or_default()
}
