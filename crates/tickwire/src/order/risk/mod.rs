//! Risk limits, the rules that apply them to one order, and the handle that changes them live.

mod control;
mod encoding;
#[cfg(feature = "toml")]
mod file;
mod limits;
mod loosened;
mod mode;
pub(crate) mod names;
mod rate;
pub(crate) mod rules;

pub use control::RiskControl;
pub(crate) use control::Update;
pub(crate) use encoding::{decode_limits, encode_limits};
pub(crate) use limits::AccountLimits;
pub use limits::{Bounds, Limits};
pub use loosened::Loosened;
pub use mode::AccountMode;
pub(crate) use rate::Rate;
pub use rules::Proposal;
pub(crate) use rules::{CustomRule, Exposure, Rejection};
