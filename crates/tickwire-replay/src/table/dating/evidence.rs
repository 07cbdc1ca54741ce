//! What rows and the calendar show about a night: witnesses, the rows that follow, and holidays.

use tickwire::market::Exchange;

use super::{Context, Label, Part, Row};
use crate::time::{Day, MINUTE};

/// No closure has been longer, in days.
const LONGEST_HOLIDAY: i32 = 14;
/// The dates that a public holiday can close the exchanges on, as month and day, first and last:
/// New Year, the Spring Festival, Qingming, Labour Day, Dragon Boat, Mid-Autumn and National Day.
const HOLIDAY_SEASONS: [((i8, i8), (i8, i8)); 7] = [
    ((12, 30), (12, 31)),
    ((1, 1), (1, 3)),
    ((1, 20), (2, 26)),
    ((4, 2), (4, 7)),
    ((4, 29), (5, 5)),
    ((5, 28), (6, 27)),
    ((9, 3), (10, 9)),
];

/// An evening and the trading day that it opens.
#[derive(Clone, Copy, Debug)]
pub(super) struct Night {
    pub(super) evening: Day,
    pub(super) trading_day: Day,
}

/// What the one day that a night row writes is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Meaning {
    Calendar,
    TradingDay,
}

/// The night that an evening row vouches for, if its two days differ.
#[inline]
pub(super) fn witnessed(row: &Row) -> Option<Night> {
    let stamp = row.stamp().filter(|stamp| stamp.part() == Part::Evening)?;
    let night = Night { evening: stamp.day()?, trading_day: row.trading_day? };
    (night.evening < night.trading_day).then_some(night)
}

/// Whether a witness can be believed. A stale row may pair an old evening with the new trading day.
#[inline]
pub(super) fn is_firm(night: Night, row: &Row) -> bool {
    row.live || night.evening == night.trading_day.weekday_before()
}

/// What later rows show: a witness, or the day that an instrument writes when its evening is over.
pub(super) fn shown_ahead(
    written: Day,
    exchange: Exchange,
    from_witness: impl Fn((Night, i64)) -> Option<Meaning>,
    context: &mut Context,
) -> Option<Meaning> {
    let mut weak = None;
    let strong = context.rows.find(usize::MAX, |row| {
        let stamp = row.stamp()?;
        if let Some(meaning) =
            witnessed(row).and_then(|night| from_witness((night, stamp.second())))
        {
            return Some(meaning);
        }
        let before = row
            .before
            .filter(|before| before.day() == Some(written) && row.tick.exchange == exchange)?;
        if before.part() == Part::Daytime || stamp.part() == Part::Evening {
            return None;
        }
        let meaning = if stamp.day()? > written { Meaning::Calendar } else { Meaning::TradingDay };
        // A recorder that writes its own clock's date can turn it a moment late.
        if meaning == Meaning::TradingDay && stamp.second() < MINUTE {
            weak = Some(meaning);
            return None;
        }
        Some(meaning)
    });
    strong.or(weak)
}

pub(super) fn could_open(evening: Day, trading_day: Day) -> bool {
    (1..=LONGEST_HOLIDAY).contains(&trading_day.days_since(evening))
}

/// Whether a holiday can explain why nothing traded between two days.
pub(super) fn holiday_between(last: Day, next: Day) -> bool {
    let in_season =
        |day: Day| HOLIDAY_SEASONS.iter().any(|&(from, to)| (from..=to).contains(&day.month_day()));
    could_open(last, next)
        && !last.is_weekend()
        && (1..next.days_since(last))
            .map(|days| last.plus(days))
            .all(|day| day.is_weekend() || in_season(day))
}

/// What a row's exchange means by the day in the column `label`, and whether it always does.
pub(super) fn usual_meaning(row: &Row, label: Label) -> (Meaning, bool) {
    let exchange = row.tick.exchange;
    let dalian = is_dalian(exchange);
    match (row.trading_day, label) {
        _ if exchange == Exchange::CZCE => (Meaning::Calendar, false),
        (Some(_), Label::TradingDay) => (Meaning::TradingDay, exchange != Exchange::UNKNOWN),
        (_, Label::ActionDay) if dalian => (Meaning::TradingDay, row.trading_day.is_some()),
        (Some(_), _) if dalian || exchange == Exchange::UNKNOWN => (Meaning::TradingDay, false),
        _ => (Meaning::Calendar, false),
    }
}

/// GFEX runs Dalian's trading system.
pub(super) fn is_dalian(exchange: Exchange) -> bool {
    matches!(exchange, Exchange::DCE | Exchange::GFEX)
}
