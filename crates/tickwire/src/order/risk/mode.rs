//! What an operator lets one account do.

use crate::order::stored::stored;

/// Which orders and replaces an account may send. No mode stops a cancel.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum AccountMode {
    /// Any that its limits allow.
    #[default]
    Trading = 0,
    /// Only those that close lots which are held and not being closed already.
    ReduceOnly = 1,
    /// None.
    Halted = 2,
}

impl AccountMode {
    /// Its name in lower case, such as `reduce_only`.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Trading => "trading",
            Self::ReduceOnly => "reduce_only",
            Self::Halted => "halted",
        }
    }
}

stored! { enum AccountMode { Trading = 0, ReduceOnly = 1, Halted = 2 } }
