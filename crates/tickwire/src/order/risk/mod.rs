//! Risk limits, the rules that apply them to one order, and the handle that changes them live.

mod control;
mod encoding;
#[cfg(feature = "toml")]
mod file;
mod limits;
pub(crate) mod names;
mod rate;
pub(crate) mod rules;

pub use control::RiskControl;
pub(crate) use control::Update;
pub(crate) use encoding::{decode_limits, encode_limits};
pub use limits::{Bounds, Limits};
pub(crate) use rate::Rate;
pub use rules::Proposal;
pub(crate) use rules::{CustomRule, Exposure, Rejection};
