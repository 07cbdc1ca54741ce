//! Who may connect: names, keys, and the challenge and response that proves a key.

mod exchange;
mod keys;
mod name;

pub(crate) use exchange::{Claim, Door, Grant, Refusal, Signer};
pub use keys::{Access, Key};
pub(crate) use name::Name;
