//! The sending end of a feed, and the short path for a message that goes straight into one link.

mod beacon;
mod builder;
mod inbox;
mod outbox;
mod report;
mod rivals;
mod staged;
mod timeline;
mod upkeep;

use beacon::Beacon;
pub use builder::PublisherBuilder;
pub use inbox::Inbox;
use outbox::Outbox;
use report::OwnCounters;
pub use report::{PublisherCounters, PublisherEvent};

use rivals::Rivals;

use super::recovery::Store;
use super::wire::{MAX_PACKET, MESSAGE_HEAD, Stamp};
use super::{RepairShares, Tag};
use crate::clock::{Clock, Time};
use crate::link::{AnySender, LinkEvent, Sender};
use crate::stats::{Board, Monitor};
use crate::{Error, SendError};

/// Numbers messages and sends them to every subscriber, without ever waiting for one.
///
/// Call [`poll`](Self::poll) regularly, since that sends the heartbeats. A publisher that is
/// dropped without [`close`](Self::close) looks like one that crashed: its feed goes stale.
#[derive(Debug)]
pub struct Publisher<L = AnySender> {
    link: L,
    stamp: Stamp,
    next: u64,
    /// A payload shorter than this goes straight into the link. Zero sends every one the long way.
    direct_limit: usize,
    /// A payload shorter than this can be staged as one packet with no further check.
    packet_limit: usize,
    has_latency: bool,
    /// Whether a poll has more to do than look at the time.
    has_chores: bool,
    clock: Clock,
    next_tick: Time,
    has_ended: bool,
    /// Whether the heartbeat that goes ahead of the first message has been dealt with.
    has_begun: bool,
    rivals: Rivals,
    /// Each line's change of state that the caller has had no room for.
    link_news: [Option<LinkEvent>; 2],
    beacon: Beacon,
    outbox: Outbox,
    /// Where a payload is written before it is split.
    long_payload: Box<[u8]>,
    store: Option<Store>,
    inbox: Option<inbox::Reader>,
    inbox_size: (usize, usize),
    counters: OwnCounters,
    board: Board<PublisherCounters>,
}

impl Publisher {
    /// Opens the feed at `url` with the default options.
    ///
    /// # Errors
    /// The endpoint cannot be opened.
    pub fn open(url: &str) -> Result<Self, Error> {
        Self::builder().open(url)
    }

    /// Starts from the default options.
    pub fn builder() -> PublisherBuilder {
        PublisherBuilder::new()
    }
}

impl<L: Sender> Publisher<L> {
    /// Publishes one message of up to [`max_len`](Self::max_len) bytes, and
    /// returns its sequence.
    ///
    /// # Errors
    /// Any [`SendError`]. Nothing was sent, and no sequence was used.
    #[inline(always)]
    pub fn try_publish(&mut self, tag: Tag, payload: &[u8]) -> Result<u64, SendError> {
        self.try_publish_with(tag, payload.len(), |buffer| buffer.copy_from_slice(payload))
    }

    /// Publishes a message that `fill` writes in place, and returns its sequence. `fill` gets
    /// exactly `len` bytes, and must write all of them.
    ///
    /// # Errors
    /// Any [`SendError`]. Nothing was sent and no sequence was used, though `fill` may have run.
    #[inline(always)]
    pub fn try_publish_with(
        &mut self,
        tag: Tag,
        len: usize,
        fill: impl FnOnce(&mut [u8]),
    ) -> Result<u64, SendError> {
        if len >= self.direct_limit || len >= MAX_PACKET {
            if len < self.packet_limit && len < MAX_PACKET {
                self.publish_staged(tag, len, fill)?;
            } else {
                fill(self.stage(len)?);
                self.commit(tag.payload_type, tag.key, tag.due, len)?;
            }
            return Ok(self.next - 1);
        }
        let (stamp, sequence, sent) = (self.stamp, self.next, self.time_of(tag));
        let write = |packet: &mut [u8]| fill(stamp.message(packet, sequence, tag, sent));
        self.link.try_send(MESSAGE_HEAD + len, write).map_err(|cause| self.count(cause))?;
        self.next = sequence + 1;
        Ok(sequence)
    }

    /// What the next message's packet says about when it was sent.
    #[inline(always)]
    fn time_of(&mut self, tag: Tag) -> i64 {
        if !self.has_latency {
            return 0;
        }
        let time = tag.due.unwrap_or_else(|| {
            let now = self.clock.now();
            self.beacon.timeline.time_message(now, self.next);
            now
        });
        self.clock.timestamp(time).as_nanos()
    }

    #[cold]
    fn count(&mut self, cause: SendError) -> SendError {
        self.counters.full.add(u64::from(cause == SendError::Full));
        cause
    }

    /// A handle through which other threads can publish. The first call allocates its queue.
    pub fn inbox(&mut self) -> Inbox {
        let (size, now) = (self.inbox_size, self.clock.now());
        let reader = self.inbox.get_or_insert_with(|| inbox::Reader::new(size, now));
        if self.has_ended {
            reader.close();
        }
        self.has_chores = true;
        reader.inbox()
    }

    /// The longest payload, which is 65,536 bytes on every link. One that does not fit a packet is
    /// split, under one sequence.
    pub fn max_len(&self) -> usize {
        super::MAX_MESSAGE_LEN
    }

    /// The sequence that the next message will have.
    pub fn next_sequence(&self) -> u64 {
        self.next
    }

    /// The number that labels this run in subscribers' events.
    pub fn epoch(&self) -> u64 {
        self.beacon.epoch()
    }

    /// The id of this run, which no other run shares, whatever its epoch.
    pub fn run(&self) -> u64 {
        self.stamp.run
    }

    /// A handle to each subscriber's share of repair, for any thread. With no `recovery` it is empty.
    pub fn repair_shares(&self) -> RepairShares {
        self.store.as_ref().map(|store| store.server.shares.clone()).unwrap_or_default()
    }

    /// A handle to the counters, for any thread.
    pub fn monitor(&self) -> Monitor<PublisherCounters> {
        self.board.monitor()
    }
}
