//! A subscriber's options.

use std::time::Duration;

use super::Subscriber;
use super::sequencer::Policy;
use crate::Error;
use crate::clock::Clock;
use crate::feed::error::check;
use crate::link::{AnyReceiver, Receiver};

/// Where a subscriber begins in the first run that it hears.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Start {
    /// At the first sequence that it hears of, in a message or a heartbeat.
    #[default]
    Live,
    /// At sequence 1. Whatever it cannot get any more is a gap.
    Beginning,
}

/// Options for a [`Subscriber`].
#[derive(Debug)]
#[must_use]
pub struct SubscriberBuilder {
    stream: u16,
    start: Start,
    hold_time: Option<Duration>,
    hold_size: (usize, usize),
    pub(super) latency: bool,
    pub(super) clock: Option<Clock>,
}

impl SubscriberBuilder {
    pub(super) fn new() -> Self {
        Self {
            stream: 0,
            start: Start::Live,
            hold_time: None,
            hold_size: (4096, 1 << 20),
            latency: true,
            clock: None,
        }
    }

    /// The stream to follow. Any other on the link is counted and dropped. The default is 0.
    pub fn stream(mut self, stream: u16) -> Self {
        self.stream = stream;
        self
    }

    /// Where to begin. The default is [`Start::Live`].
    pub fn start(mut self, start: Start) -> Self {
        self.start = start;
        self
    }

    /// How long to wait for a missing message before declaring it lost, up to an hour. The default
    /// is 2 ms. With zero, a gap is declared as soon as it shows.
    pub fn hold_time(mut self, time: Duration) -> Self {
        self.hold_time = Some(time);
        self
    }

    /// How much may be held behind a missing message before that is declared lost. The default is
    /// 4,096 messages and 1 MiB of payload, and the most is 2^24 messages and 4 GiB.
    pub fn hold_size(mut self, messages: usize, bytes: usize) -> Self {
        self.hold_size = (messages, bytes);
        self
    }

    /// Whether to record each message's one-way latency, which costs a clock read. The default is
    /// true. Between hosts, the figures are only as good as the synchronisation of their clocks.
    pub fn latency(mut self, is_on: bool) -> Self {
        self.latency = is_on;
        self
    }

    /// The clock for timers and latency.
    pub fn clock(mut self, clock: Clock) -> Self {
        self.clock = Some(clock);
        self
    }

    /// Subscribes to the feed at `url`. Its publisher may start later.
    ///
    /// # Errors
    /// An option is outside its limits, or an endpoint cannot be opened.
    pub fn open(self, url: &str) -> Result<Subscriber, Error> {
        let policy = self.policy()?;
        Subscriber::start(AnyReceiver::open(url)?, Some(url), policy, self)
    }

    /// Like [`open`](Self::open), on a link that you have made.
    ///
    /// # Errors
    /// As for [`open`](Self::open).
    pub fn over<L: Receiver>(self, link: L) -> Result<Subscriber<L>, Error> {
        Subscriber::start(link, None, self.policy()?, self)
    }

    fn policy(&self) -> Result<Policy, Error> {
        let hold_time = self.hold_time.unwrap_or(Duration::from_millis(2));
        let (hold_messages, hold_bytes) = self.hold_size;
        check("hold_time", hold_time, Duration::ZERO..=Duration::from_secs(3600))?;
        check("hold_size", hold_messages, 1..=1 << 24)?;
        check("hold_size", hold_bytes as u64, 1..=1 << 32)?;
        Ok(Policy { stream: self.stream, start: self.start, hold_time, hold_messages, hold_bytes })
    }
}
