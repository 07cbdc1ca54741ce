//! The lossy link: UD multicast, one datagram a packet.

mod group;
mod rejoiner;

use rustix::process::{Resource, getrlimit};
use rustix::thread::{CapabilitySet, capabilities};
use tickwire_shm::fork::LeakOnFork;
use tickwire_verbs::{LinkLayer, PostError, Role, UdReceiver, UdSender};

use self::group::{Group, Joined};
use self::rejoiner::{News, Rejoiner};
use crate::clock::Time;
use crate::error::RdmaError;
use crate::link::url::Url;
use crate::link::{LinkEvent, Losses, Receiver, Sender};
use crate::{Error, SendError};

const SEND_DEPTH: u32 = 512;
const RECEIVE_DEPTH: u32 = 2048;
/// A ring of the default size takes no more than this part of the memlock limit. Two lines can then
/// join again at once, when each has two rings, with room left for a connection to recovery.
const MEMLOCK_SHARES: u64 = 5;
const MAX_DEPTH: u32 = 32768;
/// A join's answer carries no MTU. This is the one that OpenSM gives a group unless told otherwise.
const INFINIBAND_GROUP_MTU: u32 = 2048;
/// How many calls of `maintain` a replaced receiver gets in which to run empty.
const DRAIN_CALLS: u32 = 100;

/// The publisher's end.
#[derive(Debug)]
pub(crate) struct RdmaSender {
    queue: LeakOnFork<UdSender>,
    rejoiner: Rejoiner<LeakOnFork<UdSender>>,
}

impl RdmaSender {
    pub(crate) fn open(mut url: Url<'_>) -> Result<Self, Error> {
        let (group, depth, max_len) = read(&mut url, Role::Sender)?;
        let joined = group.join()?;
        let info = joined.chosen.info;
        let max_len = max_len.unwrap_or(match info.link_layer {
            LinkLayer::InfiniBand => info.active_mtu.min(INFINIBAND_GROUP_MTU),
            _ => info.active_mtu,
        } as usize);
        if !joined.chosen.pkey.is_full() {
            tracing::warn!(
                "{}: this is a limited member, so only full members will hear it",
                url.text
            );
        }
        let build = move |Joined { chosen, membership }: &Joined| {
            let mtu = chosen.info.active_mtu as usize;
            if max_len > mtu {
                return Err(RdmaError::AboveMtu { port: chosen.port.name.clone(), max_len, mtu });
            }
            let depth = depth.unwrap_or(SEND_DEPTH);
            UdSender::new(&chosen.port.device, &chosen.path, membership, depth, max_len)
                .map(LeakOnFork::new)
                .map_err(RdmaError::of_verbs)
        };
        Ok(Self { queue: build(&joined)?, rejoiner: Rejoiner::start(group, joined, build)? })
    }
}

impl Sender for RdmaSender {
    #[inline]
    fn max_len(&self) -> usize {
        self.queue.max_len()
    }

    #[inline(always)]
    fn try_send(&mut self, len: usize, fill: impl FnOnce(&mut [u8])) -> Result<(), SendError> {
        match self.queue.try_send(len, fill) {
            Err(PostError::Full) => Err(SendError::Full),
            Err(PostError::TooLarge) => Err(SendError::TooLarge { len, max: self.max_len() }),
            // A queue pair that has stopped drops the packet, and `maintain` replaces it.
            _ => Ok(()),
        }
    }

    fn maintain(&mut self, _now: Time) -> Option<LinkEvent> {
        self.queue.reap();
        Some(match self.rejoiner.news(self.queue.failure())? {
            News::Down(cause) => {
                self.queue.stop(cause);
                LinkEvent::Down(cause)
            }
            News::Up(fresh) => self.rejoiner.replace(&mut self.queue, fresh),
        })
    }
}

/// A subscriber's end.
#[derive(Debug)]
pub(crate) struct RdmaReceiver {
    queue: LeakOnFork<UdReceiver>,
    /// The next queue pair, and how many more calls it waits for this one's last packets.
    successor: Option<(LeakOnFork<UdReceiver>, u32)>,
    /// How often the queue pairs that this one replaced were found with no buffer.
    earlier_dry: u64,
    rejoiner: Rejoiner<LeakOnFork<UdReceiver>>,
}

impl RdmaReceiver {
    pub(crate) fn open(mut url: Url<'_>) -> Result<Self, Error> {
        // `max-len` is the sender's, and is accepted so that both ends can share a URL.
        let (group, depth, _) = read(&mut url, Role::Receiver)?;
        let depth = depth.unwrap_or_else(|| default_receive_depth(url.text));
        let build = move |Joined { chosen, membership }: &Joined| {
            UdReceiver::new(&chosen.port.device, &chosen.path, membership, depth)
                .map(LeakOnFork::new)
                .map_err(RdmaError::of_verbs)
        };
        let joined = group.join()?;
        let queue = build(&joined)?;
        Ok(Self {
            queue,
            successor: None,
            earlier_dry: 0,
            rejoiner: Rejoiner::start(group, joined, build)?,
        })
    }
}

impl Receiver for RdmaReceiver {
    #[inline(always)]
    fn try_recv(&mut self) -> Option<&[u8]> {
        self.queue.try_recv()
    }

    #[inline(always)]
    fn try_recv_timed(&mut self) -> Option<(&[u8], Option<Time>)> {
        self.queue.try_recv_timed().map(|(packet, nanos)| (packet, nanos.map(Time::from_nanos)))
    }

    fn maintain(&mut self, _now: Time) -> Option<LinkEvent> {
        self.queue.follow_clock();
        let (fresh, calls_left) = match self.successor.take() {
            Some(waiting) => waiting,
            None => match self.rejoiner.news(self.queue.failure())? {
                News::Down(cause) => return Some(LinkEvent::Down(cause)),
                News::Up(fresh) => (fresh, DRAIN_CALLS),
            },
        };
        if calls_left > 0 && !self.queue.is_empty() {
            self.successor = Some((fresh, calls_left - 1));
            return None;
        }
        self.earlier_dry += self.queue.times_dry();
        Some(self.rejoiner.replace(&mut self.queue, fresh))
    }

    fn losses(&self) -> Losses {
        Losses { ring_dry: self.earlier_dry + self.queue.times_dry(), ..Losses::default() }
    }
}

fn default_receive_depth(url: &str) -> u32 {
    let is_exempt =
        capabilities(None).is_ok_and(|it| it.effective.contains(CapabilitySet::IPC_LOCK));
    let limit = getrlimit(Resource::Memlock).current.filter(|_| !is_exempt).unwrap_or(u64::MAX);
    let fits = limit / MEMLOCK_SHARES / UdReceiver::PINNED_PER_SLOT;
    // Below 64 the ring is no use, so it is better that opening fails and names the limit.
    let depth = fits.clamp(64, RECEIVE_DEPTH.into()) as u32;
    if depth < RECEIVE_DEPTH {
        tracing::warn!(
            "{url}: the memlock limit of {limit} bytes leaves room for {depth} receives, not \
             {RECEIVE_DEPTH}: raise it to 64 MiB to ride out longer bursts"
        );
    }
    depth
}

/// The group, `depth` and `max-len`.
fn read(url: &mut Url<'_>, role: Role) -> Result<(Group, Option<u32>, Option<usize>), Error> {
    let (depth, max_len) =
        (url.number("depth", 4..=MAX_DEPTH)?, url.number("max-len", 256..=4096)?);
    Ok((Group::read(url, role)?, depth, max_len))
}
