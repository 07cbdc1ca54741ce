//! When a publisher sends heartbeats, and what they say. It knows no link and no clock.

use std::time::Duration;

use super::timeline::Timeline;
use crate::clock::Time;
use crate::feed::Source;
use crate::feed::wire::{ASSUMED_INTERVAL, Beat, MAX_MARKS, MISSED_BEATS, Mark, Stamp};

/// How many times the end is announced in quick succession, and how far apart.
const END_REPEATS: u32 = 8;
const END_SPACING: Duration = Duration::from_millis(5);
/// Around messages, heartbeats are a tenth of the interval apart, and no further than this.
const BUSY_INTERVAL: Duration = Duration::from_millis(10);
/// A subscriber that joins on a message waits this long for a heartbeat. So for this long after
/// one, heartbeats keep to the interval that it assumes.
const ASSUMED_PATIENCE: Duration = ASSUMED_INTERVAL.saturating_mul(MISSED_BEATS);
/// A subscriber does not take one packet's word for a new run, an end or a long jump.
const WITNESSES: u8 = 2;

#[derive(Debug)]
pub(super) struct Beacon {
    beat: Beat<'static>,
    pub(super) timeline: Timeline,
    opened_at: Time,
    refused_at: Time,
    sent_at: Time,
    /// How many heartbeats are to go at once.
    owed: u8,
    /// The next sequence as each of the last two heartbeats gave it, the older first.
    announced: [u64; WITNESSES as usize],
    ends_sent: u32,
    /// How long the publisher stays after its end.
    pub(super) linger: Duration,
    leave_at: Time,
    has_lingered: bool,
}

impl Beacon {
    pub(super) fn new(
        (epoch, has_predecessor): (u64, bool),
        interval: Duration,
        linger: Duration,
        start: (Time, u64),
    ) -> Self {
        let beat = Beat {
            number: 1,
            epoch,
            age: Duration::ZERO,
            interval,
            backlog: Duration::ZERO,
            refused: 0,
            refused_ago: Duration::ZERO,
            source: Source::Live,
            ended: false,
            has_predecessor,
            marks: &[],
        };
        let (now, first) = start;
        Self {
            beat,
            timeline: Timeline::new(now, first),
            opened_at: now,
            refused_at: now,
            sent_at: now,
            owed: WITNESSES,
            announced: [first; 2],
            ends_sent: 0,
            linger,
            leave_at: Time::NEVER,
            has_lingered: false,
        }
    }

    pub(super) fn epoch(&self) -> u64 {
        self.beat.epoch
    }

    /// Makes a heartbeat due at once.
    pub(super) fn hurry(&mut self) {
        self.owed = self.owed.max(1);
    }

    pub(super) fn set_source(&mut self, source: Source) {
        if std::mem::replace(&mut self.beat.source, source) != source {
            self.hurry();
        }
    }

    /// Takes in how many messages the inbox has ever refused, and how long its oldest has waited.
    pub(super) fn set_inbox(&mut self, now: Time, refused: u64, backlog: Duration) {
        self.beat.backlog = backlog;
        if std::mem::replace(&mut self.beat.refused, refused) != refused {
            self.refused_at = now;
            self.hurry();
        }
    }

    pub(super) fn end(&mut self, now: Time) {
        if !std::mem::replace(&mut self.beat.ended, true) {
            (self.owed, self.leave_at) = (WITNESSES, now + self.linger);
        }
        self.has_lingered = now >= self.leave_at;
    }

    pub(super) fn is_finished(&self) -> bool {
        self.ends_sent > END_REPEATS && self.has_lingered
    }

    /// Whether a heartbeat is due. It stays due until [`Self::sent`].
    pub(super) fn is_due(&mut self, now: Time, next: u64) -> bool {
        self.timeline.note(now, next);
        let interval = self.beat.interval;
        let spacing = if self.beat.ended && self.ends_sent <= END_REPEATS {
            END_SPACING
        } else if next != self.announced[0] {
            BUSY_INTERVAL.min(interval / 10)
        } else if now.since(self.timeline.changed_at()) < ASSUMED_PATIENCE {
            ASSUMED_INTERVAL
        } else {
            interval
        };
        if self.owed == 0 && now.since(self.sent_at) >= spacing.min(interval) {
            // A quiet feed sends a pair, so that a new subscriber need not wait another interval.
            self.owed = if spacing < interval.min(ASSUMED_INTERVAL) { 1 } else { WITNESSES };
        }
        self.owed > 0
    }

    /// Writes the heartbeat that is due at the front of `buffer`, and returns its length.
    pub(super) fn write(&self, stamp: &Stamp, now: Time, next: u64, buffer: &mut [u8]) -> usize {
        let mut marks = [Mark::default(); MAX_MARKS];
        let beat = Beat {
            age: now.since(self.opened_at),
            refused_ago: now.since(self.refused_at),
            marks: self.timeline.marks(&mut marks),
            ..self.beat
        };
        stamp.beat(next, &beat, buffer)
    }

    pub(super) fn sent(&mut self, now: Time, next: u64) {
        self.beat.number += 1;
        (self.announced, self.sent_at) = ([self.announced[1], next], now);
        self.owed = self.owed.saturating_sub(1);
        self.ends_sent = self.ends_sent.saturating_add(self.beat.ended.into());
    }
}
