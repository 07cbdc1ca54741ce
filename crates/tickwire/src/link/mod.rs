//! The transports under feeds and orders, and the traits that a new one implements.

mod any;
mod background;
mod handshake;
mod kernel;
mod rdma;
mod shm;
mod status;
#[cfg(test)]
mod stored;
mod traits;
mod url;

pub use any::{AnyConnection, AnyConnector, AnyReceiver, AnySender};
pub use status::{LinkEvent, Losses};
pub use traits::{Connection, Connector, Receiver, Sender};

pub use crate::error::{Disconnect, Peer, PeerFault, RdmaError};
