//! A row before it is dated: its time as written, and how it follows its instrument's last row.

use tickwire::market::Tick;

use crate::time::{DAY, Day, HOUR};

/// The longest pause inside a session, or across its lunch, in which an instrument stays live.
const LONGEST_PAUSE: i64 = 5 * HOUR;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Row {
    pub(super) tick: Tick,
    pub(super) line: u64,
    /// The wall-clock time, or none if the tick already has its instant.
    pub(super) stamp: Option<Stamp>,
    pub(super) trading_day: Option<Day>,
    /// The stamp of the instrument's row before this one.
    pub(super) before: Option<Stamp>,
    /// It carries on from that row, so it is no stale tick that a recorder was handed at login.
    pub(super) live: bool,
    /// Tickwire wrote it, so nothing is to be added.
    pub(super) own: bool,
}

/// A wall-clock time as written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Stamp {
    pub(super) second: i64,
    pub(super) nanos: u32,
    /// It is on China's clock, whatever the table's zone is.
    pub(super) in_china: bool,
    /// The written day that is most likely to be the calendar's, and where it was written.
    pub(super) label: Option<(Day, Label)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Label {
    InTime,
    ActionDay,
    Date,
    TradingDay,
}

/// The parts of a Chinese trading day, in their order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Part {
    Evening,
    AfterMidnight,
    Daytime,
}

impl Part {
    #[inline]
    pub(super) fn of(second: i64) -> Self {
        match second / HOUR {
            ..5 => Self::AfterMidnight,
            5..18 => Self::Daytime,
            _ => Self::Evening,
        }
    }
}

impl Stamp {
    #[inline]
    pub(super) fn part(self) -> Part {
        Part::of(self.second)
    }

    #[inline]
    pub(super) fn day(self) -> Option<Day> {
        self.label.map(|(day, _)| day)
    }
}

/// One instrument's latest stamp, and whether that row was live.
#[derive(Debug, Default)]
pub(super) struct Trail(Option<Stamp>, bool);

impl Trail {
    /// Moves on to a row. Gives the stamp before it, and whether it is live.
    #[inline]
    pub(super) fn follow(&mut self, stamp: Option<Stamp>) -> (Option<Stamp>, bool) {
        let (before, was_live) = (self.0, self.1);
        let Some(stamp) = stamp else { return (before, false) };
        let live = before.is_some_and(|before| {
            let past_midnight =
                before.part() == Part::Evening && stamp.part() == Part::AfterMidnight;
            let pause = stamp.second - before.second + if past_midnight { DAY } else { 0 };
            let moved = pause > 0 || stamp.nanos > before.nanos;
            (past_midnight || (before.day() == stamp.day() && before.part() == stamp.part()))
                && (0..=LONGEST_PAUSE).contains(&pause)
                && (moved || was_live)
        });
        *self = Self(Some(stamp), live);
        (before, live)
    }
}
