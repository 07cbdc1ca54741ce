//! Who a connection was with, and why it ended. Both are `Copy`, so a fault costs no allocation.

use std::net::SocketAddr;
use std::{fmt, io};

/// Who is at the other end of a connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Peer {
    /// A process on this host, by id.
    Process(u32),
    /// A socket address. On RDMA it is the address that the set-up used.
    Address(SocketAddr),
    /// The link has no names for its peers.
    Unnamed,
}

impl fmt::Display for Peer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Process(id) => write!(f, "process {id}"),
            Self::Address(address) => address.fmt(f),
            Self::Unnamed => f.write_str("the peer"),
        }
    }
}

/// Why a connection ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Disconnect {
    /// The peer closed it, or its process ended.
    #[error("the peer closed it or exited")]
    Closed,
    /// The peer's keepalives stopped.
    #[error("the peer fell silent: it is frozen, dead or cut off")]
    Silent,
    /// The peer stopped reading, and a bounded queue filled.
    #[error("the peer stopped reading")]
    Stalled,
    /// This side closed it.
    #[error("this side closed it")]
    Local,
    /// The peer broke the protocol, in the way given.
    #[error("the peer broke the protocol: {0}")]
    Protocol(&'static str),
    /// The card reported the failure given.
    #[error("the fabric failed: {0}")]
    Fabric(&'static str),
    /// The socket failed.
    #[error("the socket failed: {0}")]
    Socket(io::ErrorKind),
}
