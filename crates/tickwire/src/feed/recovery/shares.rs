//! How much of the recovery service each subscriber has used.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::link::Peer;

/// How many closed connections are remembered.
const MAX_CLOSED: usize = 256;

/// What one subscriber's connection has asked of the recovery service.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RepairShare {
    /// The subscriber's process or address.
    pub peer: Peer,
    /// Whether the connection is still open.
    pub is_connected: bool,
    /// Requests for repair.
    pub requests: u64,
    /// Messages sent again.
    pub repaired: u64,
    /// Messages that it asked for after they had left the history.
    pub gone: u64,
    /// Snapshots sent.
    pub snapshots: u64,
    /// Bytes of repairs and snapshots sent.
    pub bytes: u64,
}

impl RepairShare {
    pub(super) fn new(peer: Peer) -> Self {
        Self { peer, is_connected: true, requests: 0, repaired: 0, gone: 0, snapshots: 0, bytes: 0 }
    }
}

/// Tells any thread each subscriber's share of repair. It comes from
/// [`Publisher::repair_shares`](crate::feed::Publisher::repair_shares).
#[derive(Clone, Debug, Default)]
pub struct RepairShares(Arc<Mutex<Lists>>);

#[derive(Debug, Default)]
struct Lists {
    open: Vec<RepairShare>,
    closed: VecDeque<RepairShare>,
}

impl RepairShares {
    /// Every open connection, and the last 256 closed ones that were sent anything, with the most
    /// bytes first. This locks and allocates, so call it off the publishing thread.
    pub fn read(&self) -> Vec<RepairShare> {
        let mut shares: Vec<_> = {
            let lists = self.lists();
            lists.open.iter().chain(&lists.closed).copied().collect()
        };
        shares.sort_by_key(|share| std::cmp::Reverse(share.bytes));
        shares
    }

    pub(super) fn set_open(&self, shares: impl Iterator<Item = RepairShare>) {
        let open = &mut self.lists().open;
        open.clear();
        open.extend(shares);
    }

    pub(super) fn close(&self, share: RepairShare) {
        let closed = &mut self.lists().closed;
        closed.extend((share.bytes > 0).then_some(RepairShare { is_connected: false, ..share }));
        closed.drain(..closed.len().saturating_sub(MAX_CLOSED));
    }

    fn lists(&self) -> MutexGuard<'_, Lists> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
