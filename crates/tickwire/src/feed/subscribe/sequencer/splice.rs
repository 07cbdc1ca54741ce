//! Joining a snapshot to the live stream, with no hole and no duplicate.
//!
//! From the request on, live messages are held. The snapshot reaches at least as far as anything
//! heard before the request, so all that it leaves out is either held or known to be missing.

use std::time::Duration;

use super::Sequencer;
use crate::clock::Time;
use crate::feed::subscribe::event::{Outlet, SubscriberEvent};
use crate::feed::subscribe::run::Phase;
use crate::feed::{Message, Origin, Start, planted};

/// A snapshot fails when it has made no progress for this long, or for the hold time if longer.
const PATIENCE: Duration = Duration::from_secs(2);
/// The pause after a failure doubles from the first of these to the second.
const PAUSES: (Duration, Duration) = (Duration::from_millis(250), Duration::from_secs(60));

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::feed::subscribe) enum Splice {
    Off,
    Waiting,
    /// The snapshot stands for the sequences below `next`.
    Applying {
        next: u64,
    },
}

/// Whether and when to ask for a snapshot.
#[derive(Debug, Default)]
pub(super) struct Need {
    is_wanted: bool,
    /// This run's publisher has said that it offers none.
    is_hopeless: bool,
    pause: Duration,
    /// `NEVER` from a failure until the next tick.
    retry_at: Time,
}

impl Sequencer {
    /// A request that the last run has not met, or that came before any run, is put to this one.
    pub(super) fn join_by_snapshot(&mut self) {
        self.need = Need { is_wanted: self.need.is_wanted, ..Need::default() };
        if self.policy.start == Start::Snapshot {
            (self.need.is_wanted, self.has_lost) = (true, true);
            self.await_snapshot();
        }
    }

    pub(super) fn want_snapshot_after_gap(&mut self) {
        self.need.is_wanted |= self.policy.start == Start::Snapshot && !self.need.is_hopeless;
    }

    pub(in crate::feed::subscribe) fn want_snapshot(&mut self) {
        self.need.is_wanted = true;
    }

    pub(in crate::feed::subscribe) fn should_ask_for_snapshot(&self, now: Time) -> bool {
        self.need.is_wanted && now >= self.need.retry_at && self.run.phase != Phase::Ended
    }

    pub(in crate::feed::subscribe) fn await_snapshot(&mut self) {
        (self.splice, self.progress.0) = (Splice::Waiting, true);
        self.spliced_at = self.tracker.head;
    }

    pub(in crate::feed::subscribe) fn begin_snapshot(&mut self, next: u64) {
        (self.splice, self.progress.0) = (Splice::Applying { next }, true);
        // Half a snapshot leaves a book worse than it found it.
        self.has_lost = true;
        self.notify(SubscriberEvent::SnapshotStarted { last: next - 1 });
    }

    /// Delivers one of a snapshot's messages. Returns false if it must be offered again.
    pub(super) fn apply(&mut self, message: Message<'_>, out: &mut Outlet<'_>) -> bool {
        let has_room = self.release(out);
        if let Splice::Applying { next } = self.splice
            && has_room
            && self.wants_key(message.key)
        {
            let (sequence, origin) = (next - 1, Origin::Snapshot);
            out.emit(SubscriberEvent::Message(Message { sequence, origin, ..message }));
        }
        has_room
    }

    pub(in crate::feed::subscribe) fn end_snapshot(&mut self) {
        let Splice::Applying { next } = self.splice else { return };
        let covered = next + planted::off_by_one(planted::Site::Splice);
        self.tracker.cover(covered);
        while self.hold.first().is_some_and(|first| first < covered) {
            self.hold.pop();
        }
        (self.need, self.has_lost) = (Need::default(), false);
        self.counters.snapshots.add(1);
        self.go_live(SubscriberEvent::SnapshotEnded { last: next - 1 });
    }

    /// Goes on without the snapshot, if one was awaited, and asks again later.
    pub(in crate::feed::subscribe) fn fail_snapshot(&mut self) {
        if self.splice != Splice::Off {
            self.need.pause = (2 * self.need.pause).clamp(PAUSES.0, PAUSES.1);
            self.need.retry_at = Time::NEVER;
            self.go_live(SubscriberEvent::SnapshotFailed);
        }
    }

    pub(in crate::feed::subscribe) fn hear_refusal(&mut self, is_final: bool) {
        (self.need.is_hopeless, self.need.is_wanted) = (is_final, !is_final);
        self.fail_snapshot();
    }

    /// Holes have waited for the snapshot, so their repair gets its full time from now.
    fn go_live(&mut self, event: SubscriberEvent<'static>) {
        (self.splice, self.is_catching_up, self.progress.0) = (Splice::Off, true, true);
        self.notify(event);
    }

    pub(super) fn tick_splice(&mut self, now: Time, read_at: Time) {
        if self.splice != Splice::Off
            && self.progress.1 + PATIENCE.max(self.policy.hold_time) <= read_at
        {
            self.fail_snapshot();
            self.progress.1 = now;
        }
        if self.need.retry_at == Time::NEVER {
            self.need.retry_at = now + self.need.pause;
        }
    }
}
