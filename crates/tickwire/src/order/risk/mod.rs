//! The risk gate: limits, the checks that apply them, and the handle that changes them live.

mod control;
#[cfg(feature = "toml")]
mod file;
mod gate;
mod limits;
mod rate;

pub use control::RiskControl;
pub use gate::Proposal;
pub(crate) use gate::{CustomRule, Gate, Rejection, Resolved};
pub use limits::{Bounds, Limits};
