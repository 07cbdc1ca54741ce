//! A queue pair with all that it owns, shared by RC and UD.

mod create;
pub(crate) mod direct;
mod memory;
mod receive;
mod resources;
mod send;
mod shape;
mod verbs;

use std::{fmt, io};

pub use receive::Received;
pub(crate) use shape::Shape;

use self::memory::NodePreference;
use self::receive::ReceiveQueue;
use self::resources::Resources;
use self::send::SendQueue;
use self::verbs::Destination;
use crate::error::{Error, within};
use crate::{CardClock, Datapath, Device, Path, sys};

const MAX_LEN: u64 = 1 << 24;

/// The two queues point into the resources, so the three are made together and never parted.
/// The resources come last, so that they are dropped last.
pub(crate) struct QueuePair {
    pub(crate) sends: SendQueue,
    pub(crate) receives: ReceiveQueue,
    pub(crate) resources: Resources,
}

// SAFETY: a verbs object, even in a thread domain, asks only that one thread uses it at a time.
// Every pointer leads to memory that this owns.
unsafe impl Send for QueuePair {}

impl QueuePair {
    pub(crate) fn new(device: &Device, path: &Path, shape: Shape) -> Result<Self, Error> {
        device.check_path(path)?;
        within("the depth", shape.receive_depth, 1..=u32::MAX.into())?;
        within("the message size", shape.max_len as u64, 1..=MAX_LEN)?;
        if path.datapath == Datapath::Mlx5 {
            direct::check_device(device)?;
        }
        Self::near_the_card(device, || Self::build(device, path, shape))
    }

    /// The calling thread may be running anywhere, and what `work` touches belongs beside the card.
    pub(crate) fn near_the_card<T>(device: &Device, work: impl FnOnce() -> T) -> T {
        let _preference = device.numa_node().and_then(NodePreference::begin);
        work()
    }

    fn build(device: &Device, path: &Path, shape: Shape) -> Result<Self, Error> {
        let is_direct = path.datapath == Datapath::Mlx5;
        let (mut resources, shape) = create::queues(device, path.datapath, shape)?;
        resources.register(shape.bytes())?;
        let rings = is_direct.then(|| direct::rings(&resources, &shape)).transpose()?;
        let (send_rings, receive_rings) = rings.unzip();
        let sends = SendQueue::new(&resources, &shape, send_rings)?;
        let receives = ReceiveQueue::new(&resources, &shape, receive_rings)?;
        Ok(Self { sends, receives, resources })
    }

    /// Posts every receive for the first time.
    pub(crate) fn post_receives(&mut self) -> Result<(), Error> {
        self.receives.post_all();
        let refusal =
            |reason| Error::Verb { verb: "ibv_post_recv", cause: io::Error::other(reason) };
        self.receives.failure().map(refusal).map_or(Ok(()), Err)
    }

    /// Addresses every datagram of a UD queue pair. Call it once, before the first send.
    pub(crate) fn aim(
        &mut self,
        route: sys::ibv_ah_attr,
        queue_pair: u32,
        qkey: u32,
    ) -> Result<(), Error> {
        let handle = self.resources.create_address_handle(route)?;
        // SAFETY: the resources destroy the handle only after the queue pair.
        unsafe { self.sends.aim(Destination { handle, queue_pair, qkey }) }
    }

    /// The clock that gives meaning to the ticks of received messages.
    #[inline]
    pub(crate) fn clock(&self) -> CardClock {
        let is_timed = self.resources.receive_cq.is_timed;
        self.resources.device.clock().filter(|_| is_timed).unwrap_or_default()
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
