//! The receiving end of a feed: the loop over its link, and the short path for a packet in order.

mod builder;
#[allow(dead_code, reason = "nothing counts `recovered` yet")]
mod counters;
mod event;
mod hold;
mod run;
mod sequencer;
mod tracker;

pub use builder::{Start, SubscriberBuilder};
pub use counters::SubscriberCounters;
pub use event::Event;
use event::Outlet;
use run::Phase;
use sequencer::{Policy, Sequencer};

use super::{Health, Line, Message, TICK, wire};
use crate::Error;
use crate::clock::{Clock, Time};
use crate::latency::Recorder;
use crate::link::{AnyReceiver, Receiver};
use crate::stats::{Board, Monitor};

/// The most packets that one poll reads without delivering them, so that a flood cannot hold it.
const MAX_PACKETS: usize = 1024;

/// Follows a feed, and accounts for each of its sequences exactly once.
#[derive(Debug)]
pub struct Subscriber<L = AnyReceiver> {
    link: L,
    sequencer: Sequencer,
    meter: Meter,
    next_tick: Time,
    last_tick: Time,
    /// The wire version that was last refused by name.
    refused_version: u8,
    url: String,
    board: Board<SubscriberCounters>,
}

/// Times messages as they are delivered.
#[derive(Debug)]
struct Meter {
    clock: Clock,
    recorder: Option<Recorder>,
}

impl Meter {
    #[inline]
    fn record(&mut self, message: &Message<'_>) {
        if let Some(recorder) = &mut self.recorder
            && let Some(sent) = message.sent
        {
            recorder.record(self.clock.timestamp(self.clock.now()).nanos_since(sent));
        }
    }
}

impl Subscriber {
    /// Subscribes to the feed at `url` with the default options. Its publisher may start later.
    ///
    /// # Errors
    /// The endpoint cannot be opened.
    pub fn open(url: &str) -> Result<Self, Error> {
        Self::builder().open(url)
    }

    /// Starts from the default options.
    pub fn builder() -> SubscriberBuilder {
        SubscriberBuilder::new()
    }
}

impl<L: Receiver> Subscriber<L> {
    fn start(
        link: L,
        url: Option<&str>,
        policy: Policy,
        options: SubscriberBuilder,
    ) -> Result<Self, Error> {
        let histogram = options.latency.then_some("one_way");
        let (board, counters, recorder) = Board::open("subscriber", url, histogram);
        tracing::info!(url, stream = policy.stream, "subscribing");
        Ok(Self {
            link,
            sequencer: Sequencer::new(policy, counters),
            meter: Meter { clock: options.clock.unwrap_or_default(), recorder },
            next_tick: Time::ZERO,
            last_tick: Time::ZERO,
            refused_version: wire::VERSION,
            url: url.unwrap_or("its link").to_owned(),
            board,
        })
    }

    /// Delivers at most `limit` events, and returns how many. It never blocks.
    ///
    /// # Errors
    /// [`Error::WireVersion`], once, if the only publisher to be heard speaks another version. The
    /// subscriber can still be polled.
    #[inline]
    pub fn poll(
        &mut self,
        limit: usize,
        mut on_event: impl FnMut(Event<'_>),
    ) -> Result<usize, Error> {
        let mut room = limit;
        if !self.sequencer.is_plain || !self.read_in_order(&mut room, &mut on_event) {
            room = self.read_any(room, &mut on_event);
        }
        let now = self.meter.clock.now();
        if now >= self.next_tick {
            room = self.tick(now, room, &mut on_event)?;
        }
        Ok(limit - room)
    }

    /// Delivers packets for as long as each is the next in order. Returns false if one was not,
    /// having parked it.
    #[inline]
    fn read_in_order(&mut self, room: &mut usize, on_event: &mut impl FnMut(Event<'_>)) -> bool {
        let Self { link, sequencer, meter, .. } = self;
        let (limit, mut was_in_order) = (*room, true);
        while *room > 0 {
            let Some(packet) = link.try_recv() else { break };
            let next = sequencer.tracker.head;
            if let Some(message) = sequencer.stamp.match_message(packet, next) {
                sequencer.tracker.head = next + 1;
                *room -= 1;
                meter.record(&message);
                on_event(Event::Message(message));
            } else if let Some(batch) = sequencer.stamp.match_batch(packet, next)
                && batch.len() <= *room
            {
                sequencer.tracker.head = next + batch.len() as u64;
                *room -= batch.len();
                for message in batch.messages() {
                    meter.record(&message);
                    on_event(Event::Message(message));
                }
            } else {
                sequencer.park(packet);
                was_in_order = false;
                break;
            }
        }
        if *room != limit {
            sequencer.counters.delivered.add((limit - *room) as u64);
        }
        was_in_order
    }

    /// Reads packets of any kind and in any order. Returns how much of `room` is left.
    #[cold]
    fn read_any(&mut self, room: usize, on_event: &mut dyn FnMut(Event<'_>)) -> usize {
        self.in_full(room, on_event, |link, sequencer, out| {
            for _ in 0..MAX_PACKETS {
                if !sequencer.resume(out) {
                    return;
                }
                let Some(packet) = link.try_recv() else { return };
                sequencer.offer(packet, out);
                if sequencer.tracker.first_missing().is_some() {
                    sequencer.note_losses(link.losses());
                }
            }
        })
    }

    #[cold]
    fn tick(
        &mut self,
        now: Time,
        room: usize,
        on_event: &mut dyn FnMut(Event<'_>),
    ) -> Result<usize, Error> {
        if let Some(theirs) = self.sequencer.other_version.take()
            && std::mem::replace(&mut self.refused_version, theirs) != theirs
        {
            let peer = format!("the publisher on {}", self.url);
            let (ours, theirs) = (wire::VERSION.into(), theirs.into());
            return Err(Error::WireVersion { peer, ours, theirs });
        }
        if !self.sequencer.can_tick() {
            return Ok(room);
        }
        self.next_tick = now + TICK;
        let read_at = std::mem::replace(&mut self.last_tick, now);
        Ok(self.in_full(room, on_event, |link, sequencer, out| {
            if let Some(event) = link.maintain(now) {
                sequencer.notify(Event::Link { line: Line::A, event });
            }
            sequencer.note_losses(link.losses());
            sequencer.tick(now, read_at);
            sequencer.resume(out);
        }))
    }

    /// Runs `work` with the sequencer in charge. Returns how much of `room` is left.
    fn in_full(
        &mut self,
        room: usize,
        on_event: &mut dyn FnMut(Event<'_>),
        work: impl FnOnce(&mut L, &mut Sequencer, &mut Outlet<'_>),
    ) -> usize {
        let callback = &mut |event: Event<'_>| {
            if let Event::Message(message) = &event {
                self.meter.record(message);
            }
            on_event(event);
        };
        let mut out = Outlet { room, callback };
        self.sequencer.catch_up();
        work(&mut self.link, &mut self.sequencer, &mut out);
        self.sequencer.step_back();
        out.room
    }

    /// Whether [`Event::Ended`] has been delivered, and no new run has begun since.
    pub fn has_ended(&self) -> bool {
        self.sequencer.run.phase == Phase::Ended
    }

    /// A handle that tells any thread whether this feed is fit to trade on.
    pub fn health(&self) -> Health {
        self.sequencer.verdict.health()
    }

    /// Says that you have made up for every gap so far by your own means, so that
    /// [`Health`] stops reporting them.
    pub fn clear_gaps(&mut self) {
        self.sequencer.has_lost = false;
        self.sequencer.judge();
    }

    /// A handle to the counters and the one-way latency, for any thread.
    pub fn monitor(&self) -> Monitor<SubscriberCounters> {
        self.board.monitor()
    }
}
