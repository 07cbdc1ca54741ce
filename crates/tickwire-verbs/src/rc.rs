//! Reliable connections: a queue pair before and after it knows its peer.

use std::hash::{BuildHasher, RandomState};

use crate::error::{Error, within};
use crate::queue::{QueuePair, Received, Shape};
use crate::{Device, LinkLayer, Path, PostError, RcAddress, Retry, attributes, self_test};

const MAX_24_BITS: u32 = 0xff_ffff;

/// An RC queue pair with every receive posted, waiting for its peer's address.
#[derive(Debug)]
pub struct UnconnectedRc {
    pair: QueuePair,
    path: Path,
    address: RcAddress,
    link_layer: LinkLayer,
}

impl UnconnectedRc {
    /// Makes a queue pair with `depth` receive buffers of `max_len` bytes. The send queue gets
    /// twice that many slots if the device can hold them, since unsignalled sends hold up to half.
    ///
    /// # Errors
    /// A value is out of range for the device, the memlock limit is too low, the direct path does
    /// not work here, or a verb failed.
    pub fn new(device: &Device, path: &Path, depth: u32, max_len: usize) -> Result<Self, Error> {
        let (link_layer, port_address) =
            (device.port(path.port)?.link_layer, device.address(path)?);
        self_test::run_once(device, path, false)?;
        let mut pair = QueuePair::new(device, path, Shape::rc(depth, max_len))?;
        pair.resources.modify(attributes::rc_init(path))?;
        pair.post_receives()?;
        let queue_pair = pair.resources.number();
        let address = RcAddress {
            queue_pair,
            // A random start keeps out late packets of an earlier queue pair with this number.
            first_psn: RandomState::new().hash_one(queue_pair) as u32 & MAX_24_BITS,
            max_len: max_len as u32,
            ..port_address
        };
        Ok(Self { pair, path: *path, address, link_layer })
    }

    /// What the peer needs in order to connect.
    pub fn address(&self) -> RcAddress {
        self.address
    }

    /// Moves the queue pair to ready-to-send. Send nothing until the peer has done the same.
    ///
    /// On RoCE this looks up the peer's Ethernet address, which can block for a second.
    ///
    /// # Errors
    /// A value is out of range, a verb failed, or an InfiniBand card did not take the service level.
    pub fn connect(self, remote: &RcAddress, retry: Retry) -> Result<RcQueuePair, Error> {
        within("the ack time-out", retry.ack_timeout, 1..=31)?;
        within("the retry count", retry.retries, 0..=7)?;
        within("the peer's queue pair", remote.queue_pair, 0..=MAX_24_BITS.into())?;
        within("the peer's first PSN", remote.first_psn, 0..=MAX_24_BITS.into())?;
        let Self { mut pair, path, address, link_layer } = self;
        pair.resources.modify(attributes::rc_receive(&path, &address, remote))?;
        pair.resources.modify(attributes::rc_send(&address, retry))?;
        // Soft-RoCE reads the level back as 0, whatever was set.
        if link_layer == LinkLayer::InfiniBand {
            let (asked, given) = (path.service_level.get(), pair.resources.service_level()?);
            if asked != given {
                return Err(Error::ServiceLevel { asked, given });
            }
        }
        pair.sends.lower_max_len(remote.max_len as usize);
        Ok(RcQueuePair(pair))
    }
}

/// A connected RC queue pair. Each message carries 32 bits of immediate data, little-endian.
///
/// The caller controls the flow: a send that finds no receive posted ends the connection.
#[derive(Debug)]
pub struct RcQueuePair(QueuePair);

impl RcQueuePair {
    /// The largest message that both ends can take.
    #[inline]
    pub fn max_len(&self) -> usize {
        self.0.sends.max_len()
    }

    /// Sends the `len` bytes that `fill` writes.
    ///
    /// # Errors
    /// Any [`PostError`].
    #[inline(always)]
    pub fn try_send(
        &mut self,
        len: usize,
        immediate: u32,
        fill: impl FnOnce(&mut [u8]),
    ) -> Result<(), PostError> {
        self.0.sends.try_send::<false>(len, immediate, fill)
    }

    /// Sends an empty message and asks for its completion. Once [`reap`](Self::reap) returns true,
    /// the peer's card has it and everything before it.
    ///
    /// # Errors
    /// [`PostError::Full`] or [`PostError::Failed`].
    pub fn try_send_last(&mut self, immediate: u32) -> Result<(), PostError> {
        self.0.sends.signal_next();
        self.try_send(0, immediate, |_| ())
    }

    /// How many slots of the send queue were free at the last [`reap`](Self::reap).
    #[inline]
    pub fn send_room(&self) -> usize {
        self.0.sends.room()
    }

    /// Frees the slots of completed sends, and says whether no completion is still due.
    /// A send that finds the queue full does this itself, so calling it when idle saves that delay.
    #[inline]
    pub fn reap(&mut self) -> bool {
        self.0.sends.settle()
    }

    /// Lends the next message. Its buffer is then spent.
    ///
    /// It does not poll while [a repost is due](Self::is_repost_due), so after `None` check for that.
    #[inline(always)]
    pub fn try_recv(&mut self) -> Option<Received<'_>> {
        self.0.receives.next::<false>()
    }

    /// A message's [`ticks`](Received::ticks) as nanoseconds on the host's monotonic clock, if the
    /// device keeps time.
    #[inline]
    pub fn host_nanos(&self, ticks: u64) -> Option<u64> {
        self.0.clock().host_nanos(ticks)
    }

    /// How many receive buffers wait for [`repost`](Self::repost).
    #[inline(always)]
    pub fn spent(&self) -> u32 {
        self.0.receives.spent()
    }

    /// Whether nothing more is received until the next [`repost`](Self::repost). That is so after
    /// 16 messages at most.
    #[inline(always)]
    pub fn is_repost_due(&self) -> bool {
        self.0.receives.is_repost_due()
    }

    /// Makes a repost due now, for a caller that has messages of its own to deliver first.
    pub fn pause(&mut self) {
        self.0.receives.pause();
    }

    /// Gives every spent buffer back to the card, in one call.
    #[inline]
    pub fn repost(&mut self) {
        self.0.receives.repost();
    }

    /// Why the queue pair has stopped, if it has. Messages that had arrived can still be read.
    #[inline]
    pub fn failure(&mut self) -> Option<&'static str> {
        self.0.failure()
    }
}
