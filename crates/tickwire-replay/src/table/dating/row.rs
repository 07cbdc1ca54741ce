//! A row before it is dated: its time as written, and how it follows its instrument's last row.

use tickwire::market::Tick;

use crate::time::{DAY, Day, HOUR, Moment, Suffix};

/// The longest pause inside a session, or across its lunch, in which an instrument stays live.
const LONGEST_PAUSE: i64 = 5 * HOUR;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Row {
    pub(crate) tick: Tick,
    pub(crate) line: u64,
    pub(crate) when: When,
    pub(crate) trading_day: Option<Day>,
    /// The stamp of the instrument's row before this one.
    pub(crate) before: Option<Stamp>,
    /// It carries on from that row, so it is no stale tick that a recorder was handed at login.
    pub(crate) live: bool,
    /// Tickwire wrote it, so nothing is to be added.
    pub(crate) own: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum When {
    #[default]
    Missing,
    Instant(i64),
    Local(Stamp),
}

/// A wall-clock time as written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Stamp {
    pub(crate) second: u32,
    pub(crate) suffix: Suffix,
    /// The written day that is most likely to be the calendar's, and where it was written.
    pub(crate) label: Option<(Day, Label)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Label {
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
    pub(super) fn second(self) -> i64 {
        self.second.into()
    }

    #[inline]
    pub(super) fn part(self) -> Part {
        Part::of(self.second())
    }

    #[inline]
    pub(super) fn day(self) -> Option<Day> {
        self.label.map(|(day, _)| day)
    }
}

impl Row {
    #[inline]
    pub(super) fn stamp(&self) -> Option<Stamp> {
        if let When::Local(stamp) = self.when { Some(stamp) } else { None }
    }
}

/// One instrument's latest stamp, and whether that row was live.
#[derive(Debug, Default)]
pub(crate) struct Trail(Option<Stamp>, bool);

impl Trail {
    /// Moves on to a row. Gives the stamp before it, and whether it is live.
    #[inline]
    pub(crate) fn follow(&mut self, when: When) -> (Option<Stamp>, bool) {
        let (before, was_live) = (self.0, self.1);
        let When::Local(stamp) = when else { return (before, false) };
        let live = before.is_some_and(|before| {
            let past_midnight =
                before.part() == Part::Evening && stamp.part() == Part::AfterMidnight;
            let pause = stamp.second() - before.second() + if past_midnight { DAY } else { 0 };
            let moved = pause > 0 || stamp.suffix.nanos > before.suffix.nanos;
            (past_midnight || (before.day() == stamp.day() && before.part() == stamp.part()))
                && (0..=LONGEST_PAUSE).contains(&pause)
                && (moved || was_live)
        });
        *self = Self(Some(stamp), live);
        (before, live)
    }
}

/// The cells that say when a row was.
#[derive(Default)]
pub(crate) struct TimeCells {
    pub(crate) moment: Option<Moment>,
    pub(crate) millis: u32,
    pub(crate) date: Option<Day>,
    pub(crate) trading_day: Option<Day>,
    pub(crate) action_day: Option<Day>,
}

impl TimeCells {
    #[inline]
    pub(crate) fn when(&self) -> When {
        let millis_ns = self.millis * 1_000_000;
        let (day, second, mut suffix) = match self.moment {
            None => return When::Missing,
            Some(Moment::Instant(time_ns)) if time_ns % 1_000_000_000 == 0 => {
                return When::Instant(time_ns.saturating_add(millis_ns.into()));
            }
            Some(Moment::Instant(time_ns)) => return When::Instant(time_ns),
            Some(Moment::Local { day, second, suffix }) => (day, second, suffix),
        };
        if self.millis != 0 && (suffix.digits <= 3 || suffix.nanos == 0) {
            suffix = Suffix::exact(millis_ns);
        }
        let label = match (self.action_day, day, self.date, self.trading_day) {
            (_, Some(day), ..) => Some((day, Label::InTime)),
            (Some(day), ..) => Some((day, Label::ActionDay)),
            (_, _, Some(day), _) => Some((day, Label::Date)),
            (.., day) => day.map(|day| (day, Label::TradingDay)),
        };
        When::Local(Stamp { second: second as u32, suffix, label })
    }
}
