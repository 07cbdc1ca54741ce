//! Links in virtual time, with faults drawn from a seed.

mod network;

pub use network::{Faults, Host, Network, SimConnection, SimConnector, SimReceiver, SimSender};
