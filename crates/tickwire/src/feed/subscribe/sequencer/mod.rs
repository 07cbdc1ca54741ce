//! The subscriber's state machine: packets in, events out, each sequence once.
//!
//! It knows no link and no clock. `packets` decides what a packet means, `delivery` when each
//! message and gap goes to the caller, and `splice` how a snapshot joins the stream. A packet that
//! cannot be finished, because the caller's limit was reached, is parked for [`Sequencer::resume`].

mod delivery;
mod packets;
mod splice;

use std::collections::VecDeque;
use std::time::Duration;

use rustc_hash::FxHashSet;
pub(super) use splice::Splice;

use super::assembly::Assembly;
use super::counters::LiveCounters;
use super::event::{Outlet, SubscriberEvent};
use super::hold::Hold;
use super::lines::Lines;
use super::newest::Newest;
use super::run::{Phase, Run};
use super::tracker::Tracker;
use super::{Delivery, Start};
use crate::clock::Time;
use crate::feed::health::{Fault, Verdict};
use crate::feed::wire::{MAX_PACKET, Refusal, Stamp};
use crate::feed::{Line, Source};
use crate::link::Losses;
use crate::memory::{reserved, touched};

/// The most separate holes that are waited for at once.
const MAX_HOLES: usize = 4096;
/// The most events that wait for a poll. Packets and ticks stop well before it is reached.
const MAX_NOTICES: usize = 32;

/// What the builder decides.
#[derive(Clone, Copy, Debug)]
pub(super) struct Policy {
    pub(super) stream: u16,
    pub(super) start: Start,
    pub(super) delivery: Delivery,
    pub(super) hold_time: Duration,
    pub(super) hold_size: (usize, usize),
    pub(super) has_line_b: bool,
    pub(super) has_recovery: bool,
}

/// How a packet came.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Via {
    Line(Line),
    Repair,
    Snapshot,
}

/// The caller's limit was reached after this many of a packet's messages.
#[derive(Clone, Copy, Debug)]
struct Blocked(usize);

#[derive(Debug)]
pub(super) struct Sequencer {
    /// Whether the next message in order can go straight to the caller, who then moves
    /// `tracker.head` past it and leaves the rest to [`Self::take_over`].
    pub(super) is_plain: bool,
    pub(super) stamp: Stamp,
    pub(super) tracker: Tracker,
    /// The only keys that the caller wants, if it has named any.
    pub(super) keys: Option<Box<FxHashSet<u64>>>,
    /// `tracker.head` as this code last left it.
    known_head: u64,
    pub(super) policy: Policy,
    pub(super) run: Run,
    pub(super) lines: Lines,
    hold: Hold,
    /// Present for newest-first delivery.
    newest: Option<Newest>,
    assembly: Assembly,
    pub(super) splice: Splice,
    /// `tracker.head` when the snapshot was asked for.
    spliced_at: u64,
    need: splice::Need,
    /// A late joiner is being repaired up to the live stream. While that makes progress, nothing is
    /// given up, and what cannot be held is left to be repaired too.
    is_catching_up: bool,
    /// Whether the recovery service has sent anything since the last tick, and when it last had.
    progress: (bool, Time),
    notices: VecDeque<SubscriberEvent<'static>>,
    parked: Option<(usize, Via, Blocked)>,
    parking: Box<[u8]>,
    /// Whether a gap has been declared, and not made up for.
    pub(super) has_lost: bool,
    pub(super) verdict: Verdict,
    /// Another wire version, heard while no run was live.
    pub(super) other_version: Option<u8>,
    pub(super) counters: LiveCounters,
}

impl Sequencer {
    pub(super) fn new(
        policy: Policy,
        keys: Option<FxHashSet<u64>>,
        counters: LiveCounters,
    ) -> Self {
        let (messages, bytes) = policy.hold_size;
        Self {
            is_plain: false,
            stamp: Stamp::new(policy.stream, 0),
            tracker: Tracker::new(MAX_HOLES),
            keys: keys.map(Box::new),
            known_head: 1,
            policy,
            run: Run::new(),
            lines: Lines::new(policy.has_line_b),
            hold: Hold::new(messages, bytes),
            newest: (policy.delivery == Delivery::NewestFirst).then(|| Newest::new(messages)),
            assembly: Assembly::new(),
            splice: Splice::Off,
            spliced_at: 0,
            need: splice::Need::default(),
            is_catching_up: false,
            progress: (false, Time::ZERO),
            notices: reserved(MAX_NOTICES, SubscriberEvent::Resumed).into(),
            parked: None,
            parking: touched(MAX_PACKET),
            has_lost: false,
            verdict: Verdict::new(),
            other_version: None,
            counters,
        }
    }

    /// Takes over from the plain path, and accounts for what that has delivered.
    #[inline]
    pub(super) fn take_over(&mut self) {
        if std::mem::take(&mut self.is_plain) && self.tracker.head != self.known_head {
            self.run.heard = true;
            self.lines.keep_up(self.tracker.head);
        }
    }

    /// Hands back to the plain path, if nothing is outstanding and `is_allowed`.
    #[inline]
    pub(super) fn step_back(&mut self, is_allowed: bool) {
        self.known_head = self.tracker.head;
        self.is_plain = is_allowed
            && self.run.phase == Phase::Live
            && self.is_complete()
            && self.parked.is_none()
            && self.notices.is_empty();
        self.judge();
    }

    /// Whether every sequence heard of has been accounted for.
    #[inline]
    fn is_complete(&self) -> bool {
        !self.is_waiting() && self.hold.first().is_none()
    }

    #[inline]
    fn is_waiting(&self) -> bool {
        self.tracker.first_missing().is_some() || self.splice != Splice::Off
    }

    #[inline]
    pub(super) fn judge(&mut self) {
        self.verdict.show(if self.has_lost || self.is_waiting() {
            Some(Fault::Gap)
        } else if !matches!(self.run.phase, Phase::Live | Phase::Ending) {
            Some(Fault::Stale)
        } else {
            (self.run.source == Source::Down).then_some(Fault::SourceDown)
        });
    }

    #[inline]
    pub(super) fn wants_key(&self, key: u64) -> bool {
        self.keys.as_ref().is_none_or(|keys| keys.contains(&key))
    }

    /// Queues an event that has no place in the order of sequences.
    pub(super) fn notify(&mut self, event: SubscriberEvent<'static>) {
        self.notices.push_back(event);
    }

    /// Whether the events of one more tick would fit.
    pub(super) fn can_tick(&self) -> bool {
        self.notices.len() < MAX_NOTICES / 2
    }

    /// Runs the timers. Each is judged as of `read_at`, which came before a read of the links.
    pub(super) fn tick(&mut self, now: Time, read_at: Time) {
        // A parked packet means that the links were not read, so silence shows nothing.
        let is_parked = self.parked.is_some();
        if std::mem::take(&mut self.progress.0) || is_parked {
            self.progress.1 = now;
        }
        self.tracker.date(now);
        self.tick_splice(now, read_at);
        self.is_catching_up &=
            self.is_waiting() && self.progress.1 + self.policy.hold_time > read_at;
        if !self.is_deferring() {
            self.tracker.expire(read_at, self.policy.hold_time);
        }
        self.run.heard |= is_parked;
        if self.run.tick(now, read_at) {
            self.counters.stale.add(1);
            self.own_up_to_pieces();
            self.notify(SubscriberEvent::Stale { unknown_from: self.tracker.head });
        }
        let patience = (self.run.phase == Phase::Live && !is_parked).then(|| self.run.patience());
        for line in self.lines.tick(now, read_at, patience, &mut self.counters) {
            self.notices.extend(line.map(|line| SubscriberEvent::LineSilent { line }));
        }
    }

    /// Whether missing messages are left to the recovery service, however long they have waited.
    #[inline]
    fn is_deferring(&self) -> bool {
        self.is_catching_up || self.splice != Splice::Off
    }

    /// A message of which some pieces came has been heard of, though no later packet says so.
    fn own_up_to_pieces(&mut self) {
        if self.assembly.has_begun(self.tracker.head) && self.run.end.is_none() {
            self.tracker.extend(self.tracker.head + 1);
        }
    }

    /// Takes in what a line's link knows of its own losses.
    pub(super) fn explain(&mut self, line: Line, losses: Losses) {
        let was_lapped = self.lines.explain(line, losses, &mut self.counters);
        // What the writer of a ring has overwritten will not come late.
        if was_lapped && !self.policy.has_line_b && !self.policy.has_recovery {
            self.tracker.give_up_below(u64::MAX);
        }
    }

    /// Takes in a packet. Call it only after `resume` has returned true.
    #[inline]
    pub(super) fn offer(&mut self, bytes: &[u8], via: Via, out: &mut Outlet<'_>) {
        if let Err(blocked) = self.accept(bytes, via, 0, out) {
            self.park_at(bytes, via, blocked);
        }
    }

    /// Keeps a packet of line A for the next `resume`. Call it only while plain.
    #[cold]
    pub(super) fn park(&mut self, bytes: &[u8]) {
        self.park_at(bytes, Via::Line(Line::A), Blocked(0));
    }

    fn park_at(&mut self, bytes: &[u8], via: Via, blocked: Blocked) {
        let Some(space) = self.parking.get_mut(..bytes.len()) else {
            return self.refuse(Refusal::Malformed);
        };
        space.copy_from_slice(bytes);
        self.parked = Some((bytes.len(), via, blocked));
    }

    /// Delivers what is ready, and returns whether another packet can be taken.
    #[inline]
    pub(super) fn resume(&mut self, out: &mut Outlet<'_>) -> bool {
        if let Some((len, via, Blocked(done))) = self.parked {
            let parking = std::mem::take(&mut self.parking);
            let blocked = self.accept(&parking[..len], via, done, out).err();
            (self.parked, self.parking) = (blocked.map(|blocked| (len, via, blocked)), parking);
        }
        self.parked.is_none() && self.release(out)
    }
}
