//! When each message and each gap goes to the caller.

use super::{Sequencer, Splice, Via};
use crate::feed::subscribe::counters::LiveCounters;
use crate::feed::subscribe::event::{Outlet, SubscriberEvent};
use crate::feed::subscribe::newest::Newest;
use crate::feed::subscribe::run::Phase;
use crate::feed::{Message, Origin};

impl Sequencer {
    /// Delivers, holds or drops one message. Returns false if it must be offered again.
    #[inline]
    pub(super) fn admit(
        &mut self,
        mut message: Message<'_>,
        via: Via,
        out: &mut Outlet<'_>,
    ) -> bool {
        match via {
            Via::Line(_) => {}
            Via::Repair => message.origin = Origin::Repair,
            Via::Snapshot => return self.apply(message, out),
        }
        let sequence = message.sequence;
        while self.release(out) {
            if !self.tracker.wants(sequence) {
                self.counters.duplicates.add(1);
                return true;
            }
            let is_next = self.tracker.first_missing().unwrap_or(self.tracker.head) == sequence;
            let is_due = self.splice == Splice::Off && (is_next || self.newest.is_some());
            let is_wanted = self.wants_key(message.key);
            if !self.should_defer(sequence, is_next)
                && (is_due || !is_wanted || self.hold.push(message))
            {
                self.count_arrival(sequence, via);
                self.tracker.admit(sequence);
                if !is_wanted {
                    self.counters.filtered.add(1);
                } else if is_due {
                    self.judge();
                    let wall = self.tracker.first_missing();
                    deliver(message, wall, &mut self.newest, &mut self.counters, out);
                }
                return true;
            } else if self.is_deferring() {
                self.tracker.extend(sequence + 1);
                return true;
            }
            self.tracker.give_up_oldest_below(sequence);
        }
        false
    }

    /// Whether to treat a message as if it had not come, and leave it to the recovery service.
    #[inline]
    fn should_defer(&self, sequence: u64, is_next: bool) -> bool {
        // Once it had been held, the later messages of its key might have been forgotten.
        let is_overtaken =
            self.newest.is_some() && self.splice != Splice::Off && sequence < self.spliced_at;
        is_overtaken || (!is_next && self.is_deferring() && self.tracker.is_nearly_full())
    }

    #[inline]
    fn count_arrival(&mut self, sequence: u64, via: Via) {
        if let Via::Line(line) = via {
            self.lines.count_first(line, &mut self.counters);
            if sequence < self.tracker.head {
                self.counters.reordered.add(1);
            }
        }
    }

    /// Delivers notices, then held messages and gaps in order, then the end. Returns whether the
    /// caller has room for more, in which case there is room for another hole and another key.
    #[inline]
    pub(super) fn release(&mut self, out: &mut Outlet<'_>) -> bool {
        let is_idle =
            self.is_complete() && self.notices.is_empty() && self.run.phase != Phase::Ending;
        if is_idle { out.room > 0 } else { self.release_slowly(out) }
    }

    fn release_slowly(&mut self, out: &mut Outlet<'_>) -> bool {
        while out.room > 0 {
            self.keep_within_limits();
            self.judge();
            let wall = self.tracker.first_missing();
            let may_overtake = self.newest.is_some() && !self.tracker.has_lost();
            if let Some(notice) = self.notices.pop_front() {
                out.emit(notice);
            } else if self.splice != Splice::Off {
                return true;
            } else if self
                .hold
                .first()
                .is_some_and(|first| may_overtake || wall.is_none_or(|it| first < it))
                && let Some(message) = self.hold.pop()
            {
                deliver(message, wall, &mut self.newest, &mut self.counters, out);
            } else if let Some(lost) = self.tracker.take_lost() {
                let count = lost.end - lost.start;
                self.has_lost = true;
                self.counters.gaps.add(1);
                self.counters.lost.add(count);
                self.want_snapshot_after_gap();
                out.emit(SubscriberEvent::Gap { first: lost.start, count });
            } else if self.run.phase == Phase::Ending && self.is_complete() {
                self.run.phase = Phase::Ended;
                self.judge();
                out.emit(SubscriberEvent::Ended { last: self.tracker.head - 1 });
            } else {
                return true;
            }
        }
        false
    }

    /// Gives up whatever there is no time or room to wait for.
    fn keep_within_limits(&mut self) {
        let Some(wall) = self.tracker.first_missing() else { return };
        let is_crowded = self.newest.as_mut().is_some_and(|newest| !newest.make_room(wall));
        if is_crowded || (self.policy.hold_time.is_zero() && !self.is_deferring()) {
            self.tracker.give_up_below(u64::MAX);
        } else if self.tracker.is_full() {
            self.fail_snapshot();
            self.tracker.give_up_oldest_below(u64::MAX);
        }
    }

    /// The recovery service no longer has the sequences below `end`.
    pub(in crate::feed::subscribe) fn hear_gone(&mut self, end: u64) {
        // A late joiner that is still losing ground after the hold time would trail for ever.
        self.is_catching_up &=
            self.progress.1 < self.tracker.waiting_since() + self.policy.hold_time;
        self.progress.0 = true;
        self.tracker.give_up_below(end);
    }
}

/// `wall` is the lowest sequence that is still missing.
#[inline]
fn deliver(
    mut message: Message<'_>,
    wall: Option<u64>,
    newest: &mut Option<Newest>,
    counters: &mut LiveCounters,
    out: &mut Outlet<'_>,
) {
    if let Some(newest) = newest {
        message.is_superseded = newest.is_superseded(message.key, message.sequence, wall);
    }
    counters.delivered.add(1);
    if message.origin == Origin::Repair {
        counters.recovered.add(1);
    }
    out.emit(SubscriberEvent::Message(message));
}
