//! A queue pair with all that it owns, shared by RC and UD.

mod memory;
mod receive;
mod resources;
mod send;

use std::{fmt, io};

pub(crate) use receive::ReceiveQueue;
pub(crate) use resources::Resources;
pub(crate) use send::SendQueue;

use crate::error::{Error, within};
use crate::sys::{self, ibv_wc_status as Status};
use crate::{Device, Path};

const CACHE_LINE: usize = 64;
const MAX_LEN: u64 = 1 << 24;

/// The kind and size of a queue pair.
#[derive(Clone, Copy)]
pub(crate) struct Shape {
    pub(crate) kind: sys::ibv_qp_type::Type,
    /// A power of two, and at least 2.
    pub(crate) send_depth: u32,
    pub(crate) receive_depth: u32,
    /// The largest payload in bytes.
    pub(crate) max_len: usize,
    /// Bytes that the card writes before each received payload.
    pub(crate) prefix: usize,
    /// The inline size to ask for first.
    pub(crate) inline: u32,
}

impl Shape {
    fn send_stride(&self) -> usize {
        self.max_len.next_multiple_of(CACHE_LINE)
    }

    /// The prefix ends where a cache line does, so that the payload starts on the next.
    fn receive_stride(&self) -> usize {
        self.prefix.next_multiple_of(CACHE_LINE) + self.send_stride()
    }

    /// One buffer a slot, and one more that all inline sends share.
    fn send_bytes(&self) -> usize {
        (self.send_depth as usize + 1) * self.send_stride()
    }

    fn bytes(&self) -> usize {
        self.send_bytes() + self.receive_depth as usize * self.receive_stride()
    }
}

/// The two queues point into the resources, so the three are made together and never parted.
pub(crate) struct QueuePair {
    pub(crate) sends: SendQueue,
    pub(crate) receives: ReceiveQueue,
    pub(crate) resources: Resources,
}

// SAFETY: verbs objects belong to no thread, and every pointer leads to memory that this owns.
unsafe impl Send for QueuePair {}

impl QueuePair {
    pub(crate) fn new(device: &Device, path: &Path, shape: Shape) -> Result<Self, Error> {
        device.check_path(path)?;
        within("the send depth", shape.send_depth, 2..=device.max_depth())?;
        within("the receive depth", shape.receive_depth, 1..=device.max_depth())?;
        within("the message size", shape.max_len as u64, 1..=MAX_LEN)?;
        let resources = Resources::new(device, &shape)?;
        let sends = SendQueue::new(&resources, &shape)?;
        Ok(Self { sends, receives: ReceiveQueue::new(&resources, &shape)?, resources })
    }

    /// Posts every receive for the first time.
    pub(crate) fn post_receives(&mut self) -> Result<(), Error> {
        self.receives.repost();
        let refusal =
            |reason| Error::Verb { verb: "ibv_post_recv", cause: io::Error::other(reason) };
        self.receives.failure().map(refusal).map_or(Ok(()), Err)
    }

    /// The send queue's reason comes first, since its failure flushes the receives too.
    #[inline]
    pub(crate) fn failure(&mut self) -> Option<&'static str> {
        let received = self.receives.failure();
        if received.is_some() {
            self.sends.reap();
        }
        self.sends.failure().or(received)
    }
}

impl fmt::Debug for QueuePair {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("QueuePair").field(&self.resources.number()).finish()
    }
}

/// A failed completion's status in words. The library's own table may be missing.
fn describe(status: Status::Type) -> &'static str {
    match status {
        Status::IBV_WC_RETRY_EXC_ERR => {
            "retries ran out: the peer is gone, the link is cut, or the partition does not reach it"
        }
        Status::IBV_WC_RNR_RETRY_EXC_ERR => "the peer had no receive posted",
        Status::IBV_WC_WR_FLUSH_ERR => "the queue pair went into the error state",
        Status::IBV_WC_LOC_LEN_ERR => "a message was larger than its buffer or the MTU",
        Status::IBV_WC_REM_INV_REQ_ERR => "the peer's card refused a message",
        Status::IBV_WC_REM_OP_ERR | Status::IBV_WC_REM_ACCESS_ERR => "the peer's card failed",
        Status::IBV_WC_LOC_PROT_ERR => "the card could not reach a buffer",
        Status::IBV_WC_LOC_QP_OP_ERR => "the card could not carry out a request",
        _ => "the card reported a fatal error",
    }
}
