//! One-byte codes that stay open: a value with no name here is kept, not refused.

/// Declares a one-byte code with named constants, `Display` and `FromStr`. Its default is code 0.
macro_rules! codes {
    (
        $(#[$doc:meta])* $type:ident, $expected:literal {
            $($(#[$value_doc:meta])* $value:ident = $code:literal, $name:literal;)+
        }
    ) => {
        $(#[$doc])*
        ///
        /// A code from a newer sender is kept, and is shown as its number.
        #[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
        #[derive(zerocopy::FromBytes, zerocopy::IntoBytes, zerocopy::Immutable)]
        #[derive(zerocopy::KnownLayout, zerocopy::Unaligned)]
        #[repr(transparent)]
        pub struct $type(u8);

        impl $type {
            $($(#[$value_doc])* pub const $value: Self = Self($code);)+

            /// The value with this code on the wire.
            #[inline]
            pub const fn from_code(code: u8) -> Self {
                Self(code)
            }

            /// Its code on the wire.
            #[inline]
            pub const fn code(self) -> u8 {
                self.0
            }

            /// Its name, if this build knows the code.
            #[inline]
            pub const fn name(self) -> Option<&'static str> {
                match self.0 {
                    $($code => Some($name),)+
                    _ => None,
                }
            }
        }

        impl std::fmt::Display for $type {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                match self.name() {
                    Some(name) => f.pad(name),
                    None => std::fmt::Display::fmt(&self.0, f),
                }
            }
        }

        impl std::fmt::Debug for $type {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                write!(f, "{}({self})", stringify!($type))
            }
        }

        /// Reads a name in any letter case, or a code.
        impl std::str::FromStr for $type {
            type Err = $crate::market::MarketError;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                $(if text.eq_ignore_ascii_case($name) {
                    return Ok(Self::$value);
                })+
                text.parse().map(Self).map_err(|_| {
                    let advice = format!("use one of {}", [$($name),+].join(", "));
                    $crate::market::MarketError::text(text, $expected, advice)
                })
            }
        }
    };
}
pub(crate) use codes;

codes! {
    /// Where an instrument trades. Codes from 128 up are free for a team's own venues.
    Exchange, "an exchange" {
        /// The source does not say.
        UNKNOWN = 0, "unknown";
        /// Shanghai Futures Exchange.
        SHFE = 1, "SHFE";
        /// Dalian Commodity Exchange.
        DCE = 2, "DCE";
        /// Zhengzhou Commodity Exchange.
        CZCE = 3, "CZCE";
        /// China Financial Futures Exchange.
        CFFEX = 4, "CFFEX";
        /// Shanghai International Energy Exchange.
        INE = 5, "INE";
        /// Guangzhou Futures Exchange.
        GFEX = 6, "GFEX";
        /// Shanghai Stock Exchange.
        SSE = 7, "SSE";
        /// Shenzhen Stock Exchange.
        SZSE = 8, "SZSE";
        /// Shanghai Gold Exchange.
        SGE = 9, "SGE";
        /// Chicago Mercantile Exchange, or Globex when the source does not say which market.
        CME = 16, "CME";
        /// Chicago Board of Trade.
        CBOT = 17, "CBOT";
        /// New York Mercantile Exchange.
        NYMEX = 18, "NYMEX";
        /// Commodity Exchange.
        COMEX = 19, "COMEX";
        /// Intercontinental Exchange.
        ICE = 32, "ICE";
        /// Eurex.
        EUREX = 33, "EUREX";
        /// Singapore Exchange.
        SGX = 34, "SGX";
        /// Hong Kong Futures Exchange.
        HKFE = 35, "HKFE";
        /// London Metal Exchange.
        LME = 36, "LME";
    }
}

codes! {
    /// The phase of trading that an instrument is in.
    TradingStatus, "a trading status" {
        /// The source does not say.
        UNKNOWN = 0, "unknown";
        /// Before the session.
        PRE_OPEN = 1, "pre_open";
        /// An auction takes orders.
        AUCTION = 2, "auction";
        /// An auction is being matched, and orders cannot be cancelled.
        AUCTION_MATCH = 3, "auction_match";
        /// Continuous trading.
        OPEN = 4, "open";
        /// A scheduled break.
        BREAK = 5, "break";
        /// The exchange has stopped trading.
        HALTED = 6, "halted";
        /// After the session.
        CLOSED = 7, "closed";
    }
}

codes! {
    /// What a tick reports.
    TickKind, "a tick kind" {
        /// The book, so an empty level means that nobody quotes there.
        BOOK = 0, "book";
        /// A trade alone. The levels are empty and say nothing about the book.
        TRADE = 1, "trade";
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_code_reads_back_from_its_text() {
        for code in 0..=u8::MAX {
            let exchange = Exchange::from_code(code);
            assert_eq!(exchange.to_string().parse(), Ok(exchange));
        }
        assert_eq!("shfe".parse(), Ok(Exchange::SHFE));
        assert!("NYSE".parse::<Exchange>().unwrap_err().to_string().contains("SHFE, DCE"));
    }
}
