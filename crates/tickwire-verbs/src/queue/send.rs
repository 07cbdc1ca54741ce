//! The send path: inline when it fits, one request a post, and a completion now and then.

use std::ffi::c_int;
use std::mem::MaybeUninit;
use std::{ptr, slice};

use super::memory::Table;
use super::{Resources, Shape, describe};
use crate::sys::{self, Zeroed, ibv_send_flags as Flags};
use crate::{Error, PostError};

const SIGNAL_EVERY: u32 = 64;
const REAP_AT_ONCE: usize = 16;

#[repr(C, align(64))]
struct Request {
    work: sys::ibv_send_wr,
    part: sys::ibv_sge,
}

/// Sends are numbered from 0. The card holds those in `completed..posted`, and their buffers.
pub(crate) struct SendQueue {
    posted: u64,
    /// Sends below this number have a free slot and need no signal. It is 0 after a failure.
    plain_until: u64,
    /// No more than `max_len`.
    inline: usize,
    /// The first is for unsignalled inline sends and never changes. The second is for all others.
    requests: Table<Request>,
    queue_pair: *mut sys::ibv_qp,
    post: sys::PostSend,
    completed: u64,
    /// The value of `completed` once every signalled send has been reaped.
    signalled: u64,
    /// A power of two.
    depth: u64,
    /// A power of two, and at most half the depth, so that a full queue has a completion due.
    interval: u64,
    max_len: usize,
    /// `depth + 1` buffers, `stride` apart. Inline sends share the last, which stays in cache.
    buffers: *mut u8,
    stride: usize,
    cq: *mut sys::ibv_cq,
    poll: sys::PollCq,
    failure: Option<&'static str>,
}

impl SendQueue {
    pub(super) fn new(resources: &Resources, shape: &Shape) -> Result<Self, Error> {
        let ((post, _, poll), (buffers, lkey)) = (resources.calls()?, resources.buffers());
        let queue = Self {
            posted: 0,
            plain_until: 0,
            inline: resources.inline.min(shape.max_len),
            requests: Table::new(2)?,
            queue_pair: resources.queue_pair,
            post,
            completed: 0,
            signalled: 0,
            depth: shape.send_depth.into(),
            interval: SIGNAL_EVERY.min(shape.send_depth / 2).into(),
            max_len: shape.max_len,
            buffers,
            stride: shape.send_stride(),
            cq: resources.send_cq,
            poll,
            failure: None,
        };
        let opcode = match shape.kind {
            sys::ibv_qp_type::IBV_QPT_RC => sys::ibv_wr_opcode::IBV_WR_SEND_WITH_IMM,
            _ => sys::ibv_wr_opcode::IBV_WR_SEND,
        };
        let part = sys::ibv_sge { addr: queue.buffer(queue.depth), length: 0, lkey };
        for request in queue.both_requests() {
            let mut work = sys::ibv_send_wr::zeroed();
            (work.opcode, work.num_sge, work.send_flags) = (opcode, 1, Flags::IBV_SEND_INLINE.0);
            // SAFETY: the request is inside the table, which never moves.
            unsafe {
                work.sg_list = &raw mut (*request).part;
                request.write(Request { work, part });
            }
        }
        Ok(queue)
    }

    /// Addresses every datagram.
    ///
    /// # Safety
    /// The address handle outlives the queue pair.
    pub(crate) unsafe fn aim(&mut self, destination: sys::ud_t) {
        for request in self.both_requests() {
            // SAFETY: the request is inside the table, and no post is under way.
            unsafe { (*request).work.wr.ud = destination };
        }
    }

    pub(crate) fn lower_max_len(&mut self, max_len: usize) {
        self.max_len = self.max_len.min(max_len);
        self.inline = self.inline.min(max_len);
    }

    #[inline]
    pub(crate) fn max_len(&self) -> usize {
        self.max_len
    }

    /// If `fill` panics, nothing is posted and the slot stays free.
    #[inline(always)]
    pub(crate) fn try_send(
        &mut self,
        len: usize,
        immediate: Option<u32>,
        fill: impl FnOnce(&mut [u8]),
    ) -> Result<(), PostError> {
        let plain = len.wrapping_sub(1) < self.inline && self.posted < self.plain_until;
        let request = if plain { self.requests.first() } else { self.prepare(len, false)? };
        // SAFETY: the request names a buffer of at least `len` bytes that the card does not hold:
        // a free slot's, or the inline one, which the provider copies before a post returns.
        unsafe {
            let buffer = ptr::with_exposed_provenance_mut((*request).part.addr as usize);
            fill(slice::from_raw_parts_mut(buffer, len));
            self.post(request, len, immediate)
        }
    }

    /// Sends an empty message that is signalled, so that [`Self::settle`] covers all before it.
    pub(crate) fn try_send_last(&mut self, immediate: u32) -> Result<(), PostError> {
        let request = self.prepare(0, true)?;
        // SAFETY: the request was just prepared for this length.
        unsafe { self.post(request, 0, Some(immediate)) }
    }

    /// # Safety
    /// `request` is ready for send number `posted`, of `len` bytes.
    #[inline(always)]
    unsafe fn post(
        &mut self,
        request: *mut Request,
        len: usize,
        immediate: Option<u32>,
    ) -> Result<(), PostError> {
        let mut refused = MaybeUninit::uninit();
        // SAFETY: the queue pair is alive and has a free slot, and the request is ours.
        let status = unsafe {
            (*request).part.length = len as u32;
            if let Some(immediate) = immediate {
                (*request).work.imm_data_invalidated_rkey_union.imm_data = immediate.to_le();
            }
            (self.post)(self.queue_pair, request.cast(), refused.as_mut_ptr())
        };
        if status != 0 {
            self.fail("the driver refused a send");
            return Err(PostError::Failed);
        }
        self.posted += 1;
        Ok(())
    }

    /// Sets up the second request for a send that is large, empty, signalled or short of room.
    #[cold]
    #[inline(never)]
    fn prepare(&mut self, len: usize, signal: bool) -> Result<*mut Request, PostError> {
        if len > self.max_len {
            return Err(PostError::TooLarge);
        }
        if self.room() == 0 {
            self.reap();
        }
        if self.failure.is_some() {
            // Its buffer is never the card's, and the post will be refused.
            return Ok(self.requests.first());
        }
        if self.room() == 0 {
            return Err(PostError::Full);
        }
        let next = self.posted + 1;
        let (mut flags, slot) = match len <= self.inline {
            true => (Flags::IBV_SEND_INLINE.0, self.depth),
            false => (0, self.posted & (self.depth - 1)),
        };
        let signal = signal || next & (self.interval - 1) == 0;
        if signal {
            flags |= Flags::IBV_SEND_SIGNALED.0;
            self.signalled = next;
        }
        self.plain_until = (self.posted | (self.interval - 1)).min(self.completed + self.depth);
        let [_, request] = self.both_requests();
        // SAFETY: the request is inside the table, and no post is under way.
        unsafe {
            (*request).part.addr = self.buffer(slot);
            let work = &mut (*request).work;
            // Some cards read a part of length 0 as one of 2 GiB.
            (work.wr_id, work.send_flags, work.num_sge) = (next, flags, c_int::from(len > 0));
        }
        Ok(request)
    }

    /// Free slots, as of the last reap.
    #[inline]
    pub(crate) fn room(&self) -> usize {
        (self.completed + self.depth - self.posted) as usize
    }

    /// Reaps if a completion is due, and says whether every signalled send has completed.
    #[inline]
    pub(crate) fn settle(&mut self) -> bool {
        if self.completed < self.signalled {
            self.reap();
        }
        self.completed >= self.signalled
    }

    /// Frees the slots of sends that have completed.
    pub(crate) fn reap(&mut self) {
        let mut completions = [const { MaybeUninit::<sys::ibv_wc>::uninit() }; REAP_AT_ONCE];
        // SAFETY: the completion queue is alive, and the array has that many entries.
        let count =
            unsafe { (self.poll)(self.cq, REAP_AT_ONCE as c_int, completions.as_mut_ptr().cast()) };
        let Ok(count) = usize::try_from(count) else {
            return self.fail("the send completion queue failed");
        };
        for completion in completions.iter().take(count).map(MaybeUninit::as_ptr) {
            // SAFETY: the provider sets these two fields of every completion, failed or not.
            match unsafe { ((*completion).status, (*completion).wr_id) } {
                (sys::ibv_wc_status::IBV_WC_SUCCESS, number) => self.completed = number,
                (status, _) => return self.fail(describe(status)),
            }
        }
    }

    /// Stops the queue for good. The first reason is kept.
    #[cold]
    pub(crate) fn fail(&mut self, reason: &'static str) {
        self.failure.get_or_insert(reason);
        (self.plain_until, self.post) = (0, refuse);
    }

    #[inline]
    pub(crate) fn failure(&self) -> Option<&'static str> {
        self.failure
    }

    fn both_requests(&self) -> [*mut Request; 2] {
        [self.requests.first(), self.requests.first().wrapping_add(1)]
    }

    fn buffer(&self, slot: u64) -> u64 {
        self.buffers.wrapping_add(slot as usize * self.stride).expose_provenance() as u64
    }
}

/// Takes the provider's place after a failure, so that the send path needs no test for one.
extern "C" fn refuse(
    _: *mut sys::ibv_qp,
    _: *mut sys::ibv_send_wr,
    _: *mut *mut sys::ibv_send_wr,
) -> c_int {
    libc::EIO
}
