//! Messages that were copied out of the receive queue so as to reach the credits behind them.

use std::collections::VecDeque;
use std::io::Read;

use crate::memory::reserved;

/// What is kept of a message besides its bytes.
#[derive(Clone, Copy, Debug)]
pub(super) struct Head {
    pub(super) len: usize,
    /// Its immediate data, without the credits.
    pub(super) kind: u32,
    pub(super) ticks: u64,
}

/// Its pages are mapped when it is made, since it fills on the polling thread.
#[derive(Debug)]
pub(super) struct Unread {
    heads: VecDeque<Head>,
    bytes: VecDeque<u8>,
    limit: usize,
}

impl Unread {
    pub(super) fn new(limit: usize, max_len: usize) -> Self {
        let heads = reserved(limit, Head { len: 1, kind: 1, ticks: 1 }).into();
        Self { heads, bytes: reserved(limit * max_len, 0xff).into(), limit }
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
            // Starting from the front again keeps to the lines that are in the cache.
            self.bytes.clear();
        }
        Some(head)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The calling thread's minor faults, which are the tenth field of its `stat`.
    fn page_faults() -> u64 {
        let stat = std::fs::read_to_string("/proc/thread-self/stat").unwrap();
        stat.rsplit_once(") ").unwrap().1.split(' ').nth(7).unwrap().parse().unwrap()
    }

    #[test]
    fn filling_it_for_the_first_time_faults_none_of_its_thousand_pages() {
        let (mut unread, message) = (Unread::new(1000, 4096), [7; 4096]);
        let before = page_faults();
        assert!((0..1000).all(|_| unread.push(&message, 0, 0)));
        // Reading the count, and running this code for the first time, may fault a few.
        assert!(page_faults() - before < 100);
        assert!(!unread.push(&message, 0, 0));
    }
}
