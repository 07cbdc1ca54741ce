//! The receive path: take one completion, lend its message, and post spent buffers in batches.
//!
//! The card fills buffers in the order in which they were posted, and they are posted again in that
//! same order. So they form a ring, and a completion need not say which buffer it is for.

use std::collections::VecDeque;
use std::slice;

use super::direct::{CompletionRing, ReceiveRing};
use super::resources::Resources;
use super::shape::{GRH_LEN, Shape};
use super::verbs::{Arrival, Poller, Reposter};
use crate::Error;

/// How many spent buffers are worth a post.
const BATCH: usize = 16;

/// A message that is on loan from its queue pair.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Received<'a> {
    /// The payload.
    pub bytes: &'a [u8],
    /// The immediate data.
    pub immediate: u32,
    /// When it arrived, on the card's own clock. It means nothing if the device keeps no time.
    pub ticks: u64,
}

/// Where the next completion comes from.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Source {
    Direct,
    Extended,
    /// `gathered` while that holds any, and then `ibv_poll_cq`. After a failure, `gathered` alone.
    Other,
}

/// Each buffer is with the card, or has a completion waiting, or is spent. A lent buffer counts as
/// spent, which is sound because posting needs `&mut self`.
pub(crate) struct ReceiveQueue {
    /// How many more messages may be taken before a repost. A batch ends early where a ring does.
    left: usize,
    source: Source,
    /// The payload of the buffer that the next completion is for.
    next: *mut u8,
    stride: usize,
    /// It is `Some` whenever the source is `Direct`.
    direct: Option<(ReceiveRing, CompletionRing)>,
    poller: Poller,
    /// What `left` was at the last repost. So `batch - left` buffers are spent.
    batch: usize,
    /// The first of the spent buffers.
    slot: usize,
    depth: usize,
    first: *mut u8,
    /// Completions that were polled only in order to count them.
    gathered: VecDeque<Arrival>,
    reposter: Reposter,
    failure: Option<&'static str>,
}

impl ReceiveQueue {
    pub(super) fn new(
        resources: &Resources,
        shape: &Shape,
        direct: Option<(ReceiveRing, CompletionRing)>,
    ) -> Result<Self, Error> {
        let first = resources.buffers().0.wrapping_add(shape.first_receive());
        let depth = shape.receive_depth as usize;
        Ok(Self {
            left: 0,
            source: Source::Other,
            next: first,
            stride: shape.stride(),
            direct,
            poller: Poller::new(resources, resources.receive_cq, true)?,
            batch: 0,
            slot: 0,
            depth,
            first,
            gathered: VecDeque::with_capacity(if shape.is_ud { depth } else { 0 }),
            reposter: Reposter::new(resources, shape)?,
            failure: None,
        })
    }

    /// Posts every buffer for the first time.
    pub(super) fn post_all(&mut self) {
        self.batch = self.depth;
        self.repost();
        self.choose_source();
    }

    fn choose_source(&mut self) {
        self.source = match self.direct {
            _ if self.failure.is_some() || !self.gathered.is_empty() => Source::Other,
            Some(_) => Source::Direct,
            None if self.poller.is_extended() => Source::Extended,
            None => Source::Other,
        };
    }

    /// Lends the next message, unless a repost is due. `UD` must be the queue pair's kind.
    #[inline(always)]
    pub(crate) fn next<const UD: bool>(&mut self) -> Option<Received<'_>> {
        if self.is_repost_due() {
            return None;
        }
        let (start, arrival) = self.take::<UD, true>()?;
        // SAFETY: the message has just been taken.
        Some(unsafe { lend::<UD>(start, arrival) })
    }

    /// Lends the next datagram, or else uses the lull to post the spent buffers. No repost is due.
    /// Its ticks mean something only with `TIMED`.
    #[inline(always)]
    pub(crate) fn next_or_repost<const TIMED: bool>(&mut self) -> Option<Received<'_>> {
        let Some((start, arrival)) = self.take::<true, TIMED>() else {
            if self.spent() > 0 {
                self.repost();
            }
            return None;
        };
        // SAFETY: the message has just been taken.
        Some(unsafe { lend::<true>(start, arrival) })
    }

    /// Spends a buffer, and gives the start of its payload. No repost is due.
    #[inline(always)]
    fn take<const UD: bool, const TIMED: bool>(&mut self) -> Option<(*const u8, Arrival)> {
        // SAFETY: the source is one that the queue has, and the batch ends before the ring does.
        let polled = unsafe {
            if self.source == Source::Direct {
                self.direct.as_mut().unwrap_unchecked().1.take_receive::<UD>(self.next)
            } else if self.source == Source::Extended {
                let polled = self.poller.poll_extended::<UD, TIMED>();
                polled.map(|found| found.map(|arrival| (self.next.cast_const(), arrival)))
            } else {
                Ok(self.take_otherwise().map(|arrival| (self.next.cast_const(), arrival)))
            }
        };
        let found = polled.map_err(|reason| self.fail(reason)).ok()??;
        (self.next, self.left) = (self.next.wrapping_add(self.stride), self.left - 1);
        Some(found)
    }

    #[inline(never)]
    fn take_otherwise(&mut self) -> Option<Arrival> {
        if self.gathered.is_empty() {
            return self.poll();
        }
        let arrival = self.gathered.pop_front();
        self.choose_source();
        arrival
    }

    fn poll(&mut self) -> Option<Arrival> {
        if self.failure.is_some() {
            return None;
        }
        self.poller.poll().map_err(|reason| self.fail(reason)).ok()?
    }

    #[inline(always)]
    pub(crate) fn spent(&self) -> u32 {
        (self.batch - self.left) as u32
    }

    #[inline(always)]
    pub(crate) fn is_repost_due(&self) -> bool {
        self.left == 0
    }

    pub(crate) fn pause(&mut self) {
        (self.batch, self.left) = (self.batch - self.left, 0);
    }

    /// Gives every spent buffer back to the card, and begins a batch.
    #[inline(never)]
    pub(crate) fn repost(&mut self) {
        let count = self.spent() as usize;
        // The completion queue must have room for whatever the new buffers bring.
        self.poller.end();
        if count > 0 && self.failure.is_none() {
            // SAFETY: a batch ends where the ring of buffers does, and `&mut self` shows that none
            // of them is still lent.
            unsafe {
                if let Some((ring, completions)) = &mut self.direct {
                    completions.release();
                    ring.post(self.slot, count);
                } else if !self.reposter.post(self.slot, count) {
                    self.fail("the driver refused a receive");
                }
            }
        }
        self.slot += count;
        if self.slot == self.depth {
            (self.slot, self.next) = (0, self.first);
        }
        self.batch = (self.depth / 2).clamp(1, BATCH).min(self.depth - self.slot);
        if let Some((_, completions)) = &mut self.direct {
            self.batch = self.batch.min(completions.turn());
        }
        self.left = self.batch;
    }

    /// Reposts, and returns whether the card had been left with no buffer until then.
    #[inline(never)]
    pub(crate) fn catch_up(&mut self) -> bool {
        let was_dry = self.has_arrived(self.depth - self.spent() as usize);
        self.repost();
        was_dry
    }

    /// Whether at least `count` datagrams wait to be read.
    pub(crate) fn has_arrived(&mut self, count: usize) -> bool {
        if let Some((_, completions)) = &self.direct {
            return self.failure.is_none() && completions.holds(count);
        }
        while self.gathered.len() < count
            && let Some(arrival) = self.poll()
        {
            self.gathered.push_back(arrival);
            self.source = Source::Other;
        }
        self.gathered.len() >= count
    }

    /// Stops the queue for good. What was gathered before is still delivered.
    #[cold]
    fn fail(&mut self, reason: &'static str) {
        self.failure.get_or_insert(reason);
        self.source = Source::Other;
    }

    #[inline]
    pub(crate) fn failure(&self) -> Option<&'static str> {
        self.failure
    }
}

/// # Safety
/// The two come from [`ReceiveQueue::take`], and the queue stays borrowed for `'a`.
#[inline(always)]
unsafe fn lend<'a, const UD: bool>(start: *const u8, arrival: Arrival) -> Received<'a> {
    let len = arrival.len as usize - if UD { GRH_LEN } else { 0 };
    // SAFETY: the card wrote that many bytes, and does not write there again before a repost.
    let bytes = unsafe {
        std::hint::assert_unchecked(!start.is_null());
        slice::from_raw_parts(start, len)
    };
    Received { bytes, immediate: arrival.immediate, ticks: arrival.ticks }
}
