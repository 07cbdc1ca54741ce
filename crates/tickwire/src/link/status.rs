//! What links report about themselves. All of it is `Copy`, so a fault costs no allocation.

use std::fmt;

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
