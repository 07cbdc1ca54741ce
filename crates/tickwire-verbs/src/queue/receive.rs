//! The receive path: poll a batch, lend each message, and post the spent buffers as one chain.

use std::ffi::c_int;
use std::mem::MaybeUninit;
use std::ptr::{self, NonNull, null_mut};
use std::slice;

use super::memory::Table;
use super::{Resources, Shape, describe};
use crate::Error;
use crate::sys::{self, ibv_wc_status::IBV_WC_SUCCESS};

/// How many completions one poll asks for.
const BATCH: usize = 16;

/// One buffer's work request. Its `wr_id` is the slot's own address.
#[repr(C, align(64))]
struct Slot {
    work: sys::ibv_recv_wr,
    part: sys::ibv_sge,
    payload: NonNull<u8>,
}

/// A completion that has left the queue's care.
pub(crate) struct Completion(*const sys::ibv_wc);

/// Each slot is with the card, or has a completion in `next..end` or the backlog, or is spent.
/// A lent slot counts as spent, which is sound because posting needs `&mut self`.
pub(crate) struct ReceiveQueue {
    next: *mut sys::ibv_wc,
    end: *mut sys::ibv_wc,
    /// A chain of `spent_count` slots that wait to be posted.
    spent: *mut Slot,
    spent_count: u32,
    /// `batch`, or 0 when completions may be waiting, so that one test covers both.
    plain_below: u32,
    /// How many spent buffers are worth a post.
    batch: u32,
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
            // SAFETY: the slot is inside the table, which never moves, and the payload is mapped.
            unsafe {
                let slot = slots.first().add(index);
                let (wr_id, sg_list) = (slot.expose_provenance() as u64, &raw mut (*slot).part);
                let work = sys::ibv_recv_wr { wr_id, next: spent.cast(), sg_list, num_sge: 1 };
                slot.write(Slot { work, part, payload: NonNull::new_unchecked(payload) });
                spent = slot;
            }
        }
        Ok(Self {
            next: completions.first(),
            end: completions.first(),
            spent,
            spent_count: shape.receive_depth,
            plain_below: 0,
            batch: (shape.receive_depth / 2).clamp(1, BATCH as u32),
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

    /// Whether a completion has been polled and not yet taken.
    #[inline(always)]
    pub(crate) fn is_ready(&self) -> bool {
        self.next != self.end
    }

    #[inline(always)]
    pub(crate) fn is_repost_due(&self) -> bool {
        self.spent_count >= self.batch
    }

    /// The next completion. If none waits it polls for a batch, unless a repost is due. A backlog
    /// is always met with a repost due, so the poll never overwrites one.
    #[inline(always)]
    pub(crate) fn next(&mut self) -> Option<Completion> {
        if self.spent_count >= self.plain_below {
            if self.is_ready() {
                let completion = Completion(self.next);
                self.next = self.next.wrapping_add(1);
                return Some(completion);
            }
            if self.is_repost_due() {
                return None;
            }
            self.plain_below = self.batch;
        }
        let first = self.completions.first();
        // SAFETY: the completion queue is alive, and the table is empty and has room for a batch.
        let count = unsafe { (self.poll)(self.cq, BATCH as c_int, first) };
        (count == 1 || self.keep_the_rest(count)).then_some(Completion(first))
    }

    /// Keeps all but the first completion of a poll, and says whether there was a first.
    #[cold]
    #[inline(never)]
    fn keep_the_rest(&mut self, count: c_int) -> bool {
        if count > 0 {
            let first = self.completions.first();
            (self.next, self.end) = (first.wrapping_add(1), first.wrapping_add(count as usize));
            self.plain_below = 0;
        } else if count < 0 {
            self.fail("the receive completion queue failed");
        }
        count > 0
    }

    /// Lends a completion's message with its immediate data, or gives `None` if it failed.
    ///
    /// # Safety
    /// [`Self::next`] has just given the completion, and `prefix` is the shape's.
    #[inline(always)]
    pub(crate) unsafe fn take(
        &mut self,
        Completion(completion): Completion,
        prefix: u32,
    ) -> Option<(&[u8], u32)> {
        // SAFETY: the provider filled the completion. When it succeeded, `wr_id` is a slot that the
        // card has given back, and `byte_len` counts the prefix and is within the buffer.
        unsafe {
            if (*completion).status != IBV_WC_SUCCESS {
                self.fail_with(completion);
                return None;
            }
            let len = ((*completion).byte_len - prefix) as usize;
            let payload = (*self.spend(completion)).payload;
            Some((slice::from_raw_parts(payload.as_ptr(), len), immediate_of(completion)))
        }
    }

    /// # Safety
    /// The provider filled the completion.
    #[cold]
    unsafe fn fail_with(&mut self, completion: *const sys::ibv_wc) {
        // SAFETY: the status is set in every completion.
        self.fail(describe(unsafe { (*completion).status }));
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

    /// Looks at all that has arrived before it posts, which is the only way to see a dry ring, and
    /// returns whether it saw one. A batch is made ready, so any backlog is met with a repost due.
    #[inline(never)]
    pub(crate) fn catch_up(&mut self) -> bool {
        let was_dry = self.gather(self.batch as usize);
        self.repost();
        was_dry
    }

    /// Empties the completion queue, makes at most `limit` completions ready and keeps the rest as
    /// a backlog. Returns whether the card has been left with no buffer.
    fn gather(&mut self, limit: usize) -> bool {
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
        (self.backlog, self.plain_below) = (waiting.saturating_sub(limit), 0);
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
