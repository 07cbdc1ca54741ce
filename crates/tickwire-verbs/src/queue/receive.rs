//! The receive path: poll a batch, lend each message, and post the spent buffers as one chain.

use std::ffi::c_int;
use std::mem::MaybeUninit;
use std::ptr::{self, null_mut};
use std::slice;

use super::memory::Table;
use super::{Resources, Shape, describe};
use crate::Error;
use crate::sys::{self, ibv_wc_status::IBV_WC_SUCCESS};

/// How many completions one poll asks for.
pub(crate) const BATCH: usize = 16;

/// One buffer's work request. Its `wr_id` is the slot's own address.
#[repr(C, align(64))]
struct Slot {
    work: sys::ibv_recv_wr,
    part: sys::ibv_sge,
    payload: *const u8,
}

/// Each slot is with the card, or has a completion in `next..end` or the backlog, or is spent.
/// A lent slot counts as spent, which is sound because posting needs `&mut self`.
pub(crate) struct ReceiveQueue {
    next: *mut sys::ibv_wc,
    end: *mut sys::ibv_wc,
    /// A chain of `spent_count` slots that wait to be posted.
    spent: *mut Slot,
    spent_count: u32,
    cq: *mut sys::ibv_cq,
    poll: sys::PollCq,
    /// Room for `2 * depth + BATCH`, so that a backlog is seldom moved to the front.
    completions: Table<sys::ibv_wc>,
    /// How many completions wait after `end`.
    backlog: usize,
    depth: usize,
    queue_pair: *mut sys::ibv_qp,
    post: sys::PostRecv,
    failure: Option<&'static str>,
    _slots: Table<Slot>,
}

impl ReceiveQueue {
    /// Every slot starts as spent.
    pub(super) fn new(resources: &Resources, shape: &Shape) -> Result<Self, Error> {
        let ((_, post, poll), (buffers, lkey)) = (resources.calls()?, resources.buffers());
        let depth = shape.receive_depth as usize;
        let (slots, completions) = (Table::<Slot>::new(depth)?, Table::new(2 * depth + BATCH)?);
        let mut spent = null_mut::<Slot>();
        for index in (0..depth).rev() {
            let end = shape.send_bytes() + (index + 1) * shape.receive_stride();
            let payload = buffers.wrapping_add(end - shape.send_stride());
            let addr = payload.wrapping_sub(shape.prefix).expose_provenance() as u64;
            let part = sys::ibv_sge { addr, length: (shape.prefix + shape.max_len) as u32, lkey };
            // SAFETY: the slot is inside the table, which never moves.
            unsafe {
                let slot = slots.first().add(index);
                let (wr_id, sg_list) = (slot.expose_provenance() as u64, &raw mut (*slot).part);
                let work = sys::ibv_recv_wr { wr_id, next: spent.cast(), sg_list, num_sge: 1 };
                slot.write(Slot { work, part, payload });
                spent = slot;
            }
        }
        Ok(Self {
            next: completions.first(),
            end: completions.first(),
            spent,
            spent_count: shape.receive_depth,
            cq: resources.receive_cq,
            poll,
            completions,
            backlog: 0,
            depth,
            queue_pair: resources.queue_pair,
            post,
            failure: None,
            _slots: slots,
        })
    }

    /// Whether a completion is ready for [`Self::take`].
    #[inline(always)]
    pub(crate) fn is_ready(&self) -> bool {
        self.next != self.end
    }

    /// Polls for a batch, and says whether any came. No completion may be waiting.
    #[inline(always)]
    pub(crate) fn poll(&mut self) -> bool {
        let first = self.completions.first();
        // SAFETY: the completion queue is alive, and the table has room for a batch.
        let count = unsafe { (self.poll)(self.cq, BATCH as c_int, first) };
        if count <= 0 {
            if count < 0 {
                self.fail("the receive completion queue failed");
            }
            return false;
        }
        (self.next, self.end) = (first, first.wrapping_add(count as u32 as usize));
        true
    }

    /// Lends the next message with its immediate data, or gives `None` for a failed completion.
    ///
    /// # Safety
    /// [`Self::is_ready`] holds, and `prefix` is the shape's.
    #[inline(always)]
    pub(crate) unsafe fn take(&mut self, prefix: u32) -> Option<(&[u8], u32)> {
        let completion = self.next;
        // SAFETY: the provider filled the completion. When it succeeded, `wr_id` is a slot that the
        // card has given back, and `byte_len` counts the prefix and is within the buffer.
        unsafe {
            self.next = completion.add(1);
            if (*completion).status != IBV_WC_SUCCESS {
                self.fail(describe((*completion).status));
                return None;
            }
            let len = (*completion).byte_len - prefix;
            let slot = self.spend(completion);
            Some((slice::from_raw_parts((*slot).payload, len as usize), immediate_of(completion)))
        }
    }

    /// # Safety
    /// The completion succeeded, and is being removed from those that wait.
    #[inline(always)]
    unsafe fn spend(&mut self, completion: *const sys::ibv_wc) -> *const Slot {
        // SAFETY: `wr_id` is the address of a slot, which the card no longer holds.
        unsafe {
            let slot = ptr::with_exposed_provenance_mut::<Slot>((*completion).wr_id as usize);
            (*slot).work.next = self.spent.cast();
            self.spent = slot;
        }
        self.spent_count += 1;
        self.spent
    }

    #[inline(always)]
    pub(crate) fn spent(&self) -> u32 {
        self.spent_count
    }

    /// Gives every spent buffer back to the card.
    #[inline]
    pub(crate) fn repost(&mut self) {
        let chain = std::mem::replace(&mut self.spent, null_mut());
        if chain.is_null() {
            return;
        }
        self.spent_count = 0;
        let mut refused = MaybeUninit::uninit();
        // SAFETY: the queue pair is alive, and `&mut self` shows that no buffer is still lent.
        if unsafe { (self.post)(self.queue_pair, chain.cast(), refused.as_mut_ptr()) } != 0 {
            // The card may hold part of the chain, so none of it is ever posted again.
            self.fail("the driver refused a receive");
        }
    }

    /// Empties the completion queue, makes at most `limit` completions ready and keeps the rest as
    /// a backlog. Returns whether the card has been left with no buffer.
    pub(crate) fn gather(&mut self, limit: usize) -> bool {
        let first = self.completions.first();
        // SAFETY: at most `depth` completions exist, so from a start no later than `depth` they all
        // fit in the table, with room to spare.
        let waiting = unsafe {
            let waiting = self.end.offset_from_unsigned(self.next) + self.backlog;
            if waiting == 0 || self.next.offset_from_unsigned(first) > self.depth {
                ptr::copy(self.next, first, waiting);
                self.next = first;
            }
            let count =
                (self.poll)(self.cq, (self.depth - waiting) as c_int, self.next.add(waiting));
            if count < 0 {
                self.fail("the receive completion queue failed");
            }
            waiting + count.max(0) as usize
        };
        self.end = self.next.wrapping_add(waiting.min(limit));
        self.backlog = waiting.saturating_sub(limit);
        waiting + self.spent_count as usize == self.depth
    }

    /// Shows `keep` the immediate data of each message that has arrived, and spends those it drops.
    pub(crate) fn sift(&mut self, mut keep: impl FnMut(&mut u32) -> bool) {
        self.gather(usize::MAX);
        // `end` covers only the completions already kept, so a panic in `keep` spends none twice.
        let (mut at, last) = (self.next, std::mem::replace(&mut self.end, self.next));
        while at != last {
            // SAFETY: `at` is a completion that the provider filled, and `end` is no later.
            unsafe {
                let mut immediate = immediate_of(at);
                if (*at).status != IBV_WC_SUCCESS || keep(&mut immediate) {
                    (*at).imm_data_invalidated_rkey_union.imm_data = immediate.to_le();
                    ptr::copy(at, self.end, 1);
                    self.end = self.end.add(1);
                } else {
                    self.spend(at);
                }
                at = at.add(1);
            }
        }
    }

    /// All that follows a failed completion has failed too, so the backlog is dropped.
    #[cold]
    fn fail(&mut self, reason: &'static str) {
        self.backlog = 0;
        self.failure.get_or_insert(reason);
    }

    #[inline]
    pub(crate) fn failure(&self) -> Option<&'static str> {
        self.failure
    }
}

/// # Safety
/// The completion is in the table, whose bytes are all initialised.
#[inline(always)]
unsafe fn immediate_of(completion: *const sys::ibv_wc) -> u32 {
    // SAFETY: any bits are a valid integer.
    u32::from_le(unsafe { (*completion).imm_data_invalidated_rkey_union.imm_data })
}
