//! The receiving end of a feed: the loop over its link, and the short path for a packet in order.

mod assembly;
mod builder;
mod counters;
mod event;
mod hold;
mod inputs;
mod lines;
mod newest;
mod repair;
mod run;
mod sequencer;
mod tracker;

pub use builder::{Delivery, Start, SubscriberBuilder};
pub use counters::SubscriberCounters;
pub use event::Event;
use event::Outlet;
use inputs::{Inputs, MAX_PACKETS};
use run::Phase;
use sequencer::Sequencer;

use super::error::needs_recovery;
use super::{Health, Message, Origin, TICK, wire};
use crate::Error;
use crate::clock::{Clock, Time};
use crate::latency::Recorder;
use crate::link::{AnyReceiver, Receiver};
use crate::stats::{Board, Monitor};

/// Follows a feed, and accounts for each of its sequences exactly once.
#[derive(Debug)]
pub struct Subscriber<L = AnyReceiver> {
    inputs: Inputs<L>,
    sequencer: Sequencer,
    /// Whether the short path has to time or filter each message.
    is_particular: bool,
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
        self.sequencer.lines.now = now;
        if now >= self.next_tick {
            room = self.tick(now, room, &mut on_event)?;
        }
        Ok(limit - room)
    }

    /// Delivers packets for as long as each is the next in order. Returns false if one was not,
    /// having parked it.
    #[inline]
    fn read_in_order(&mut self, room: &mut usize, on_event: &mut impl FnMut(Event<'_>)) -> bool {
        let Self { inputs, sequencer, meter, is_particular, .. } = self;
        let (limit, mut was_in_order, mut filtered) = (*room, true, 0);
        while *room > 0 && filtered < MAX_PACKETS {
            let Some(packet) = inputs.line_a.try_recv() else { break };
            let next = sequencer.tracker.head;
            let mut deliver =
                |sequencer: &mut Sequencer, room: &mut usize, message: Message<'_>| {
                    sequencer.tracker.head = message.sequence + 1;
                    if *is_particular {
                        if !sequencer.wants_key(message.key) {
                            filtered += 1;
                            return sequencer.counters.filtered.add(1);
                        }
                        meter.record(&message);
                    }
                    *room -= 1;
                    on_event(Event::Message(message));
                };
            if let Some(message) = sequencer.stamp.match_message(packet, next) {
                deliver(sequencer, room, message);
            } else if let Some(batch) = sequencer.stamp.match_batch(packet, next)
                && batch.len() <= *room
            {
                batch.messages().for_each(|message| deliver(sequencer, room, message));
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
        self.in_full(room, on_event, Inputs::read)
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
        Ok(self.in_full(room, on_event, |inputs, sequencer, out| {
            inputs.tick(sequencer, now, read_at);
            sequencer.resume(out);
        }))
    }

    /// Runs `work` with the sequencer in charge. Returns how much of `room` is left.
    fn in_full(
        &mut self,
        room: usize,
        on_event: &mut dyn FnMut(Event<'_>),
        work: impl FnOnce(&mut Inputs<L>, &mut Sequencer, &mut Outlet<'_>),
    ) -> usize {
        let callback = &mut |event: Event<'_>| {
            if let Event::Message(message @ Message { origin: Origin::Live, .. }) = &event {
                self.meter.record(message);
            }
            on_event(event);
        };
        let mut out = Outlet { room, callback };
        self.sequencer.take_over();
        work(&mut self.inputs, &mut self.sequencer, &mut out);
        self.sequencer.step_back(self.inputs.is_plain());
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

    /// Asks for a snapshot, which comes as events of later polls. Live messages wait for it.
    ///
    /// # Errors
    /// The builder was given no `recovery`.
    pub fn request_snapshot(&mut self) -> Result<(), Error> {
        self.inputs.repair.as_ref().ok_or_else(|| needs_recovery("request_snapshot"))?;
        self.sequencer.want_snapshot();
        Ok(())
    }

    /// Why the recovery service is not connected, if it is not and an attempt has failed.
    pub fn recovery_error(&self) -> Option<&Error> {
        self.inputs.repair.as_ref()?.error.as_ref()
    }

    /// A handle to the counters and the one-way latency, for any thread.
    pub fn monitor(&self) -> Monitor<SubscriberCounters> {
        self.board.monitor()
    }
}
