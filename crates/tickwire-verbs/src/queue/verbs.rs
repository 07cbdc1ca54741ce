//! Posting and polling through the provider, by the extended verbs or the classic ones.

use std::ffi::c_int;
use std::mem::MaybeUninit;
use std::ptr::null_mut;

use super::memory::Table;
use super::resources::{Cq, Resources};
use super::shape::Shape;
use crate::Error;
use crate::failure::describe;
use crate::sys::{self, Zeroed, ibv_send_flags as Flag, ibv_wc_status::IBV_WC_SUCCESS};

const POLL_FAILED: &str = "the completion queue failed";

/// Where datagrams go.
#[derive(Clone, Copy)]
pub(super) struct Destination {
    pub(super) handle: *mut sys::ibv_ah,
    pub(super) queue_pair: u32,
    pub(super) qkey: u32,
}

/// One message, in a buffer that stays as it is until the post returns if the message is inline,
/// and otherwise until the send completes.
#[derive(Clone, Copy)]
pub(super) struct Outgoing {
    pub(super) start: *mut u8,
    pub(super) len: usize,
    pub(super) is_inline: bool,
    /// RC only.
    pub(super) immediate: u32,
}

/// What a successful receive completion says.
#[derive(Clone, Copy)]
pub(super) struct Arrival {
    /// With the prefix, on UD.
    pub(super) len: u32,
    pub(super) immediate: u32,
    pub(super) ticks: u64,
}

/// What a poll found: a completion, none, or why the queue pair has stopped.
pub(super) type Polled<T> = Result<Option<T>, &'static str>;

/// Posts one send at a time.
pub(super) struct Poster {
    /// Null without the extended verbs.
    extended: *mut sys::ibv_qp_ex,
    flags: u32,
    key: u32,
    pub(super) destination: Destination,
    queue_pair: *mut sys::ibv_qp,
    post: sys::PostSend,
}

impl Poster {
    pub(super) fn new(resources: &Resources) -> Result<Self, Error> {
        Ok(Self {
            extended: resources.extended,
            flags: 0,
            key: resources.buffers().1,
            destination: Destination { handle: null_mut(), queue_pair: 0, qkey: 0 },
            queue_pair: resources.queue_pair,
            post: resources.calls()?.0,
        })
    }

    pub(super) fn is_extended(&self) -> bool {
        !self.extended.is_null()
    }

    /// Says whether the sends that follow ask for a completion.
    pub(super) fn signal(&mut self, is_on: bool) {
        self.flags = if is_on { Flag::IBV_SEND_SIGNALED } else { 0 };
    }

    #[inline(always)]
    fn flags(&self, message: &Outgoing) -> u32 {
        self.flags | if message.is_inline { Flag::IBV_SEND_INLINE } else { 0 }
    }

    /// Returns whether the provider took the message.
    ///
    /// # Safety
    /// The queue pair is extended, has a free slot, and is of the kind that `UD` says.
    #[inline(always)]
    pub(super) unsafe fn post_extended<const UD: bool>(&self, message: Outgoing) -> bool {
        let queue = self.extended;
        // SAFETY: a provider that grants a kind of send fills in every call that it needs.
        unsafe {
            // Soft-RoCE needs the inline flag here, although the call below says the same.
            (*queue).wr_flags = self.flags(&message);
            (*queue).wr_start.unwrap_unchecked()(queue);
            if UD {
                (*queue).wr_send.unwrap_unchecked()(queue);
                let Destination { handle, queue_pair, qkey } = self.destination;
                (*queue).wr_set_ud_addr.unwrap_unchecked()(queue, handle, queue_pair, qkey);
            } else {
                (*queue).wr_send_imm.unwrap_unchecked()(queue, message.immediate.to_le());
            }
            let Outgoing { start, len, .. } = message;
            if message.is_inline {
                (*queue).wr_set_inline_data.unwrap_unchecked()(queue, start.cast(), len);
            } else {
                let address = start.expose_provenance() as u64;
                (*queue).wr_set_sge.unwrap_unchecked()(queue, self.key, address, len as u32);
            }
            (*queue).wr_complete.unwrap_unchecked()(queue) == 0
        }
    }

    /// Returns whether the provider took the message.
    ///
    /// # Safety
    /// The queue pair has a free slot, and is of the kind that `UD` says.
    pub(super) unsafe fn post_classic<const UD: bool>(&self, message: Outgoing) -> bool {
        let addr = message.start.expose_provenance() as u64;
        let mut part = sys::ibv_sge { addr, length: message.len as u32, lkey: self.key };
        let mut work = sys::ibv_send_wr::zeroed();
        // Some cards read a part of length 0 as one of 2 GiB.
        (work.sg_list, work.num_sge) = (&raw mut part, c_int::from(message.len > 0));
        work.send_flags = self.flags(&message);
        if UD {
            work.opcode = sys::ibv_wr_opcode::IBV_WR_SEND;
            work.wr.ud.ah = self.destination.handle;
            work.wr.ud.remote_qpn = self.destination.queue_pair;
            work.wr.ud.remote_qkey = self.destination.qkey;
        } else {
            work.opcode = sys::ibv_wr_opcode::IBV_WR_SEND_WITH_IMM;
            work.__bindgen_anon_1.imm_data = message.immediate.to_le();
        }
        // SAFETY: the caller's promise, and the request outlives the call.
        unsafe { (self.post)(self.queue_pair, &mut work, &mut null_mut()) == 0 }
    }
}

/// Takes one completion at a time.
pub(super) struct Poller {
    cq: Cq,
    read_ticks: unsafe extern "C" fn(*mut sys::ibv_cq_ex) -> u64,
    poll: sys::PollCq,
    /// Whether an extended poll goes on from one completion to the next, until it finds none or is
    /// ended. That is cheaper, and takes the end of the poll out of the way of the callback.
    stays_open: bool,
    is_open: bool,
}

impl Poller {
    /// With `may_stay_open`, call [`end`](Self::end) before the queue needs the room.
    pub(super) fn new(resources: &Resources, cq: Cq, may_stay_open: bool) -> Result<Self, Error> {
        extern "C" fn no_time(_: *mut sys::ibv_cq_ex) -> u64 {
            0
        }
        // SAFETY: a queue that is timed is extended.
        let read =
            cq.is_timed.then(|| unsafe { (*cq.raw.cast::<sys::ibv_cq_ex>()).read_completion_ts });
        // Providers with no thread domains hold a lock while a poll is open, and Soft-RoCE's loses a
        // completion if a poll is ended after it has found none.
        let stays_open = may_stay_open && !resources.parent_domain.is_null();
        let (read_ticks, poll) = (read.flatten().unwrap_or(no_time), resources.calls()?.2);
        Ok(Self { cq, read_ticks, poll, stays_open, is_open: false })
    }

    pub(super) fn is_extended(&self) -> bool {
        self.cq.is_extended
    }

    /// Polls by whichever calls the queue has. Of a send's completion only its presence matters.
    pub(super) fn poll(&mut self) -> Polled<Arrival> {
        if self.cq.is_extended {
            // SAFETY: the queue is extended.
            return unsafe { self.poll_extended::<false, true>() };
        }
        let mut done = sys::ibv_wc::zeroed();
        // SAFETY: the queue is alive, there is room for one completion, and any bits are an integer.
        let (count, immediate) =
            unsafe { ((self.poll)(self.cq.raw, 1, &mut done), done.__bindgen_anon_1.imm_data) };
        match (count, done.status) {
            (0, _) => Ok(None),
            (1, IBV_WC_SUCCESS) => Ok(Some(Arrival {
                len: done.byte_len,
                immediate: u32::from_le(immediate),
                ticks: 0,
            })),
            (1, status) => Err(describe(status, done.vendor_err)),
            _ => Err(POLL_FAILED),
        }
    }

    /// `UD` leaves the immediate data unread, and only `TIMED` reads the time.
    ///
    /// # Safety
    /// The queue is extended.
    #[inline(always)]
    pub(super) unsafe fn poll_extended<const UD: bool, const TIMED: bool>(
        &mut self,
    ) -> Polled<Arrival> {
        static OPTIONS: sys::ibv_poll_cq_attr = sys::ibv_poll_cq_attr { comp_mask: 0 };
        let cq = self.cq.raw.cast::<sys::ibv_cq_ex>();
        // SAFETY: the provider filled in the calls for the fields that the queue was made with, and
        // only reads the options. Fields are read only while the poll is open.
        unsafe {
            if self.is_open {
                let status = (*cq).next_poll.unwrap_unchecked()(cq);
                if status != 0 {
                    self.end();
                    return found_none(status);
                }
            } else {
                let status =
                    (*cq).start_poll.unwrap_unchecked()(cq, (&raw const OPTIONS).cast_mut());
                if status != 0 {
                    return found_none(status);
                }
                self.is_open = true;
            }
            if (*cq).status != IBV_WC_SUCCESS {
                return Err(self.end_failed());
            }
            let len = (*cq).read_byte_len.unwrap_unchecked()(cq);
            let immediate = if UD { 0 } else { (*cq).read_imm_data.unwrap_unchecked()(cq) };
            let ticks = if TIMED { (self.read_ticks)(cq) } else { 0 };
            if !self.stays_open {
                self.end();
            }
            Ok(Some(Arrival { len, immediate: u32::from_le(immediate), ticks }))
        }
    }

    /// Ends the poll if one is open, which tells the card that its completions have been taken.
    #[inline(always)]
    pub(super) fn end(&mut self) {
        if std::mem::take(&mut self.is_open) {
            let cq = self.cq.raw.cast::<sys::ibv_cq_ex>();
            // SAFETY: only an extended queue is ever open.
            unsafe { (*cq).end_poll.unwrap_unchecked()(cq) };
        }
    }

    /// # Safety
    /// The poll is open.
    #[cold]
    unsafe fn end_failed(&mut self) -> &'static str {
        let cq = self.cq.raw.cast::<sys::ibv_cq_ex>();
        // SAFETY: the caller's promise.
        let (status, vendor_err) =
            unsafe { ((*cq).status, (*cq).read_vendor_err.map_or(0, |read| read(cq))) };
        self.end();
        describe(status, vendor_err)
    }
}

impl Drop for Poller {
    /// The queue is destroyed after this, and a provider may need its lock for that.
    fn drop(&mut self) {
        self.end();
    }
}

#[inline(always)]
fn found_none(status: c_int) -> Polled<Arrival> {
    if status == libc::ENOENT { Ok(None) } else { Err(POLL_FAILED) }
}

/// One buffer's work request, which leads on to the next buffer's.
#[repr(C)]
struct Request {
    work: sys::ibv_recv_wr,
    part: sys::ibv_sge,
}

/// Posts runs of receive buffers, from requests that are built once.
pub(super) struct Reposter {
    requests: Table<Request>,
    queue_pair: *mut sys::ibv_qp,
    post: sys::PostRecv,
}

impl Reposter {
    pub(super) fn new(resources: &Resources, shape: &Shape) -> Result<Self, Error> {
        let (requests, (buffers, lkey)) =
            (Table::<Request>::new(shape.receive_depth as usize)?, resources.buffers());
        let first = buffers.expose_provenance() + shape.first_receive() - shape.prefix();
        for slot in 0..shape.receive_depth as usize {
            let (addr, length) = (first + slot * shape.stride(), shape.prefix() + shape.max_len);
            let part = sys::ibv_sge { addr: addr as u64, length: length as u32, lkey };
            // SAFETY: the request is inside the table, which never moves.
            unsafe {
                let request = requests.first().add(slot);
                let (next, sg_list) = (request.add(1).cast(), &raw mut (*request).part);
                let work = sys::ibv_recv_wr { wr_id: 0, next, sg_list, num_sge: 1 };
                request.write(Request { work, part });
            }
        }
        Ok(Self { requests, queue_pair: resources.queue_pair, post: resources.calls()?.1 })
    }

    /// Returns whether the provider took all of the `count` buffers from slot `first` on.
    ///
    /// # Safety
    /// There is at least one, they all exist, and neither the card nor a borrow holds any.
    #[inline]
    pub(super) unsafe fn post(&mut self, first: usize, count: usize) -> bool {
        // SAFETY: the caller's promise. The chain is cut only for the length of the call.
        unsafe {
            let first = self.requests.first().add(first);
            let last = first.add(count - 1);
            (*last).work.next = null_mut();
            let mut refused = MaybeUninit::uninit();
            let status = (self.post)(self.queue_pair, first.cast(), refused.as_mut_ptr());
            (*last).work.next = last.add(1).cast();
            status == 0
        }
    }
}
