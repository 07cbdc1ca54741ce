//! The subscriber's state machine: packets in, events out, each sequence once.
//!
//! It knows no link and no clock. A packet that cannot be finished, because the caller's limit was
//! reached, is parked and taken up again by [`Sequencer::resume`].

use std::collections::VecDeque;
use std::time::Duration;

use super::Start;
use super::counters::LiveCounters;
use super::event::{Event, Outlet};
use super::hold::Hold;
use super::run::{Phase, Run};
use super::tracker::Tracker;
use crate::clock::Time;
use crate::feed::health::{Fault, Verdict};
use crate::feed::wire::{Beat, Body, MAX_PACKET, Packet, Refusal, Stamp};
use crate::feed::{Message, Source, touched};
use crate::link::Losses;

/// The most separate holes that are waited for at once.
const MAX_HOLES: usize = 4096;
/// The most events that wait for a poll. Packets and ticks stop well before it is reached.
const MAX_NOTICES: usize = 32;
/// A live feed is not believed to have jumped further than this.
const MAX_JUMP: u64 = 1 << 32;

/// What the builder decides.
#[derive(Clone, Copy, Debug)]
pub(super) struct Policy {
    pub(super) stream: u16,
    pub(super) start: Start,
    pub(super) hold_time: Duration,
    pub(super) hold_messages: usize,
    pub(super) hold_bytes: usize,
}

/// The caller's limit was reached after this many of a packet's messages.
#[derive(Clone, Copy, Debug)]
struct Blocked(usize);

#[derive(Debug)]
pub(super) struct Sequencer {
    /// Whether the next message in order can go straight to the caller, who then moves
    /// `tracker.head` past it and leaves the rest to [`Self::catch_up`].
    pub(super) is_plain: bool,
    pub(super) stamp: Stamp,
    pub(super) tracker: Tracker,
    /// `tracker.head` as this code last left it.
    known_head: u64,
    policy: Policy,
    pub(super) run: Run,
    hold: Hold,
    notices: VecDeque<Event<'static>>,
    parked: Option<(usize, Blocked)>,
    parking: Box<[u8]>,
    /// Whether a gap has been declared, and not made up for.
    pub(super) has_lost: bool,
    pub(super) verdict: Verdict,
    /// Another wire version, heard while no run was live.
    pub(super) other_version: Option<u8>,
    pub(super) counters: LiveCounters,
}

impl Sequencer {
    pub(super) fn new(policy: Policy, counters: LiveCounters) -> Self {
        Self {
            is_plain: false,
            stamp: Stamp::new(policy.stream, 0),
            tracker: Tracker::new(MAX_HOLES),
            known_head: 1,
            policy,
            run: Run::new(),
            hold: Hold::new(policy.hold_messages, policy.hold_bytes),
            notices: VecDeque::with_capacity(MAX_NOTICES),
            parked: None,
            parking: touched(MAX_PACKET),
            has_lost: false,
            verdict: Verdict::new(),
            other_version: None,
            counters,
        }
    }

    /// Takes over from the plain path, and accounts for what that has delivered.
    pub(super) fn catch_up(&mut self) {
        if std::mem::take(&mut self.is_plain) {
            self.run.heard |= self.tracker.head != self.known_head;
        }
    }

    /// Hands back to the plain path, if nothing is outstanding.
    pub(super) fn step_back(&mut self) {
        self.known_head = self.tracker.head;
        self.is_plain = self.run.phase == Phase::Live
            && self.is_complete()
            && self.parked.is_none()
            && self.notices.is_empty();
        self.judge();
    }

    fn is_complete(&self) -> bool {
        self.tracker.first_missing().is_none() && self.hold.first().is_none()
    }

    pub(super) fn judge(&mut self) {
        self.verdict.show(if self.has_lost || self.tracker.first_missing().is_some() {
            Some(Fault::Gap)
        } else if !matches!(self.run.phase, Phase::Live | Phase::Ending) {
            Some(Fault::Stale)
        } else {
            (self.run.source == Source::Down).then_some(Fault::SourceDown)
        });
    }

    /// Queues an event that has no place in the order of sequences.
    pub(super) fn notify(&mut self, event: Event<'static>) {
        self.notices.push_back(event);
    }

    /// Whether the events of one more tick would fit.
    pub(super) fn can_tick(&self) -> bool {
        self.notices.len() < MAX_NOTICES / 2
    }

    pub(super) fn tick(&mut self, now: Time, read_at: Time) {
        self.tracker.tick(now, read_at, self.policy.hold_time);
        // A parked packet means that the links were not read, so silence shows nothing.
        self.run.heard |= self.parked.is_some();
        if self.run.tick(now, read_at) {
            self.counters.stale.add(1);
            self.notify(Event::Stale { unknown_from: self.tracker.head });
        }
    }

    /// Takes in a packet. Call it only after `resume` has returned true.
    pub(super) fn offer(&mut self, bytes: &[u8], out: &mut Outlet<'_>) {
        if let Err(blocked) = self.accept(bytes, 0, out) {
            self.parking[..bytes.len()].copy_from_slice(bytes);
            self.parked = Some((bytes.len(), blocked));
        }
    }

    /// Keeps a packet for the next `resume`. Call it only while plain.
    #[cold]
    pub(super) fn park(&mut self, bytes: &[u8]) {
        match self.parking.get_mut(..bytes.len()) {
            Some(space) => {
                space.copy_from_slice(bytes);
                self.parked = Some((bytes.len(), Blocked(0)));
            }
            None => self.refuse(Refusal::Malformed),
        }
    }

    /// What the writer of a ring has overwritten will not come late, so it is not waited for.
    pub(super) fn note_losses(&mut self, losses: Losses) {
        if losses.lapped != self.counters.lapped.get() && self.tracker.first_missing().is_some() {
            self.tracker.give_up_below(u64::MAX);
        }
        self.counters.lapped.set(losses.lapped);
        self.counters.ring_dry.set(losses.ring_dry);
    }

    /// Delivers what is ready, and returns whether another packet can be taken.
    pub(super) fn resume(&mut self, out: &mut Outlet<'_>) -> bool {
        if let Some((len, Blocked(done))) = self.parked {
            let parking = std::mem::take(&mut self.parking);
            self.parked = self.accept(&parking[..len], done, out).err().map(|more| (len, more));
            self.parking = parking;
        }
        self.parked.is_none() && self.release(out)
    }

    /// Handles a packet, but for its first `done` messages. Doing so again changes nothing more.
    fn accept(&mut self, bytes: &[u8], done: usize, out: &mut Outlet<'_>) -> Result<(), Blocked> {
        let packet = match Packet::decode(bytes, self.stamp.stream) {
            Ok(packet) => packet,
            Err(refusal) => {
                self.refuse(refusal);
                return Ok(());
            }
        };
        if packet.epoch != self.stamp.epoch || self.run.phase == Phase::Waiting {
            if !self.run.yields_to(self.stamp.epoch, packet.epoch) {
                self.counters.other_epoch.add(1);
                return Ok(());
            }
            self.follow(&packet, out)?;
        } else if !self.is_possible(&packet) {
            self.refuse(Refusal::Malformed);
            return Ok(());
        }
        self.tracker.announce(packet.sequence);
        self.run.heard = true;
        if self.run.phase == Phase::Stale {
            self.run.phase = Phase::Live;
            self.notify(Event::Resumed);
        }
        match packet.body {
            Body::Message(message) => self.admit(message, out).then_some(()).ok_or(Blocked(0)),
            Body::Batch(records) => {
                let mut rest = records.messages().enumerate().skip(done);
                rest.try_for_each(|(at, one)| self.admit(one, out).then_some(()).ok_or(Blocked(at)))
            }
            Body::Beat(beat) => {
                self.hear(beat);
                Ok(())
            }
        }
    }

    fn refuse(&mut self, refusal: Refusal) {
        match refusal {
            Refusal::Foreign => self.counters.foreign.add(1),
            Refusal::OtherStream => self.counters.other_stream.add(1),
            Refusal::Malformed => self.counters.malformed.add(1),
            Refusal::Version(version) => {
                self.counters.foreign.add(1);
                if matches!(self.run.phase, Phase::Waiting | Phase::Stale) {
                    self.other_version = Some(version);
                }
            }
        }
    }

    /// Whether the run's publisher could have sent this. A real jump past the limit is believed
    /// once ignoring it has made the feed stale.
    fn is_possible(&self, packet: &Packet<'_>) -> bool {
        let (end, head) = (packet.end(), self.tracker.head);
        let ends_early = matches!(packet.body, Body::Beat(beat) if beat.ended) && end < head;
        match self.run.phase {
            _ if ends_early => false,
            Phase::Live => end <= head + MAX_JUMP,
            Phase::Ending | Phase::Ended => end <= head,
            Phase::Waiting | Phase::Stale => true,
        }
    }

    /// Settles the old run, then begins the packet's.
    fn follow(&mut self, packet: &Packet<'_>, out: &mut Outlet<'_>) -> Result<(), Blocked> {
        self.tracker.give_up_below(u64::MAX);
        if !self.release(out) {
            return Err(Blocked(0));
        }
        let (epoch, mut first) = (packet.epoch, 1);
        if self.run.phase == Phase::Waiting {
            if self.policy.start == Start::Live {
                first = packet.sequence;
            }
            self.notify(Event::Started { epoch, first });
        } else {
            let unknown_from = (self.run.phase != Phase::Ended).then_some(self.tracker.head);
            self.counters.restarts.add(1);
            self.notify(Event::Restarted { epoch, unknown_from });
        }
        self.run.leave(self.stamp.epoch);
        self.stamp.epoch = epoch;
        self.tracker.restart(first);
        Ok(())
    }

    fn hear(&mut self, beat: Beat) {
        if let Some(source) = self.run.hear(beat) {
            self.notify(Event::Source(source));
        }
        if beat.ended && self.run.phase == Phase::Live {
            self.run.phase = Phase::Ending;
        }
    }

    /// Delivers, holds or drops one message. Returns false if it must be offered again.
    fn admit(&mut self, message: Message<'_>, out: &mut Outlet<'_>) -> bool {
        let sequence = message.sequence;
        loop {
            if !self.release(out) {
                return false;
            }
            if !self.tracker.wants(sequence) {
                self.counters.duplicates.add(1);
                return true;
            }
            let is_late = sequence < self.tracker.head;
            let is_next = self.tracker.first_missing().unwrap_or(self.tracker.head) == sequence;
            if is_next || self.hold.push(message) {
                self.tracker.admit(sequence);
                self.counters.reordered.add(u64::from(is_late));
                if is_next {
                    self.judge();
                    out.emit(Event::Message(message));
                    self.counters.delivered.add(1);
                }
                return true;
            }
            self.tracker.give_up_oldest_below(sequence);
        }
    }

    /// Delivers notices, then held messages and gaps in order, then the end. Returns whether the
    /// caller has room for more, in which case the tracker has room for another hole.
    fn release(&mut self, out: &mut Outlet<'_>) -> bool {
        if self.policy.hold_time.is_zero() {
            self.tracker.give_up_below(u64::MAX);
        } else if self.tracker.is_full() {
            self.tracker.give_up_oldest_below(u64::MAX);
        }
        while out.room > 0 {
            self.judge();
            let wall = self.tracker.first_missing().unwrap_or(u64::MAX);
            if let Some(notice) = self.notices.pop_front() {
                out.emit(notice);
            } else if self.hold.first().is_some_and(|first| first < wall)
                && let Some(message) = self.hold.pop()
            {
                out.emit(Event::Message(message));
                self.counters.delivered.add(1);
            } else if let Some(lost) = self.tracker.take_lost() {
                let count = lost.end - lost.start;
                self.has_lost = true;
                self.counters.gaps.add(1);
                self.counters.lost.add(count);
                out.emit(Event::Gap { first: lost.start, count });
            } else if self.run.phase == Phase::Ending && self.is_complete() {
                self.run.phase = Phase::Ended;
                self.judge();
                out.emit(Event::Ended { last: self.tracker.head - 1 });
            } else {
                return true;
            }
        }
        false
    }
}
