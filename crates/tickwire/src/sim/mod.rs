//! Feeds and orders in virtual time, with faults drawn from a seed.
//!
//! A [`Network`] makes links for the very endpoints that run in production, and a
//! [`FeedScenario`] puts a whole feed and your handler through a storm on one.

mod feed;
mod network;
#[cfg(all(test, feature = "gateway"))]
mod orders;

pub use feed::{FeedScenario, FeedViolation};
pub use network::{Faults, Host, Network, SimConnection, SimConnector, SimReceiver, SimSender};
