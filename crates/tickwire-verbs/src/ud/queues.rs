//! The UD queue pairs that send to a group and receive from one.

use std::thread;
use std::time::Duration;

use crate::error::{Error, within};
use crate::queue::{QueuePair, Received, Shape};
use crate::{CardClock, Device, LinkLayer, Membership, Path, PostError, attributes, self_test};

/// The largest datagram on any fabric. A ConnectX takes one this large whatever its port's MTU, and
/// fails the queue pair if the buffer is smaller.
const MAX_DATAGRAM: usize = 4096;
/// How many milliseconds a sender that is dropped waits for its queue to empty.
const LINGER_MS: u32 = 100;

fn open(
    device: &Device,
    path: &Path,
    group: &Membership,
    shape: Shape,
) -> Result<QueuePair, Error> {
    let (asked, given) = (path.service_level.get(), group.address.sl);
    if device.port(path.port)?.link_layer == LinkLayer::InfiniBand && asked != given {
        return Err(Error::ServiceLevel { asked, given });
    }
    self_test::run_once(device, path, true)?;
    let mut pair = QueuePair::new(device, path, shape)?;
    for step in attributes::ud(path, group.qkey) {
        pair.resources.modify(step)?;
    }
    Ok(pair)
}

/// Sends datagrams to a multicast group. It is not attached, so it never hears itself.
#[derive(Debug)]
pub struct UdSender(QueuePair);

impl UdSender {
    /// Makes a queue pair with at least `depth` slots for datagrams of up to `max_len` bytes.
    ///
    /// On RoCE the path gives the service level, traffic class and GID. On InfiniBand the group
    /// does, and the path's service level must be the same.
    ///
    /// # Errors
    /// `max_len` is above the port's MTU, where a send would succeed and carry nothing. Also a value
    /// out of range, a differing service level, a low memlock limit, or a verb that failed.
    pub fn new(
        device: &Device,
        path: &Path,
        group: &Membership,
        depth: u32,
        max_len: usize,
    ) -> Result<Self, Error> {
        let port = device.port(path.port)?;
        within("the datagram size", max_len as u64, 1..=port.active_mtu.into())?;
        let mut pair = open(device, path, group, Shape::ud(depth, 1, max_len))?;
        let mut address = group.address;
        if port.link_layer == LinkLayer::Ethernet {
            address.sl = path.service_level.get();
            address.grh.traffic_class = path.traffic_class;
            address.grh.sgid_index = path.gid_index;
        }
        pair.aim(address, group.queue_pair, group.qkey)?;
        Ok(Self(pair))
    }

    /// The largest datagram in bytes.
    #[inline]
    pub fn max_len(&self) -> usize {
        self.0.sends.max_len()
    }

    /// Sends the `len` bytes that `fill` writes.
    ///
    /// # Errors
    /// Any [`PostError`].
    #[inline(always)]
    pub fn try_send(&mut self, len: usize, fill: impl FnOnce(&mut [u8])) -> Result<(), PostError> {
        self.0.sends.try_send::<true>(len, 0, fill)
    }

    /// Frees the slots of completed sends and finds failures. Call it when idle.
    pub fn reap(&mut self) {
        self.0.sends.reap();
    }

    /// Stops the queue pair for good: every later send gives [`PostError::Failed`].
    pub fn stop(&mut self, reason: &'static str) {
        self.0.sends.fail(reason);
    }

    /// Why the queue pair has stopped, if it has.
    pub fn failure(&self) -> Option<&'static str> {
        self.0.sends.failure()
    }
}

impl Drop for UdSender {
    /// Destroying a queue pair discards what it has not sent. The last sends give no completion,
    /// so they get a further millisecond after the last that does.
    fn drop(&mut self) {
        for _ in 0..LINGER_MS {
            let done = self.failure().is_some() || self.0.sends.settle();
            thread::sleep(Duration::from_millis(1));
            if done {
                break;
            }
        }
    }
}

/// Receives a multicast group's datagrams, and posts its buffers again by itself.
#[derive(Debug)]
pub struct UdReceiver {
    pair: QueuePair,
    times_dry: u64,
    clock: CardClock,
}

impl UdReceiver {
    /// About how many bytes each slot pins, with the driver's own entries for it.
    pub const PINNED_PER_SLOT: u64 = MAX_DATAGRAM as u64 + 192;

    /// Makes a queue pair with `depth` buffers of 4,096 bytes, and attaches it to the group.
    ///
    /// # Errors
    /// A value out of range, a differing service level on InfiniBand, a low memlock limit, a
    /// device with no multicast, or a verb that failed.
    pub fn new(
        device: &Device,
        path: &Path,
        group: &Membership,
        depth: u32,
    ) -> Result<Self, Error> {
        let mut pair = open(device, path, group, Shape::ud(2, depth, MAX_DATAGRAM))?;
        pair.post_receives()?;
        pair.resources.attach(group.address.grh.dgid, group.address.dlid)?;
        Ok(Self { clock: pair.clock(), pair, times_dry: 0 })
    }

    /// Lends the next datagram. It starts on a cache line.
    #[inline(always)]
    pub fn try_recv(&mut self) -> Option<&[u8]> {
        Self::next::<false>(&mut self.pair, &mut self.times_dry).map(|datagram| datagram.bytes)
    }

    /// Lends the next datagram, with the time at which the card received it if the device keeps
    /// time. That is in nanoseconds on the host's monotonic clock.
    #[inline(always)]
    pub fn try_recv_timed(&mut self) -> Option<(&[u8], Option<u64>)> {
        let datagram = Self::next::<true>(&mut self.pair, &mut self.times_dry)?;
        Some((datagram.bytes, self.clock.host_nanos(datagram.ticks)))
    }

    #[inline(always)]
    fn next<'a, const TIMED: bool>(
        pair: &'a mut QueuePair,
        times_dry: &mut u64,
    ) -> Option<Received<'a>> {
        if pair.receives.is_repost_due() {
            *times_dry += u64::from(pair.receives.catch_up());
        }
        pair.receives.next_or_repost::<TIMED>()
    }

    /// Takes up the last [`Device::sync_clock`]. Call it at least as often as that is called.
    pub fn follow_clock(&mut self) {
        self.clock = self.pair.clock();
    }

    /// Whether every datagram that has arrived has been read.
    pub fn is_empty(&mut self) -> bool {
        self.times_dry += u64::from(self.pair.receives.catch_up());
        !self.pair.receives.has_arrived(1)
    }

    /// How often the card was found with no buffer. It drops datagrams silently while that lasts.
    pub fn times_dry(&self) -> u64 {
        self.times_dry
    }

    /// Why the queue pair has stopped, if it has.
    pub fn failure(&self) -> Option<&'static str> {
        self.pair.receives.failure()
    }
}
