//! One connection to a recovery service: what has been asked on it, and what its answers mean.

use std::time::Duration;

use zerocopy::little_endian::U64;

use super::RecoveryLink;
use crate::clock::Time;
use crate::feed::recovery::KEEPALIVE;
use crate::feed::subscribe::follower::Follower;
use crate::feed::subscribe::runs::Phase;
use crate::feed::subscribe::sequencer::Via;
use crate::feed::wire::{Body, Control, KEYS_PER_PACKET, MAX_CONTROL, MAX_UNANSWERED, Packet};
use crate::link::Disconnect;

/// A service that says nothing for this long is dialled again.
pub(in crate::feed::subscribe) const SILENCE_LIMIT: Duration = Duration::from_secs(3);
/// How often a connection is read while nothing is expected on it.
pub(in crate::feed::subscribe) const IDLE_READ: Duration = Duration::from_millis(10);
const OUT_OF_TURN: Disconnect = Disconnect::Protocol("it sent what was not asked for");

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Snapshot {
    Idle,
    Asked { next: u64 },
    Coming,
}

#[derive(Debug)]
pub(super) struct Exchange {
    /// The run that the service belongs to, once it has spoken.
    run: Option<u64>,
    /// Every missing sequence below this has been asked for.
    asked_to: u64,
    unanswered: u64,
    keys_sent: usize,
    snapshot: Snapshot,
    /// Whether anything has been asked of this service.
    is_used: bool,
    is_read_due: bool,
    next_read: Time,
    keepalive_at: Time,
    has_told_of_rival: bool,
    heard: bool,
    last_heard: Time,
}

impl Exchange {
    pub(super) fn new(now: Time) -> Self {
        Self {
            run: None,
            asked_to: 0,
            unanswered: 0,
            keys_sent: 0,
            snapshot: Snapshot::Idle,
            is_used: false,
            is_read_due: true,
            next_read: now,
            keepalive_at: now,
            has_told_of_rival: false,
            heard: false,
            last_heard: now,
        }
    }

    /// Whether the service belongs to the run that is being followed.
    #[inline]
    pub(super) fn serves(&self, follower: &Follower) -> bool {
        self.run.is_some_and(|run| follower.runs.follows(run))
    }

    pub(super) fn has_spoken(&self) -> bool {
        self.run.is_some()
    }

    #[inline]
    pub(super) fn should_read(&self) -> bool {
        self.is_read_due || self.unanswered > 0 || self.snapshot != Snapshot::Idle
    }

    /// Whether the end of this connection is also the end of a snapshot.
    pub(super) fn has_snapshot(&self, follower: &Follower) -> bool {
        self.snapshot != Snapshot::Idle && self.serves(follower)
    }

    /// Whether answers are on their way that nobody wants: their run or their snapshot is over.
    pub(super) fn is_obsolete(&self, follower: &Follower) -> bool {
        (self.is_used && !self.serves(follower))
            || (self.snapshot != Snapshot::Idle && !follower.sequencer.splice.is_on())
    }

    pub(super) fn tick(&mut self, link: &mut dyn RecoveryLink, follower: &Follower, now: Time) {
        if std::mem::take(&mut self.heard) {
            self.last_heard = now;
        }
        if now >= self.next_read {
            (self.is_read_due, self.next_read) = (true, now + IDLE_READ);
        }
        let has_rival = self.run.is_some_and(|run| follower.runs.is_one_of_two(run, now));
        let is_due = now >= self.keepalive_at || has_rival != self.has_told_of_rival;
        if is_due && send(link, follower, Control::Keepalive { has_rival }) {
            (self.keepalive_at, self.has_told_of_rival) = (now + KEEPALIVE, has_rival);
        }
    }

    /// The connection had nothing to read at some time after `now`.
    pub(super) fn found_nothing(&mut self, now: Time) -> Result<(), Disconnect> {
        self.is_read_due = false;
        let is_silent = !self.heard && now.since(self.last_heard) > SILENCE_LIMIT;
        if is_silent { Err(Disconnect::Silent) } else { Ok(()) }
    }

    /// Acts on an answer. Returns how the sequencer should take it, if it holds a message.
    pub(super) fn hear(
        &mut self,
        packet: &Packet<'_>,
        follower: &mut Follower,
    ) -> Result<Option<Via>, Disconnect> {
        self.heard = true;
        let is_same_run = *self.run.get_or_insert(packet.run) == packet.run;
        let control = match packet.body {
            Body::Control(Control::Keepalive { .. }) if is_same_run => return Ok(None),
            _ if !is_same_run || !self.serves(follower) => return Err(OUT_OF_TURN),
            Body::Control(control) => control,
            Body::Message(_) | Body::Piece(_) if self.snapshot == Snapshot::Coming => {
                return Ok(Some(Via::Snapshot));
            }
            Body::Message(_) | Body::Piece(_) | Body::Batch(_) => {
                self.answered(packet.end() - packet.sequence)?;
                return Ok(Some(Via::Repair));
            }
            Body::Beat(_) => return Err(OUT_OF_TURN),
        };
        match (control, self.snapshot) {
            (Control::Gone { count, end }, _) => {
                self.answered(count)?;
                follower.sequencer.hear_gone(end, follower.now);
            }
            (Control::SnapshotBegin { next }, Snapshot::Asked { next: least }) if next >= least => {
                self.snapshot = Snapshot::Coming;
                follower.sequencer.begin_snapshot(next);
            }
            (Control::SnapshotEnd, Snapshot::Coming) => {
                self.snapshot = Snapshot::Idle;
                follower.sequencer.end_snapshot();
            }
            (Control::SnapshotRefused { is_final }, Snapshot::Asked { .. }) => {
                // Repairs that came while the snapshot was awaited may have found no room.
                (self.snapshot, self.asked_to) = (Snapshot::Idle, 0);
                let splice = &mut follower.sequencer.splice;
                (splice.is_hopeless, splice.is_wanted) = (is_final, !is_final);
                follower.sequencer.fail_snapshot();
            }
            _ => return Err(OUT_OF_TURN),
        }
        Ok(None)
    }

    fn answered(&mut self, count: u64) -> Result<(), Disconnect> {
        self.unanswered = self.unanswered.checked_sub(count).ok_or(OUT_OF_TURN)?;
        Ok(())
    }

    /// Asks for a snapshot if one is wanted, and otherwise for what is missing.
    pub(super) fn ask(
        &mut self,
        link: &mut dyn RecoveryLink,
        follower: &mut Follower,
        keys: &[U64],
        now: Time,
    ) {
        self.is_used = true;
        if self.snapshot != Snapshot::Idle {
            return;
        } else if follower.sequencer.splice.should_ask(now) && follower.runs.phase != Phase::Ended {
            return self.ask_for_snapshot(link, follower, keys);
        }
        // With two lines, a hole waits for a tick: the other line will probably fill it.
        let only_dated = follower.sequencer.policy.has_line_b;
        while self.unanswered <= MAX_UNANSWERED / 2
            && let Some(hole) = follower.sequencer.tracker.missing_from(self.asked_to, only_dated)
        {
            let (first, count) = (hole.start, (hole.end - hole.start).min(MAX_UNANSWERED / 2));
            if !send(link, follower, Control::Repair { first, count }) {
                return;
            }
            (self.asked_to, self.unanswered) = (first + count, self.unanswered + count);
        }
    }

    fn ask_for_snapshot(
        &mut self,
        link: &mut dyn RecoveryLink,
        follower: &mut Follower,
        keys: &[U64],
    ) {
        for some in keys[self.keys_sent..].chunks(KEYS_PER_PACKET) {
            if !send(link, follower, Control::Keys(some)) {
                return;
            }
            self.keys_sent += some.len();
        }
        let (next, is_filtered) =
            (follower.sequencer.tracker.head(), follower.sequencer.keys.is_some());
        if send(link, follower, Control::Snapshot { next, is_filtered }) {
            self.snapshot = Snapshot::Asked { next };
            follower.sequencer.await_snapshot();
        }
    }
}

fn send(link: &mut dyn RecoveryLink, follower: &Follower, control: Control<'_>) -> bool {
    link.send(follower.stamp().control(control, &mut [0; MAX_CONTROL]))
}
