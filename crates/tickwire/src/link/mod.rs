//! The transports under feeds and orders, and the traits that a new one implements.

mod background;
mod handshake;
mod rdma;
mod status;
mod traits;
mod url;

pub use rdma::RdmaError;
pub use status::{Disconnect, LinkEvent, Losses, Peer};
pub use traits::{Connection, Connector, Receiver, Sender};
