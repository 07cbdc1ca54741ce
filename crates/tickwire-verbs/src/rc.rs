//! Reliable connections: a queue pair before and after it knows its peer.

use std::hash::{BuildHasher, RandomState};
use std::io;

use crate::error::{Error, within};
use crate::queue::{QueuePair, Shape};
use crate::{Device, LinkLayer, Path, PostError, RcAddress, Retry, attributes, sys};

/// The most that fits in four of mlx5's 64-byte blocks.
const INLINE: u32 = 236;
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
    /// Makes a queue pair with `depth` receive buffers of `max_len` bytes. The send queue has at
    /// least twice as many slots, since unsignalled sends hold up to half of it.
    ///
    /// # Errors
    /// A value is out of range for the device, the memlock limit is too low, or a verb failed.
    pub fn new(device: &Device, path: &Path, depth: u32, max_len: usize) -> Result<Self, Error> {
        within("the depth", depth, 1..=device.max_depth() / 2)?;
        let port = device.port(path.port)?;
        let gids = device.gids(path.port)?;
        let Some(entry) = gids.iter().find(|entry| entry.index == u32::from(path.gid_index)) else {
            let cause = io::Error::from_raw_os_error(libc::ENODATA);
            return Err(Error::Verb { verb: "ibv_query_gid", cause });
        };
        let shape = Shape {
            kind: sys::ibv_qp_type::IBV_QPT_RC,
            send_depth: (2 * depth).next_power_of_two().max(16),
            receive_depth: depth,
            max_len,
            prefix: 0,
            inline: INLINE,
        };
        let mut pair = QueuePair::new(device, path, shape)?;
        pair.resources.modify(attributes::rc_init(path))?;
        pair.post_receives()?;
        let queue_pair = pair.resources.number();
        let address = RcAddress {
            queue_pair,
            // A random start keeps out late packets of an earlier queue pair with this number.
            first_psn: RandomState::new().hash_one(queue_pair) as u32 & MAX_24_BITS,
            lid: port.lid,
            gid: entry.gid,
            needs_grh: port.needs_grh,
            mtu: port.active_mtu,
            max_len: max_len as u32,
        };
        Ok(Self { pair, path: *path, address, link_layer: port.link_layer })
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
        self.0.sends.try_send(len, Some(immediate), fill)
    }

    /// Sends an empty message and asks for its completion. Once [`reap`](Self::reap) returns true,
    /// the peer's card has it and everything before it.
    ///
    /// # Errors
    /// [`PostError::Full`] or [`PostError::Failed`].
    pub fn try_send_last(&mut self, immediate: u32) -> Result<(), PostError> {
        self.0.sends.try_send_last(immediate)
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

    /// Lends the next message and its immediate data. Its buffer is then spent.
    ///
    /// It does not poll while [a repost is due](Self::is_repost_due), so after `None` check for that.
    #[inline(always)]
    pub fn try_recv(&mut self) -> Option<(&[u8], u32)> {
        let receives = &mut self.0.receives;
        let completion = receives.next()?;
        // SAFETY: the completion is the latest, and RC has no prefix.
        unsafe { receives.take(completion, 0) }
    }

    /// Shows `keep` the immediate data of every message that waits, in order, and lets it change
    /// that data. A message for which it returns false is dropped, and its buffer is spent.
    pub fn look_ahead(&mut self, keep: impl FnMut(&mut u32) -> bool) {
        self.0.receives.sift(keep);
    }

    /// How many receive buffers wait for [`repost`](Self::repost).
    #[inline(always)]
    pub fn spent(&self) -> u32 {
        self.0.receives.spent()
    }

    /// Whether 16 buffers, or half the depth, are spent.
    #[inline(always)]
    pub fn is_repost_due(&self) -> bool {
        self.0.receives.is_repost_due()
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
