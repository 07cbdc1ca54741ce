//! A publisher's options.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, SystemTime};

use super::Publisher;
use crate::Error;
use crate::clock::Clock;
use crate::feed::error::check;
use crate::feed::wire::INTERVALS;
use crate::link::{AnySender, Sender};

/// Options for a [`Publisher`].
#[derive(Debug)]
#[must_use]
pub struct PublisherBuilder {
    pub(super) stream: u16,
    pub(super) epoch: Option<u64>,
    pub(super) first_sequence: u64,
    pub(super) heartbeat: Duration,
    pub(super) latency: bool,
    pub(super) clock: Option<Clock>,
}

impl PublisherBuilder {
    pub(super) fn new() -> Self {
        Self {
            stream: 0,
            epoch: None,
            first_sequence: 1,
            heartbeat: Duration::from_millis(100),
            latency: true,
            clock: None,
        }
    }

    /// Tells this feed apart from others on the same link. The default is 0.
    pub fn stream(mut self, stream: u16) -> Self {
        self.stream = stream;
        self
    }

    /// Names this run. Subscribers follow a higher epoch at once, and never return to one that they
    /// have left. The default is the time of opening, in nanoseconds since 1970.
    pub fn epoch(mut self, epoch: u64) -> Self {
        self.epoch = Some(epoch);
        self
    }

    /// The time between heartbeats, from 1 ms to 60 s. The default is 100 ms. Subscribers learn it
    /// from the feed, and call it stale after five intervals of silence.
    pub fn heartbeat(mut self, interval: Duration) -> Self {
        self.heartbeat = interval;
        self
    }

    /// Whether each packet carries the time, which costs a clock read. The default is true.
    pub fn latency(mut self, is_on: bool) -> Self {
        self.latency = is_on;
        self
    }

    /// The clock for timers and timestamps.
    pub fn clock(mut self, clock: Clock) -> Self {
        self.clock = Some(clock);
        self
    }

    /// Opens the feed at `url`, and sends its first heartbeat.
    ///
    /// # Errors
    /// An option is outside its limits, or an endpoint cannot be opened.
    pub fn open(self, url: &str) -> Result<Publisher, Error> {
        self.check()?;
        Publisher::start(AnySender::open(url)?, Some(url), self)
    }

    /// Like [`open`](Self::open), on a link that you have made.
    ///
    /// # Errors
    /// As for [`open`](Self::open).
    pub fn over<L: Sender>(self, link: L) -> Result<Publisher<L>, Error> {
        self.check()?;
        Publisher::start(link, None, self)
    }

    fn check(&self) -> Result<(), Error> {
        check("heartbeat", self.heartbeat, INTERVALS)
    }
}

/// The time of day, moved on if this process has already used it.
pub(super) fn fresh_epoch() -> u64 {
    static LAST: AtomicU64 = AtomicU64::new(0);
    let now = SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_nanos() as u64);
    LAST.fetch_max(now, Ordering::Relaxed);
    LAST.fetch_add(1, Ordering::Relaxed)
}
