//! The receiving end of a feed: the loop over its link, and the short path for a packet in order.

mod assembly;
mod builder;
mod counters;
mod event;
mod hold;
mod inputs;
mod lines;
mod meter;
mod newest;
mod repair;
mod run;
mod sequencer;
mod tracker;

pub use builder::{Delivery, Start, SubscriberBuilder};
pub use counters::SubscriberCounters;
use event::Outlet;
pub use event::SubscriberEvent;
use inputs::{Inputs, MAX_PACKETS};
use meter::Meter;
use run::Phase;
use sequencer::Sequencer;

use super::error::needs_recovery;
use super::{Health, Message, Origin, TICK, wire};
use crate::Error;
use crate::clock::Time;
use crate::link::{AnyReceiver, Receiver};
use crate::stats::{Board, Monitor};

/// Follows a feed, and accounts for each of its sequences exactly once.
#[derive(Debug)]
pub struct Subscriber<L = AnyReceiver> {
    inputs: Inputs<L>,
    sequencer: Sequencer,
    meter: Meter,
    next_tick: Time,
    put_off_timers: bool,
    last_tick: Time,
    /// The wire version that was last refused by name.
    refused_version: u8,
    url: String,
    board: Board<SubscriberCounters>,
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
    #[inline(always)]
    pub fn poll(
        &mut self,
        limit: usize,
        mut on_event: impl FnMut(SubscriberEvent<'_>),
    ) -> Result<usize, Error> {
        let (mut count, is_done) = self.read_in_order(limit, &mut on_event);
        if !is_done {
            return self.poll_in_full(limit - count, &mut on_event).map(|more| count + more);
        }
        // A caller that has just been given a message gets on with it, and timers wait one poll.
        self.put_off_timers = count > 0 && !self.put_off_timers;
        if self.put_off_timers {
            return Ok(count);
        }
        let now = self.meter.clock.now();
        if now >= self.next_tick {
            count += self.tick(now, limit - count, &mut on_event)?;
        }
        Ok(count)
    }

    /// Delivers packets for as long as each is the next in order. Returns how many events that
    /// made, and false if anything else needs attention.
    #[inline(always)]
    fn read_in_order(
        &mut self,
        limit: usize,
        on_event: &mut impl FnMut(SubscriberEvent<'_>),
    ) -> (usize, bool) {
        let Self { inputs, sequencer, meter, .. } = self;
        let (mut count, mut is_done) = (0, sequencer.is_plain);
        while is_done && count < limit {
            let Some(packet) = inputs.line_a.try_recv() else { break };
            let next = sequencer.tracker.head;
            if let Some(message) = sequencer.stamp.match_message(packet, next) {
                sequencer.tracker.head = next + 1;
                if !meter.is_particular || meter.passes(sequencer, &message) {
                    count += 1;
                    on_event(SubscriberEvent::Message(message));
                    continue;
                }
            } else if let Some(more) = meter.read_batch(sequencer, packet, limit - count, on_event)
            {
                count += more;
            } else {
                sequencer.park(packet);
                is_done = false;
            }
            // A run of filtered messages must not hold the caller for ever.
            meter.detours = (meter.detours + 1) % MAX_PACKETS;
            if meter.detours == 0 {
                break;
            }
        }
        if count > 0 {
            sequencer.counters.delivered.add(count as u64);
        }
        (count, is_done)
    }

    /// Polls for packets of any kind and in any order.
    #[cold]
    fn poll_in_full(
        &mut self,
        room: usize,
        on_event: &mut dyn FnMut(SubscriberEvent<'_>),
    ) -> Result<usize, Error> {
        let count = self.in_full(room, on_event, Inputs::read);
        let now = self.meter.clock.now();
        self.sequencer.lines.now = now;
        Ok(count + if now < self.next_tick { 0 } else { self.tick(now, room - count, on_event)? })
    }

    #[cold]
    fn tick(
        &mut self,
        now: Time,
        room: usize,
        on_event: &mut dyn FnMut(SubscriberEvent<'_>),
    ) -> Result<usize, Error> {
        if let Some(theirs) = self.sequencer.other_version.take()
            && std::mem::replace(&mut self.refused_version, theirs) != theirs
        {
            let peer = format!("the publisher on {}", self.url);
            let (ours, theirs) = (wire::VERSION.into(), theirs.into());
            return Err(Error::WireVersion { peer, ours, theirs });
        }
        if !self.sequencer.can_tick() {
            return Ok(0);
        }
        self.next_tick = now + TICK;
        let read_at = std::mem::replace(&mut self.last_tick, now);
        Ok(self.in_full(room, on_event, |inputs, sequencer, out| {
            inputs.tick(sequencer, now, read_at);
            sequencer.resume(out);
        }))
    }

    /// Runs `work` with the sequencer in charge. Returns how many events that made.
    fn in_full(
        &mut self,
        room: usize,
        on_event: &mut dyn FnMut(SubscriberEvent<'_>),
        work: impl FnOnce(&mut Inputs<L>, &mut Sequencer, &mut Outlet<'_>),
    ) -> usize {
        let callback = &mut |event: SubscriberEvent<'_>| {
            if let SubscriberEvent::Message(message @ Message { origin: Origin::Live, .. }) = &event
            {
                self.meter.record(message);
            }
            on_event(event);
        };
        let mut out = Outlet { room, callback };
        self.sequencer.take_over();
        work(&mut self.inputs, &mut self.sequencer, &mut out);
        self.sequencer.step_back(self.inputs.is_plain());
        room - out.room
    }

    /// Whether [`SubscriberEvent::Ended`] has been delivered, and no new run has begun since.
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
