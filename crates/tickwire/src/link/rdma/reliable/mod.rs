//! The reliable link: RC Send/Recv with credits, set up over TCP.

mod connection;
mod lifeline;
mod offer;
mod setup;

pub(crate) use connection::RdmaConnection;
pub(crate) use setup::{dial, listen};
