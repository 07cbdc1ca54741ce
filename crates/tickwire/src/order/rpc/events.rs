//! What a client and a server tell their callers, and what they count.

use crate::link::{Disconnect, Peer};
use crate::order::ClientId;
use crate::stats::counters;

/// What [`Client::poll`](super::Client::poll) delivers.
///
/// Each request ends in exactly one of `Response`, `TimedOut` and `InDoubt`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ClientEvent<'a> {
    /// The server answered a request.
    #[non_exhaustive]
    Response {
        /// The request.
        id: u64,
        /// The answer.
        payload: &'a [u8],
    },
    /// The server sent something that nobody asked for.
    #[non_exhaustive]
    Message {
        /// What it sent.
        payload: &'a [u8],
    },
    /// A request's deadline passed. The server may have acted on it, or may yet.
    #[non_exhaustive]
    TimedOut {
        /// The request.
        id: u64,
    },
    /// The server answered a request that had timed out, or answered one a second time.
    #[non_exhaustive]
    Late {
        /// The request.
        id: u64,
        /// The answer.
        payload: &'a [u8],
    },
    /// The connection ended before this request was answered. The server may have acted on it.
    /// It is never sent again.
    #[non_exhaustive]
    InDoubt {
        /// The request.
        id: u64,
    },
    /// Requests can be sent.
    #[non_exhaustive]
    Connected {
        /// The server.
        peer: Peer,
    },
    /// The connection ended, and the client is making another. An `InDoubt` follows for each
    /// request that was in flight, oldest first.
    #[non_exhaustive]
    Disconnected {
        /// Why.
        cause: Disconnect,
        /// How many requests are in doubt.
        in_doubt: usize,
    },
}

/// What is needed to answer one request, at once or later. It can be sent to another thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Ticket {
    pub(super) client: ClientId,
    pub(super) id: u64,
}

impl Ticket {
    /// The ticket with these parts, for one that was kept outside Rust.
    #[inline]
    pub const fn new(client: ClientId, id: u64) -> Self {
        Self { client, id }
    }

    /// Who asked.
    #[inline]
    pub const fn client(self) -> ClientId {
        self.client
    }

    /// The id that the client has for the request.
    #[inline]
    pub const fn id(self) -> u64 {
        self.id
    }
}

/// What [`Server::poll`](super::Server::poll) delivers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ServerEvent<'a> {
    /// A client asks for something.
    #[non_exhaustive]
    Request {
        /// What to answer with.
        ticket: Ticket,
        /// What it asks.
        payload: &'a [u8],
    },
    /// A client has connected.
    #[non_exhaustive]
    Connected {
        /// Its id.
        client: ClientId,
        /// Where it is.
        peer: Peer,
    },
    /// A client's connection has ended. Its tickets are void.
    #[non_exhaustive]
    Disconnected {
        /// Its id.
        client: ClientId,
        /// Why.
        cause: Disconnect,
    },
}

counters! {
    /// What a [`Client`](super::Client) has done.
    pub struct ClientCounters, ClientCells {
        /// Requests sent.
        requests,
        /// Requests whose deadline passed.
        timed_out,
        /// Requests that were in flight when a connection ended.
        in_doubt,
        /// Unsolicited messages received.
        messages,
        /// Connections made.
        connections,
        /// Frames of an unknown kind that were skipped.
        skipped,
    }
}

counters! {
    /// What a [`Server`](super::Server) has done.
    pub struct ServerCounters, ServerCells {
        /// Requests received.
        requests,
        /// Replies that had to wait for room.
        backlogged,
        /// Clients connected now.
        clients: gauge,
        /// Connections that ended before their handshake did.
        refused,
        /// Frames of an unknown kind that were skipped.
        skipped,
    }
}
