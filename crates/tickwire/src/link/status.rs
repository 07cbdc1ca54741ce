//! What links report about themselves. All of it is `Copy`, so a fault costs no allocation.

use std::net::SocketAddr;
use std::{fmt, io};

/// A change in a lossy link's state. The link recovers by itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum LinkEvent {
    /// The link carries nothing for now, for the reason given.
    Down(&'static str),
    /// The link carries packets again.
    Up,
    /// The kernel gave a smaller receive buffer than was asked for: raise `net.core.rmem_max`.
    #[non_exhaustive]
    BufferCapped {
        /// Bytes asked for.
        asked: usize,
        /// Bytes granted.
        granted: usize,
    },
}

impl fmt::Display for LinkEvent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Down(cause) => write!(f, "the link is down: {cause}"),
            Self::Up => f.write_str("the link is up"),
            Self::BufferCapped { asked, granted } => write!(
                f,
                "the kernel capped the receive buffer at {granted} of {asked} bytes: \
                 raise net.core.rmem_max"
            ),
        }
    }
}

/// Losses that a receiver caused itself. Any other loss happened on the way.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Losses {
    /// Times that the receive ring ran dry (RDMA), or packets that a full socket dropped (UDP).
    pub ring_dry: u64,
    /// Times that the writer lapped this reader (shared memory).
    pub lapped: u64,
    /// Whether the link loses nothing but what is counted here, as on shared memory.
    pub is_exact: bool,
}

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
