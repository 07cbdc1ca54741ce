//! Messages that were copied out of the receive queue so as to reach the credits behind them.

use std::collections::VecDeque;
use std::io::Read;

/// What is kept of a message besides its bytes.
#[derive(Clone, Copy, Debug)]
pub(super) struct Head {
    pub(super) len: usize,
    /// Its immediate data, without the credits.
    pub(super) kind: u32,
    pub(super) ticks: u64,
}

/// The memory is reserved at the start, and first touched when it is needed.
#[derive(Debug)]
pub(super) struct Unread {
    heads: VecDeque<Head>,
    bytes: VecDeque<u8>,
    limit: usize,
}

impl Unread {
    pub(super) fn new(limit: usize, max_len: usize) -> Self {
        let bytes = VecDeque::with_capacity(limit * max_len);
        Self { heads: VecDeque::with_capacity(limit), bytes, limit }
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.heads.is_empty()
    }

    /// Returns whether there was room.
    pub(super) fn push(&mut self, bytes: &[u8], kind: u32, ticks: u64) -> bool {
        let fits = self.heads.len() < self.limit
            && self.bytes.len() + bytes.len() <= self.bytes.capacity();
        if fits {
            self.heads.push_back(Head { len: bytes.len(), kind, ticks });
            self.bytes.extend(bytes);
        }
        fits
    }

    /// Takes the oldest message. Its bytes go to the front of `buffer`, if they fit.
    pub(super) fn pop(&mut self, buffer: &mut [u8]) -> Option<Head> {
        let head = self.heads.pop_front()?;
        if buffer.get_mut(..head.len).is_none_or(|front| self.bytes.read_exact(front).is_err()) {
            self.bytes.drain(..head.len);
        }
        if self.is_empty() {
            // Starting from the front again keeps to the pages that have been touched.
            self.bytes.clear();
        }
        Some(head)
    }
}
