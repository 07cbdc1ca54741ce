//! The send path: inline when it fits, one request a post, and a completion now and then.
//!
//! Sends go in runs. Each send of a run has a free slot and is posted in the same way, so it needs
//! one test before it is filled. The next run is planned after the last doorbell of this one.

use std::collections::VecDeque;
use std::slice;

use super::direct::{CompletionRing, SendRing};
use super::resources::Resources;
use super::shape::{Shape, inline_limit};
use super::verbs::{Destination, Outgoing, Poller, Poster};
use crate::{Error, PostError};

const SIGNAL_EVERY: u32 = 64;

/// How the sends of a run are posted.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Method {
    Direct,
    Extended,
    /// Near the end of the ring, or on a card with no BlueFlame register.
    DirectStaged,
    Classic,
    Failed,
}

/// Sends are numbered from 0. The card holds those in `completed..posted`, and their buffers.
pub(crate) struct SendQueue {
    /// One more than `max_len`, or 0 while no slot is free.
    len_below: usize,
    /// The longest payload that is written at `inline_at`.
    inline: usize,
    /// In the ring itself if the method is `Direct`, and otherwise the spare buffer.
    inline_at: *mut u8,
    method: Method,
    /// Sends left in this run. So `posted` is `run_end - left`.
    left: u64,
    run_end: u64,
    /// Whether this run is one send that asks for a completion.
    is_signalled: bool,
    /// It is `Some` whenever the method is one of the two direct ones.
    direct: Option<(SendRing, CompletionRing)>,
    poster: Poster,
    poller: Poller,
    completed: u64,
    /// What `completed` becomes at each completion that is due, oldest first.
    due: VecDeque<u64>,
    /// A power of two.
    depth: u64,
    /// A power of two, and at most half the depth, so that a full queue has a completion due.
    interval: u64,
    max_len: usize,
    /// One buffer for each slot and then the spare one, `stride` apart.
    buffers: *mut u8,
    stride: usize,
    failure: Option<&'static str>,
}

impl SendQueue {
    pub(super) fn new(
        resources: &Resources,
        shape: &Shape,
        direct: Option<(SendRing, CompletionRing)>,
    ) -> Result<Self, Error> {
        let buffers = resources.buffers().0;
        let mut queue = Self {
            len_below: 0,
            inline: shape.inline,
            inline_at: buffers,
            method: Method::Failed,
            left: 0,
            run_end: 0,
            is_signalled: false,
            direct,
            poster: Poster::new(resources)?,
            poller: Poller::new(resources, resources.send_cq, false)?,
            completed: 0,
            due: VecDeque::with_capacity(shape.send_depth as usize),
            depth: shape.send_depth.into(),
            interval: SIGNAL_EVERY.min(shape.send_depth / 2).into(),
            max_len: shape.max_len,
            buffers,
            stride: shape.stride(),
            failure: None,
        };
        queue.plan_run(false);
        Ok(queue)
    }

    /// # Safety
    /// The address handle outlives the queue pair.
    pub(super) unsafe fn aim(&mut self, destination: Destination) -> Result<(), Error> {
        self.poster.destination = destination;
        // SAFETY: the caller's promise.
        self.direct.as_mut().map_or(Ok(()), |(ring, _)| unsafe { ring.aim(destination) })
    }

    pub(crate) fn lower_max_len(&mut self, max_len: usize) {
        self.max_len = self.max_len.min(max_len);
        self.plan_run(false);
    }

    #[inline]
    pub(crate) fn max_len(&self) -> usize {
        self.max_len
    }

    /// `UD` must be the queue pair's kind. If `fill` panics, nothing is posted.
    #[inline(always)]
    pub(crate) fn try_send<const UD: bool>(
        &mut self,
        len: usize,
        immediate: u32,
        fill: impl FnOnce(&mut [u8]),
    ) -> Result<(), PostError> {
        if len >= self.len_below {
            self.make_room(len)?;
        }
        // The first test lets the compiler drop the inline code for a long message of fixed size.
        let is_inline = len <= inline_limit(UD) && len <= self.inline;
        let start = if is_inline { self.inline_at } else { self.slot_buffer() };
        // SAFETY: the buffer has room for `len` bytes, and the card does not hold it.
        fill(unsafe { slice::from_raw_parts_mut(start, len) });
        let message = Outgoing { start, len, is_inline, immediate };
        // SAFETY: the run has a slot left, and its method is one that the queue pair has.
        unsafe {
            if self.method == Method::Direct && len > 0 {
                self.inline_at = self.direct.as_mut().unwrap_unchecked().0.post::<UD>(message);
            } else if self.method == Method::Extended {
                if !self.poster.post_extended::<UD>(message) {
                    return Err(self.refused());
                }
            } else {
                self.post_otherwise::<UD>(start, len, is_inline, immediate)?;
            }
        }
        self.left -= 1;
        if self.left == 0 {
            self.end_run();
        }
        Ok(())
    }

    /// Posts by a method that is not inlined. It takes no [`Outgoing`], because passing one would
    /// put the message on the stack for the inlined methods too.
    ///
    /// # Safety
    /// The run has a slot left, and `UD` is the queue pair's kind.
    #[inline(never)]
    unsafe fn post_otherwise<const UD: bool>(
        &mut self,
        start: *mut u8,
        len: usize,
        is_inline: bool,
        immediate: u32,
    ) -> Result<(), PostError> {
        let message = Outgoing { start, len, is_inline, immediate };
        match (self.method, &mut self.direct) {
            (Method::Failed, _) => return Err(PostError::Failed),
            (method, Some((ring, _))) => {
                // SAFETY: the caller's promise.
                unsafe { ring.post_staged::<UD>(message) };
                if method == Method::Direct {
                    self.inline_at = ring.inline_at();
                }
            }
            // SAFETY: the caller's promise.
            _ if unsafe { self.poster.post_classic::<UD>(message) } => {}
            _ => return Err(self.refused()),
        }
        Ok(())
    }

    #[inline(always)]
    fn slot_buffer(&self) -> *mut u8 {
        let slot = (self.run_end - self.left) & (self.depth - 1);
        self.buffers.wrapping_add(slot as usize * self.stride)
    }

    fn spare_buffer(&self) -> *mut u8 {
        self.buffers.wrapping_add(self.depth as usize * self.stride)
    }

    /// Makes the next send ask for a completion, so that [`Self::settle`] covers all up to it.
    pub(crate) fn signal_next(&mut self) {
        self.reap();
        self.plan_run(true);
    }

    #[cold]
    #[inline(never)]
    fn make_room(&mut self, len: usize) -> Result<(), PostError> {
        if len > self.max_len {
            return Err(PostError::TooLarge);
        }
        self.reap();
        self.plan_run(self.is_signalled);
        if self.len_below == 0 { Err(PostError::Full) } else { Ok(()) }
    }

    #[inline(never)]
    fn end_run(&mut self) {
        // The send just posted cannot have completed, so only earlier ones are worth a poll.
        if self.is_signalled {
            self.settle();
            self.due.push_back(self.run_end);
        }
        self.plan_run(false);
    }

    fn plan_run(&mut self, must_signal: bool) {
        if self.failure.is_some() {
            return;
        }
        let posted = self.run_end - self.left;
        let unsignalled = !posted & (self.interval - 1);
        self.is_signalled = must_signal || unsignalled == 0;
        let mut count = if self.is_signalled { 1 } else { unsignalled }.min(self.room() as u64);
        self.inline_at = self.spare_buffer();
        self.poster.signal(self.is_signalled);
        self.method = match &mut self.direct {
            Some((ring, _)) => match ring.begin_run(self.is_signalled) {
                0 => {
                    count = count.min(1);
                    Method::DirectStaged
                }
                sure_to_fit => {
                    (count, self.inline_at) = (count.min(sure_to_fit), ring.inline_at());
                    Method::Direct
                }
            },
            None if self.poster.is_extended() => Method::Extended,
            None => Method::Classic,
        };
        (self.left, self.run_end) = (count, posted + count);
        self.len_below = if count == 0 { 0 } else { self.max_len + 1 };
    }

    /// Free slots, as of the last reap.
    #[inline]
    pub(crate) fn room(&self) -> usize {
        (self.completed + self.depth + self.left - self.run_end) as usize
    }

    /// Reaps if a completion is due, and says whether every signalled send has completed.
    #[inline]
    pub(crate) fn settle(&mut self) -> bool {
        while !self.due.is_empty() && self.reap_one() {}
        self.due.is_empty()
    }

    /// Frees the slots of sends that have completed, and finds any that has failed.
    pub(crate) fn reap(&mut self) {
        while self.reap_one() {}
    }

    #[inline(never)]
    fn reap_one(&mut self) -> bool {
        let polled = match &mut self.direct {
            _ if self.failure.is_some() => return false,
            Some((_, completions)) => completions.take_send(),
            None => self.poller.poll().map(|found| found.map(drop)),
        };
        match polled.map(|found| found.map(|()| self.due.pop_front())) {
            Ok(None) => return false,
            Ok(Some(Some(completed))) => self.completed = completed,
            Ok(Some(None)) => self.fail("the card completed a send that asked for no completion"),
            Err(reason) => self.fail(reason),
        }
        true
    }

    #[cold]
    fn refused(&mut self) -> PostError {
        self.fail("the driver refused a send");
        PostError::Failed
    }

    /// Stops the queue for good. The first reason is kept.
    #[cold]
    pub(crate) fn fail(&mut self, reason: &'static str) {
        self.failure.get_or_insert(reason);
        // The card may still be reading the slots' buffers, so later messages go to the spare one.
        let spare = self.spare_buffer();
        (self.inline_at, self.buffers, self.stride) = (spare, spare, 0);
        (self.method, self.len_below) = (Method::Failed, self.max_len + 1);
    }

    #[inline]
    pub(crate) fn failure(&self) -> Option<&'static str> {
        self.failure
    }
}
