//! Market data and orders for futures trading, over RDMA, shared memory and kernel sockets.

#![forbid(unsafe_code)]

pub mod clock;
mod error;
pub mod feed;
pub mod latency;
pub mod link;
pub mod market;
pub mod order;
pub mod sim;
pub mod stats;
pub mod thread;

pub use error::{Error, SendError};
