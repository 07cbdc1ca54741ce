//! How each line is doing: what it missed and why, which is ahead, and whether one is silent.

use std::ops::Range;
use std::time::Duration;

use super::counters::LiveCounters;
use crate::clock::Time;
use crate::feed::Line;
use crate::link::Losses;

/// Each new measure of the lead counts for this fraction of the average.
const SMOOTHING: i64 = 16;

#[derive(Clone, Copy, Debug, Default)]
struct State {
    /// The sequence that this line should bring next.
    next: u64,
    /// Sequences that it passed over, and that have not been put down to a cause.
    unexplained: u64,
    /// What its link reported at the last such explanation, and most recently.
    explained: Losses,
    reported: Losses,
    heard: bool,
    last_heard: Time,
    is_silent: bool,
}

#[derive(Debug)]
pub(super) struct Lines {
    states: [State; 2],
    has_two: bool,
    /// The time of the last poll. It is kept up only with two lines.
    pub(super) now: Time,
    /// A packet that has come on one line only: which line, the packet's end, and when.
    probe: Option<(Line, u64, Time)>,
    /// How far A is ahead of B, on average.
    lead_nanos: i64,
}

impl Lines {
    pub(super) fn new(has_two: bool) -> Self {
        Self { states: Default::default(), has_two, now: Time::ZERO, probe: None, lead_nanos: 0 }
    }

    pub(super) fn restart(&mut self, next: u64) {
        self.states.iter_mut().for_each(|state| (state.next, state.heard) = (next, true));
        self.probe = None;
    }

    /// Line A has brought everything up to `next`.
    pub(super) fn keep_up(&mut self, next: u64) {
        self.states[0].next = next;
    }

    /// Notes a packet that holds `sequences`. Returns whether it ends a silence of its line.
    #[inline]
    pub(super) fn hear(
        &mut self,
        line: Line,
        sequences: Range<u64>,
        counters: &mut LiveCounters,
    ) -> bool {
        let state = &mut self.states[line as usize];
        let (missed, is_new) =
            (sequences.start.saturating_sub(state.next), sequences.end > state.next);
        if missed > 0 {
            state.unexplained = state.unexplained.saturating_add(missed);
            [&mut counters.a_missed, &mut counters.b_missed][line as usize].add(missed);
        }
        (state.next, state.heard) = (state.next.max(sequences.end), true);
        let was_silent = std::mem::take(&mut state.is_silent);
        if self.has_two && is_new && !sequences.is_empty() {
            self.time(line, sequences.end);
        }
        was_silent
    }

    /// Times one packet at a time, from its first copy to its second.
    #[inline]
    fn time(&mut self, line: Line, end: u64) {
        match self.probe {
            None if end > self.states[1 - line as usize].next => {
                self.probe = Some((line, end, self.now))
            }
            Some((leader, probed, since)) if leader != line && end >= probed => {
                if end == probed {
                    let sign = if leader == Line::A { 1 } else { -1 };
                    self.lead_nanos +=
                        (sign * self.now.nanos_since(since) - self.lead_nanos) / SMOOTHING;
                }
                self.probe = None;
            }
            _ => {}
        }
    }

    #[inline]
    pub(super) fn count_first(&self, line: Line, counters: &mut LiveCounters) {
        if self.has_two {
            [&mut counters.a_first, &mut counters.b_first][line as usize].add(1);
        }
    }

    #[inline]
    pub(super) fn needs_explaining(&self, line: Line) -> bool {
        self.states[line as usize].unexplained > 0
    }

    /// Puts what a line has missed down to whatever its link has reported since the last time.
    /// Returns whether that was being lapped.
    pub(super) fn explain(
        &mut self,
        line: Line,
        losses: Losses,
        counters: &mut LiveCounters,
    ) -> bool {
        self.states[line as usize].reported = losses;
        let [a, b] = self.states.map(|state| state.reported);
        counters.lapped.set(a.lapped + b.lapped);
        counters.ring_dry.set(a.ring_dry + b.ring_dry);
        let state = &mut self.states[line as usize];
        let missed = std::mem::take(&mut state.unexplained);
        if missed == 0 {
            return false;
        }
        let before = std::mem::replace(&mut state.explained, losses);
        let was_lapped = losses.lapped != before.lapped;
        if was_lapped {
            counters.missed_lapped.add(missed);
        } else if losses.ring_dry != before.ring_dry {
            counters.missed_ring_dry.add(missed);
        } else {
            counters.missed_on_the_way.add(missed);
        }
        was_lapped
    }

    /// Returns the lines that have just fallen silent. With no `patience`, silence is not counted.
    pub(super) fn tick(
        &mut self,
        now: Time,
        read_at: Time,
        patience: Option<Duration>,
        counters: &mut LiveCounters,
    ) -> [Option<Line>; 2] {
        if !self.has_two {
            return [None; 2];
        }
        counters.a_lead_nanos.set(self.lead_nanos.max(0).unsigned_abs());
        counters.b_lead_nanos.set(self.lead_nanos.min(0).unsigned_abs());
        [Line::A, Line::B].map(|line| {
            let state = &mut self.states[line as usize];
            if std::mem::take(&mut state.heard) || patience.is_none() {
                state.last_heard = now;
            }
            let is_silent = state.last_heard + patience? <= read_at;
            (is_silent && !std::mem::replace(&mut state.is_silent, true)).then_some(line)
        })
    }
}
