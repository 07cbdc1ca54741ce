//! Takes in packets, and routes each one: the followed run's pass the `screen` to the `sequencer`,
//! and any other's wait in the `queue` until `runs` has made its choice. It knows no link.

use std::time::Duration;

use super::SubscriberEvent;
use super::lines::Lines;
use super::parking::{Parked, Parking};
use super::queue::PacketQueue;
use super::report::Handler;
use super::runs::{Arrival, Choice, Links, Phase, Runs};
use super::screen::{Ruling, Screen};
use super::sequencer::{Sequencer, Via};
use crate::clock::{Clock, Time};
use crate::feed::wire::{Beat, Body, Packet, Refusal, Stamp};
use crate::feed::{Fault, Line, Message, Source};
use crate::link::Losses;

/// A run that has ended with messages missing has this long to get its recovery service
/// connected, or to be rescued by a late line, before its successor is followed.
const ENDED_WAIT: Duration = Duration::from_millis(100);
/// A run that has not ended holds up its successor only while repairs come at least this often.
const REPAIR_WAIT: Duration = Duration::from_millis(20);

/// The caller's limit was reached after this many of a packet's messages.
struct Blocked(usize);

/// How far the short path may start, or has got: the next sequence in all, and on each line.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Position {
    pub(super) next: u64,
    pub(super) lines: [u64; 2],
}

#[derive(Debug)]
pub(super) struct Follower {
    pub(super) runs: Runs,
    pub(super) sequencer: Sequencer,
    pub(super) lines: Lines,
    pub(super) parking: Parking,
    screen: Screen,
    queue: PacketQueue,
    pub(super) clock: Clock,
    /// When the present poll began.
    pub(super) now: Time,
    /// The links held nothing that had arrived before this time.
    pub(super) drained_at: Time,
    /// When a link was last found to have dropped packets for lack of room.
    overflowed_at: Time,
    /// Whether the followed run's recovery service is connected.
    pub(super) is_served: bool,
    /// Another wire version, heard while no run was live.
    pub(super) other_version: Option<u8>,
    told: Told,
    /// The first run's heartbeat has yet to say whether there was an earlier one, which is missed.
    misses_predecessor: bool,
}

/// What the caller has been told, in events and through its health.
#[derive(Debug, Default)]
struct Told {
    source: Source,
    two_publishers: bool,
    /// No snapshot makes up for refused messages, since the publisher never had them.
    refusal: bool,
    fresh_until: Time,
}

impl Follower {
    /// The subscriber counts as open from now on.
    pub(super) fn new(sequencer: Sequencer, clock: Clock) -> Self {
        let (parking, screen, queue) = (Parking::new(), Screen::new(), PacketQueue::new());
        let now = clock.now();
        Self {
            runs: Runs::new(sequencer.policy.start, now),
            lines: Lines::new(sequencer.policy.has_line_b),
            misses_predecessor: sequencer.policy.misses_earlier_runs,
            sequencer,
            parking,
            screen,
            queue,
            clock,
            now,
            drained_at: now,
            overflowed_at: Time::ZERO,
            is_served: false,
            other_version: None,
            told: Told::default(),
        }
    }

    pub(super) fn stamp(&self) -> Stamp {
        Stamp::new(self.sequencer.policy.stream, self.runs.followed.id)
    }

    pub(super) fn notify(&mut self, event: SubscriberEvent<'static>) {
        self.sequencer.report.notify(event);
    }

    /// Whether packets of another run than the followed one are waiting.
    #[inline]
    pub(super) fn has_other_packets(&self) -> bool {
        !self.queue.is_empty()
    }

    /// Where the short path may start, if nothing is outstanding.
    pub(super) fn position(&self) -> Option<Position> {
        let next = self.sequencer.tracker.head();
        let is_plain = self.runs.phase == Phase::Live
            && self.sequencer.is_complete()
            && self.sequencer.report.notices.is_empty()
            && !(self.parking.is_taken() || self.queue.is_replaying() || self.screen.has_suspect());
        is_plain.then(|| Position { next, lines: self.lines.next().map(|it| it.min(next)) })
    }

    /// Accounts for what the short path has delivered.
    pub(super) fn keep_up(&mut self, position: Position) {
        if position.next != self.sequencer.tracker.head() {
            self.runs.hear_followed();
            self.sequencer.tracker.cover(position.next);
        }
        self.lines.keep_up(position.lines);
    }

    /// Brings the health up to date.
    pub(super) fn judge(&mut self) {
        let (pulse, sequencer) = (&self.runs.followed.pulse, &mut self.sequencer);
        if sequencer.is_complete()
            && let Some(until) = pulse.fresh_until(sequencer.tracker.head())
        {
            self.told.fresh_until = until;
        }
        sequencer.judge();
        sequencer.report.verdict.set_run(if self.told.two_publishers {
            Err(Fault::TwoPublishers)
        } else if self.told.refusal || self.screen.suspects_gap() {
            Err(Fault::Gap)
        } else if self.runs.phase != Phase::Live
            || (!self.queue.is_empty() && self.runs.has_newcomer())
        {
            Err(Fault::Stale)
        } else if self.told.source == Source::Down {
            Err(Fault::SourceDown)
        } else {
            Ok(self.told.fresh_until)
        });
    }

    /// Says whether the caller has a gap and a refusal that it has not made up for.
    pub(super) fn set_losses(&mut self, has_lost: bool, has_refusal: bool) {
        (self.sequencer.has_lost, self.told.refusal) = (has_lost, has_refusal);
        self.judge();
    }

    pub(super) fn add_losses(&mut self, has_lost: bool, has_refusal: bool) {
        self.set_losses(self.sequencer.has_lost || has_lost, self.told.refusal || has_refusal);
    }

    /// Runs the timers. Each is judged as of `read_at`, which came before a read of the links.
    pub(super) fn tick(&mut self, read_at: Time) {
        let now = self.now;
        // While a packet is parked the links are not read, so silence shows nothing.
        let is_reading = !self.parking.is_taken() && !self.queue.is_replaying();
        if !is_reading {
            self.sequencer.progress_at = now;
        }
        self.sequencer.tick(now, read_at, self.lines.passed());
        if is_reading && self.runs.tick(now, read_at) {
            self.sequencer.report.counters.stale.add(1);
            self.sequencer.own_up_to_pieces();
            self.notify(SubscriberEvent::Stale { unknown_from: self.sequencer.tracker.head() });
        }
        if is_reading && self.runs.is_settled(read_at) {
            self.queue.clear();
        }
        self.tell_of_publishers();
        let is_live = self.runs.phase == Phase::Live && is_reading;
        let patience = is_live.then(|| self.runs.followed.pulse.patience());
        let report = &mut self.sequencer.report;
        for line in self.lines.tick(now, read_at, patience, &mut report.counters) {
            report.notices.extend(line.map(|line| SubscriberEvent::LineSilent { line }));
        }
        self.judge();
    }

    /// Takes in what a line's link knows of its own losses.
    pub(super) fn explain(&mut self, line: Line, losses: Losses) {
        let Sequencer { policy, tracker, report, .. } = &mut self.sequencer;
        let overflows = report.counters.ring_dry.get();
        let was_lapped = self.lines.explain(line, losses, &mut report.counters);
        if report.counters.ring_dry.get() != overflows {
            self.overflowed_at = self.clock.now();
        }
        // What the writer of a ring has overwritten will not come late.
        if was_lapped && !policy.has_line_b && !policy.has_recovery {
            tracker.give_up_below(u64::MAX);
        }
    }

    /// Takes in a packet. Call it only after `resume` has returned true.
    #[inline]
    pub(super) fn offer(
        &mut self,
        bytes: &[u8],
        via: Via,
        received: Option<Time>,
        out: &mut Handler<'_>,
    ) {
        let parked = Parked { via, received, done: 0 };
        if let Err(Blocked(done)) = self.accept(bytes, parked, out) {
            self.parking.park(bytes, Parked { done, ..parked });
        }
    }

    /// Delivers what is ready, and returns whether another packet can be taken. `is_drained` says
    /// that the lines have just been found empty.
    #[inline]
    pub(super) fn resume(&mut self, is_drained: bool, out: &mut Handler<'_>) -> bool {
        loop {
            if let Some((bytes, parked)) = self.parking.lend() {
                let blocked = self.accept(&bytes, parked, out).err();
                self.parking
                    .put_back(bytes, blocked.map(|Blocked(done)| Parked { done, ..parked }));
            }
            if self.parking.is_taken() || !self.release(false, out) {
                return false;
            } else if self.queue.is_replaying() {
                self.parking.take_from(&mut self.queue);
            } else if self.queue.is_empty() || !self.change_run(is_drained, out) {
                return true;
            }
        }
    }

    /// Like the sequencer's, and then the end. While another run may be the real feed, the end is
    /// kept back, unless a run `has_successor`.
    #[inline]
    fn release(&mut self, has_successor: bool, out: &mut Handler<'_>) -> bool {
        if self.sequencer.release(out)
            && self.runs.phase == Phase::Ending
            && self.sequencer.is_complete()
            && (has_successor || !self.runs.is_contested(self.drained_at))
        {
            self.runs.phase = Phase::Ended;
            let last = self.sequencer.tracker.head() - 1;
            self.sequencer.report.tell(SubscriberEvent::Ended { last }, out);
        }
        out.room > 0
    }

    /// Handles a packet, but for its first `done` messages. Doing so again changes nothing more.
    fn accept(
        &mut self,
        bytes: &[u8],
        parked: Parked,
        out: &mut Handler<'_>,
    ) -> Result<(), Blocked> {
        let Parked { via, received, done } = parked;
        let packet = match Packet::decode(bytes, self.sequencer.policy.stream) {
            Ok(packet) => packet,
            Err(refusal) => {
                self.refuse(refusal);
                return Ok(());
            }
        };
        match via {
            Via::Line(line) if self.hear_line(line, &packet, bytes) => {}
            Via::Line(_) => return Ok(()),
            Via::Repair if packet.sequence >= self.sequencer.tracker.head() => return Ok(()),
            Via::Repair | Via::Snapshot => self.sequencer.progress_at = Time::NEVER,
        }
        let mut admit = |message| self.sequencer.admit(Message { received, ..message }, via, out);
        let blocked_at = match packet.body {
            Body::Message(message) => (!admit(message)).then_some(0),
            Body::Batch(records) => records.messages().skip(done).position(|it| !admit(it)),
            Body::Piece(mut piece) => {
                piece.part.received = received;
                (!self.sequencer.assemble(&piece, via, out)).then_some(0)
            }
            Body::Beat(_) | Body::Control(_) => None,
        };
        blocked_at.map_or(Ok(()), |at| Err(Blocked(done + at)))
    }

    #[cold]
    fn refuse(&mut self, refusal: Refusal) {
        let counters = &mut self.sequencer.report.counters;
        match refusal {
            Refusal::Foreign => counters.foreign.add(1),
            Refusal::OtherStream => counters.other_stream.add(1),
            Refusal::Malformed => counters.malformed.add(1),
            Refusal::Version(version) => {
                counters.foreign.add(1);
                if matches!(self.runs.phase, Phase::Waiting | Phase::Stale) {
                    self.other_version = Some(version);
                }
            }
        }
    }

    /// Returns whether the packet belongs to the followed run, and is believed.
    #[inline]
    fn hear_line(&mut self, line: Line, packet: &Packet<'_>, bytes: &[u8]) -> bool {
        if matches!(packet.body, Body::Control(_)) {
            self.refuse(Refusal::Foreign);
            return false;
        } else if !self.runs.follows(packet.run) {
            self.hear_other(line, packet, bytes);
            return false;
        }
        let head = self.sequencer.tracker.head();
        match self.screen.rule(packet, bytes, line, head) {
            Ruling::Believed => self.believe(line, packet, head),
            Ruling::SetAside => return false,
            Ruling::Agrees(first_line, first) => {
                self.queue.replay_first(line, bytes);
                self.queue.replay_first(first_line, first);
                return false;
            }
            Ruling::Impossible => {
                self.refuse(Refusal::Malformed);
                return false;
            }
        }
        true
    }

    #[inline]
    fn believe(&mut self, line: Line, packet: &Packet<'_>, head: u64) {
        self.sequencer.announce(packet.sequence);
        // Old packets are no sign of life.
        let has_resumed = packet.end() >= head && self.runs.hear_followed();
        if has_resumed {
            self.notify(SubscriberEvent::Resumed);
        }
        let report = &mut self.sequencer.report;
        if self.lines.hear(line, packet.sequence..packet.end(), &mut report.counters) {
            report.notify(SubscriberEvent::LineResumed { line });
        }
        let is_news = match &packet.body {
            Body::Beat(beat) => self.hear_beat(line, beat, packet.sequence),
            _ => packet.sequence >= head,
        };
        let is_beat = matches!(packet.body, Body::Beat(_));
        let was_stray = is_news && self.screen.dismiss(line, is_beat);
        self.sequencer.report.counters.strays.add(was_stray.into());
        if was_stray || has_resumed || is_beat {
            self.judge();
        }
    }

    fn arrival(&self) -> Arrival {
        Arrival { after: self.drained_at, by: self.clock.now() }
    }

    /// Returns whether the heartbeat is the newest.
    fn hear_beat(&mut self, line: Line, beat: &Beat<'_>, next: u64) -> bool {
        let arrival = self.arrival();
        let is_newest = self.runs.hear_beat(beat, next, arrival);
        self.lines.time(line, beat.number, is_newest, arrival.by);
        self.tell_of_heartbeat();
        is_newest
    }

    fn tell_of_heartbeat(&mut self) {
        if let Some(beat) = self.runs.followed.pulse.beat()
            && std::mem::take(&mut self.misses_predecessor)
            && beat.has_predecessor
        {
            self.sequencer.lose();
            self.notify(SubscriberEvent::RunMissed { epoch: None });
        }
        if let Some(source) = self.runs.followed.pulse.source()
            && std::mem::replace(&mut self.told.source, source) != source
        {
            self.notify(SubscriberEvent::Source(source));
        }
        if let count @ 1.. = self.runs.take_refused() {
            self.told.refusal = true;
            self.notify(SubscriberEvent::Refused { count });
        }
    }

    fn tell_of_publishers(&mut self) {
        let has_two = self.runs.has_two_publishers(self.now);
        if std::mem::replace(&mut self.told.two_publishers, has_two) != has_two {
            self.sequencer.report.counters.two_publishers.add(has_two.into());
            self.notify(if has_two {
                SubscriberEvent::TwoPublishers
            } else {
                SubscriberEvent::OnePublisher
            });
        }
    }

    #[cold]
    fn hear_other(&mut self, line: Line, packet: &Packet<'_>, bytes: &[u8]) {
        let is_exact = self.lines.note_first(line).is_exact;
        if self.runs.hear_other(packet, self.arrival(), is_exact) {
            self.queue.push(line, bytes);
        }
        let is_other = self.runs.phase != Phase::Waiting;
        self.sequencer.report.counters.other_epoch.add(is_other.into());
    }

    /// Acts on the choice of run. Returns whether that has left anything to deliver.
    #[cold]
    fn change_run(&mut self, is_drained: bool, out: &mut Handler<'_>) -> bool {
        let wants_all = self.sequencer.policy.misses_earlier_runs;
        if let Some(epoch) = self.runs.pass_over_older(wants_all, self.now) {
            self.sequencer.lose();
            self.notify(SubscriberEvent::RunMissed { epoch: Some(epoch) });
            return true;
        }
        let (losses, is_crowded) = (self.lines.losses_of_first(), self.queue.is_crowded());
        let choice = self.runs.choose(Links { now: self.now, losses, is_drained, is_crowded });
        let Some(choice) = choice.filter(|choice| is_crowded || !self.can_finish_first(choice))
        else {
            return false;
        };
        self.sequencer.abandon();
        if self.release(choice.confirmed_at.is_some(), out) {
            self.follow(choice);
        }
        true
    }

    /// Whether the followed run lacks messages that it can still supply, as in a handover.
    fn can_finish_first(&self, successor: &Choice) -> bool {
        let Some(since) = successor.confirmed_at else { return false };
        let is_incomplete = !self.sequencer.is_complete() || self.screen.has_suspect();
        match self.runs.phase {
            Phase::Ending => is_incomplete && (self.is_served || self.now < since + ENDED_WAIT),
            Phase::Live if self.screen.suspects_end() => self.now < since + ENDED_WAIT,
            // An overflow since the last heartbeat may have dropped the end, which a lingering run
            // will repeat.
            Phase::Live if self.is_served => {
                let pulse = &self.runs.followed.pulse;
                (pulse.alive_at() < self.overflowed_at && self.now < since + pulse.patience())
                    || (is_incomplete
                        && self.now < since.max(self.sequencer.progress_at) + REPAIR_WAIT)
            }
            _ => false,
        }
    }

    /// The old run has been accounted for as far as it was heard.
    fn follow(&mut self, choice: Choice) {
        let (phase, head, first) = (self.runs.phase, self.sequencer.tracker.head(), choice.first);
        let reached = self.runs.follow(choice, head, self.now);
        let (epoch, run) = (self.runs.followed.epoch(), self.runs.followed.id);
        if phase == Phase::Waiting {
            self.notify(SubscriberEvent::Started { epoch, run, first });
        } else {
            let unknown_from = (phase != Phase::Ended).then_some(head);
            // The old run's unknown tail may have changed a book, as any lost message may.
            self.sequencer.has_lost |= unknown_from.is_some();
            self.notify(SubscriberEvent::Restarted { epoch, run, first, unknown_from });
        }
        self.sequencer.restart(first);
        self.screen.restart(reached);
        let was_lapped = self.lines.restart(reached, first);
        if was_lapped && reached == 1 && matches!(phase, Phase::Waiting | Phase::Ended) {
            // Neither run lacks anything, so what the ring lost lay between them.
            self.misses_predecessor = false;
            self.sequencer.lose();
            self.notify(SubscriberEvent::RunMissed { epoch: None });
        }
        self.misses_predecessor &= phase == Phase::Waiting;
        self.queue.replay_all();
        self.other_version = None;
        (self.is_served, self.told.fresh_until) = (false, Time::ZERO);
        self.tell_of_heartbeat();
        self.tell_of_publishers();
        self.judge();
    }
}
