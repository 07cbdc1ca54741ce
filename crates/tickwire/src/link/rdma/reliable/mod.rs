//! The reliable link: RC Send/Recv with credits, set up over TCP.

mod connection;
mod offer;
mod setup;
mod unread;
mod watch;

pub(crate) use connection::RdmaConnection;
pub(crate) use setup::{dial, listen};
