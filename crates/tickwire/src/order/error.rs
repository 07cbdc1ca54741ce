//! Faults of the order layer.

use std::time::Duration;

use crate::link::Peer;

/// A fault of the order layer.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum OrderError {
    /// The server has as many clients as it takes.
    #[error("{peer} has no room for another client: close one, or raise the server's limit")]
    #[non_exhaustive]
    ServerFull {
        /// The server.
        peer: Peer,
    },
    /// No server answered in time.
    #[error("no server answered within {waited:?}: check that it is running and is being polled")]
    #[non_exhaustive]
    NoAnswer {
        /// How long the wait was.
        waited: Duration,
    },
}
