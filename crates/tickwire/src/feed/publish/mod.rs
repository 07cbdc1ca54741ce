//! The sending end of a feed.

mod beacon;
mod builder;
mod report;

use std::time::{Duration, Instant};

use beacon::Beacon;
pub use builder::PublisherBuilder;
use report::LiveCounters;
pub use report::{PublisherCounters, PublisherEvent};

use super::wire::{Batch, MAX_PACKET, MESSAGE_HEAD, Stamp};
use super::{FeedError, Line, Source, TICK, Tag, touched};
use crate::clock::{Clock, Time};
use crate::link::{AnySender, Sender};
use crate::stats::{Board, Monitor};
use crate::{Error, SendError};

/// How long [`Publisher::close`] waits for a link that has no room.
const CLOSE_LIMIT: Duration = Duration::from_secs(5);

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
    has_latency: bool,
    clock: Clock,
    next_tick: Time,
    has_ended: bool,
    beacon: Beacon,
    /// Room for the largest packet that the link carries.
    scratch: Box<[u8]>,
    counters: LiveCounters,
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
    fn start(link: L, url: Option<&str>, options: PublisherBuilder) -> Result<Self, Error> {
        let epoch = options.epoch.unwrap_or_else(builder::fresh_epoch);
        let max_packet = link.max_len().min(MAX_PACKET);
        let (board, counters, _) = Board::open("publisher", url, None);
        let mut publisher = Self {
            link,
            stamp: Stamp::new(options.stream, epoch),
            next: options.first_sequence,
            direct_limit: max_packet - MESSAGE_HEAD + 1,
            has_latency: options.latency,
            clock: options.clock.unwrap_or_default(),
            next_tick: Time::ZERO,
            has_ended: false,
            beacon: Beacon::new(options.heartbeat),
            scratch: touched(max_packet),
            counters,
            board,
        };
        publisher.beat(publisher.clock.now());
        tracing::info!(url, stream = options.stream, epoch, "publishing");
        Ok(publisher)
    }

    /// Publishes one message, and returns its sequence.
    ///
    /// # Errors
    /// Any [`SendError`]. Nothing was sent, and no sequence was used.
    #[inline]
    pub fn try_publish(&mut self, tag: Tag, payload: &[u8]) -> Result<u64, SendError> {
        self.try_publish_with(tag, payload.len(), |buffer| buffer.copy_from_slice(payload))
    }

    /// Publishes a message that `fill` writes in place, and returns its sequence. `fill` gets
    /// exactly `len` bytes, and must write all of them.
    ///
    /// # Errors
    /// Any [`SendError`]. Nothing was sent and no sequence was used, though `fill` may have run.
    #[inline]
    pub fn try_publish_with(
        &mut self,
        tag: Tag,
        len: usize,
        fill: impl FnOnce(&mut [u8]),
    ) -> Result<u64, SendError> {
        if len >= self.direct_limit || len >= MAX_PACKET {
            return Err(self.refusal(len));
        }
        let (stamp, sequence, sent) = (self.stamp, self.next, self.time_of(tag));
        let write = |packet: &mut [u8]| fill(stamp.message(packet, sequence, tag, sent));
        self.link.try_send(MESSAGE_HEAD + len, write).map_err(|cause| self.count(cause))?;
        self.next = sequence + 1;
        Ok(sequence)
    }

    /// Packs as many of `messages` as fit into one packet, at most 256, and sends it at once.
    /// Returns how many were taken from the front: offer the rest again. All carry the first's time.
    ///
    /// # Errors
    /// Any [`SendError`]. Nothing was sent, and no sequence was used.
    #[inline]
    pub fn try_publish_batch<P: AsRef<[u8]>>(
        &mut self,
        messages: impl IntoIterator<Item = (Tag, P)>,
    ) -> Result<usize, SendError> {
        let mut messages = messages.into_iter();
        let Some((tag, payload)) = messages.next() else { return Ok(0) };
        let sent = self.time_of(tag);
        let mut batch = Batch::new(&mut self.scratch);
        if self.has_ended || !batch.push(tag, payload.as_ref()) {
            return self.try_publish(tag, payload.as_ref()).map(|_| 1);
        }
        messages.all(|(tag, payload)| batch.push(tag, payload.as_ref()));
        let (len, count) = batch.finish(&self.stamp, self.next, sent);
        let write = |packet: &mut [u8]| packet.copy_from_slice(&self.scratch[..len]);
        self.link.try_send(len, write).map_err(|cause| self.count(cause))?;
        self.next += count as u64;
        Ok(count)
    }

    #[inline]
    fn time_of(&self, tag: Tag) -> i64 {
        if !self.has_latency {
            return 0;
        }
        self.clock.timestamp(tag.due.unwrap_or_else(|| self.clock.now())).as_nanos()
    }

    #[cold]
    fn refusal(&self, len: usize) -> SendError {
        let too_large = SendError::TooLarge { len, max: self.max_len() };
        if self.has_ended { SendError::Closed } else { too_large }
    }

    #[cold]
    fn count(&mut self, cause: SendError) -> SendError {
        self.counters.full.add(u64::from(cause == SendError::Full));
        cause
    }

    /// Sends heartbeats and does the link's housekeeping. Delivers at most `limit` events, and
    /// returns how many. Call it at least once a heartbeat interval, and best every millisecond.
    ///
    /// # Errors
    /// None at present: a link that fails recovers by itself, and says so in an event.
    #[inline]
    pub fn poll(
        &mut self,
        limit: usize,
        mut on_event: impl FnMut(PublisherEvent),
    ) -> Result<usize, Error> {
        self.counters.published.set(self.next - 1);
        let now = self.clock.now();
        Ok(if now < self.next_tick { 0 } else { self.tick(now, limit, &mut on_event) })
    }

    #[cold]
    fn tick(&mut self, now: Time, limit: usize, on_event: &mut dyn FnMut(PublisherEvent)) -> usize {
        self.next_tick = now + TICK;
        let event = if limit > 0 { self.link.maintain(now) } else { None };
        self.beat(now);
        event.map(|event| on_event(PublisherEvent::Link { line: Line::A, event })).iter().len()
    }

    fn beat(&mut self, now: Time) {
        let Some(beat) = self.beacon.poll(now, self.next) else { return };
        let packet = self.stamp.beat(self.next, beat);
        if self.link.try_send(packet.len(), |buffer| buffer.copy_from_slice(&packet)).is_ok() {
            self.beacon.sent(now, self.next);
            self.counters.heartbeats.add(1);
        }
    }

    /// Tells subscribers the state of your upstream, at once and in every later heartbeat.
    pub fn set_source(&mut self, source: Source) {
        self.beacon.set_source(source);
        self.beat(self.clock.now());
    }

    /// Ends the feed without blocking. Keep polling until [`is_finished`](Self::is_finished), so
    /// that the end is announced several times.
    pub fn end(&mut self) {
        (self.has_ended, self.direct_limit) = (true, 0);
        self.counters.published.set(self.next - 1);
        self.beacon.end();
        self.beat(self.clock.now());
    }

    /// Whether the feed has ended, and subscribers need nothing more from this publisher.
    pub fn is_finished(&self) -> bool {
        self.beacon.has_announced_end()
    }

    /// Ends the feed, and blocks until it is finished, which takes about 40 ms. With a
    /// [`ManualClock`](crate::clock::ManualClock), use [`end`](Self::end) instead.
    ///
    /// # Errors
    /// [`FeedError::EndNotAnnounced`] if the link has no room for 5 s.
    pub fn close(mut self) -> Result<(), Error> {
        self.end();
        let deadline = Instant::now() + CLOSE_LIMIT;
        while !self.is_finished() {
            if Instant::now() > deadline {
                return Err(FeedError::EndNotAnnounced.into());
            }
            std::thread::sleep(TICK);
            self.poll(usize::MAX, |_| {})?;
        }
        Ok(())
    }

    /// The largest payload in bytes.
    pub fn max_len(&self) -> usize {
        self.scratch.len() - MESSAGE_HEAD
    }

    /// The sequence that the next message will have.
    pub fn next_sequence(&self) -> u64 {
        self.next
    }

    /// The number that names this run.
    pub fn epoch(&self) -> u64 {
        self.stamp.epoch
    }

    /// A handle to the counters, for any thread.
    pub fn monitor(&self) -> Monitor<PublisherCounters> {
        self.board.monitor()
    }
}
