//! Finds the calendar date of a Chinese futures row, whose written days mislead at night.
//!
//! For a Friday night, SHFE writes Monday as `TradingDay` and Friday as `ActionDay`. DCE writes
//! Monday in both, and CZCE writes Friday in both. A row whose two days differ is a witness: it
//! ties an evening to its trading day. For any other, the written day is one or the other.
//!
//! No night session is held before a holiday, so a night always belongs to the next weekday.

use tickwire::market::Exchange;

use super::context::{Context, Meaning, NEARBY_ROWS};
use crate::error::Error;
use crate::table::names::is_chinese;
use crate::table::row::{Label, Part, Row, Stamp};
use crate::time::{DAY, Day, HOUR, MINUTE, Zone};

/// A witness speaks for rows this close to it in the evening, in seconds.
const WITNESS_REACH: i64 = 30 * MINUTE;
/// Stale ticks of the close are later in the day than this.
const BEFORE_THE_CLOSE: i64 = 15 * HOUR - 5 * MINUTE;
/// How many evenings are remembered.
const REMEMBERED: usize = 64;

#[derive(Debug, Default)]
pub(super) struct Nights {
    /// The evening of the latest witness since the day session, and its second of the day.
    witness: Option<(Day, i64)>,
    /// The date of the latest day session that was seen trading before its close.
    session: Option<Day>,
    /// The evening of each written day and exchange since the day session.
    evenings: Vec<(Day, Exchange, Day)>,
    /// What the written day meant on the first night, which `--date` may have settled.
    first_meaning: Option<Meaning>,
    /// Whether a live row has come.
    trading: bool,
}

impl Nights {
    /// The calendar date of a row that writes the day `written`.
    #[inline]
    pub(super) fn day_of(
        &mut self,
        row: &Row,
        stamp: Stamp,
        written: Day,
        context: &mut Context,
    ) -> Result<Day, Error> {
        self.trading |= row.live;
        match stamp.part() {
            Part::Daytime => Ok(self.daytime(row, stamp, written, context)),
            Part::Evening => self.evening(row, stamp, written, context),
            Part::AfterMidnight => Ok(self.after_midnight(row, stamp, written, context)),
        }
    }

    #[inline]
    fn daytime(&mut self, row: &Row, stamp: Stamp, written: Day, context: &mut Context) -> Day {
        if row.live || context.survey.newest_first {
            (self.witness, context.first_day) = (None, None);
            self.evenings.clear();
            if stamp.second < BEFORE_THE_CLOSE && !context.survey.newest_first {
                self.session = Some(written);
            }
            return written;
        }
        let true_day = self.true_day_if_stale(row, stamp, written, context).inspect(|day| {
            let note =
                format!("line {} is a stale tick under a later day, and was dated {day}", row.line);
            context.origin.note_once("stale", note);
        });
        true_day.unwrap_or(written)
    }

    /// At login a recorder is handed the last close, often under the new day's date.
    #[cold]
    fn true_day_if_stale(
        &mut self,
        row: &Row,
        stamp: Stamp,
        written: Day,
        context: &mut Context,
    ) -> Option<Day> {
        let (next, next_stamp) = context.rows.find(NEARBY_ROWS, |later| {
            let own = later.tick.instrument == row.tick.instrument;
            let moved = later.stamp.filter(|later| *later != stamp)?;
            (own || (!self.trading && later.live)).then_some((*later, moved))
        })?;
        let next_written = next_stamp.day()?;
        let day = match next_stamp.part() {
            Part::Evening if next_written == written || next.trading_day == Some(written) => {
                self.evening(&next, next_stamp, next_written, context).ok()?
            }
            Part::Daytime if next_written == written && row.before.is_none() => {
                let close_then_open = stamp.second > 14 * HOUR && next_stamp.second < 10 * HOUR;
                (close_then_open && is_chinese(row.tick.exchange))
                    .then(|| written.weekday_before())?
            }
            _ => return None,
        };
        (day < written).then_some(day)
    }

    #[inline]
    fn evening(
        &mut self,
        row: &Row,
        stamp: Stamp,
        written: Day,
        context: &mut Context,
    ) -> Result<Day, Error> {
        // A recorder that writes its own clock's date can turn it a moment early.
        let last_minute = written.at(-MINUTE)..written.at(stamp.second - DAY) + 1;
        if context.clock.is_some_and(|clock| last_minute.contains(&clock)) && row.before.is_some() {
            return Ok(written.plus(-1));
        }
        if row.trading_day.is_some_and(|day| day != written) {
            self.witness = witnessed(row).or(self.witness);
            return Ok(written);
        }
        let exchange = row.tick.exchange;
        if let Some(evening) = self.remembered(written, exchange) {
            return Ok(evening);
        }
        // A settlement price can arrive late, and still belongs to the day session.
        if stamp.second < 20 * HOUR && self.trading && day_session_before(row) == Some(written) {
            return Ok(written);
        }
        let opening = evening_before(written, context);
        let given = context.given_meaning(written, opening).filter(|_| {
            let first_night = self.evenings.iter().all(|known| Some(known.2) == context.first_day);
            first_night || !context.options.nights.is_empty()
        });
        self.first_meaning = self.first_meaning.or(given);
        let meaning =
            given.or_else(|| self.meaning(row, stamp, written, context)).or(self.first_meaning);
        let evening = match meaning.ok_or_else(|| context.in_doubt(row, written, opening))? {
            Meaning::Calendar => written,
            Meaning::TradingDay => opening,
        };
        if self.evenings.len() == REMEMBERED {
            self.evenings.remove(0);
        }
        self.evenings.push((written, exchange, evening));
        Ok(evening)
    }

    #[inline]
    fn remembered(&self, written: Day, exchange: Exchange) -> Option<Day> {
        let known = self.evenings.iter().rfind(|known| (known.0, known.1) == (written, exchange));
        known.map(|known| known.2)
    }

    #[inline]
    fn after_midnight(&self, row: &Row, stamp: Stamp, written: Day, context: &Context) -> Day {
        let (exchange, eve) = (row.tick.exchange, written.plus(-1));
        // Some recorders turn the date a moment late, or keep the evening's until the session ends.
        let carries_on = !context.survey.newest_first
            && row.before.and_then(Stamp::day) == Some(written)
            && context.clock.is_some_and(|clock| clock >= written.at(18 * HOUR));
        // Nothing trades in the first hours of a Monday, so such a date is the trading day.
        let by_trading_day = stamp.label != Some((written, Label::InTime)) || eve.is_weekend();
        match (row.trading_day, self.remembered(written, exchange)) {
            (Some(day), _) if day != written => {
                written.plus((!written.is_weekend() && day == written.weekday_after()).into())
            }
            (_, Some(evening)) if evening < written || carries_on => evening.plus(1),
            _ if written.is_weekend() || self.remembered(eve, exchange) == Some(eve) => written,
            (None, _) if !(is_chinese(exchange) && by_trading_day) => written,
            _ => evening_before(written, context).plus(1),
        }
    }

    /// What the rows, the exchange or the header prove the day on an evening row to be.
    #[cold]
    fn meaning(
        &self,
        row: &Row,
        stamp: Stamp,
        written: Day,
        context: &mut Context,
    ) -> Option<Meaning> {
        let (exchange, label, day_before) =
            (row.tick.exchange, stamp.label?.1, day_session_before(row));
        // GFEX runs Dalian's trading system.
        let dalian = matches!(exchange, Exchange::DCE | Exchange::GFEX);
        let (czce, unknown) = (exchange == Exchange::CZCE, exchange == Exchange::UNKNOWN);
        let (has_trading_day, same_day) = (row.trading_day.is_some(), day_before == Some(written));
        if written.is_weekend()
            || (same_day && self.session == Some(written))
            || (label == Label::InTime && unknown)
        {
            return Some(Meaning::Calendar);
        }
        if (label == Label::TradingDay && !czce && !unknown)
            || (label == Label::ActionDay && dalian && has_trading_day)
        {
            return Some(Meaning::TradingDay);
        }
        // With no day session between two nights, the first night's witnesses are still near.
        let last_night = row.before.and_then(|before| self.remembered(before.day()?, exchange));
        let from_witness = |(evening, second): (Day, i64)| {
            let tonight =
                [evening, evening.weekday_after()].contains(&written) && Some(evening) > last_night;
            let meaning = if evening == written { Meaning::Calendar } else { Meaning::TradingDay };
            (tonight && (second - stamp.second).abs() <= WITNESS_REACH).then_some(meaning)
        };
        let shown = match self.witness.and_then(from_witness) {
            Some(meaning) => Some(meaning),
            None if context.survey.newest_first => day_before.map(|day| from_morning(day, written)),
            None => shown_ahead(written, exchange, from_witness, context)?,
        };
        // After a day session, the next weekday is its night's trading day or a later evening.
        let skips_a_day = day_before == Some(written.weekday_before());
        shown.or(match label {
            _ if self.session == Some(written) || (same_day && !dalian) => Some(Meaning::Calendar),
            Label::TradingDay if czce => {
                (context.survey.ctp && !skips_a_day).then_some(Meaning::Calendar)
            }
            Label::TradingDay => Some(Meaning::TradingDay),
            _ if dalian && (has_trading_day || label == Label::ActionDay) => {
                Some(Meaning::TradingDay)
            }
            Label::Date if skips_a_day => None,
            _ => (czce || !has_trading_day).then_some(Meaning::Calendar),
        })
    }
}

/// The trading day of a row that has its instant.
#[inline]
pub(super) fn trading_day(row: &Row, context: &Context) -> Day {
    let ((day, second), written) =
        (Day::split(Zone::CHINA.local(row.tick.time_ns)), row.trading_day);
    let evening = match Part::of(second) {
        Part::Daytime => return written.unwrap_or(day),
        Part::Evening => day,
        Part::AfterMidnight => day.plus(-1),
    };
    (written.filter(|&written| written > evening && !written.is_weekend()))
        .or_else(|| {
            context.options.nights.iter().find(|night| night.1 == evening).map(|night| night.0)
        })
        .unwrap_or_else(|| evening.weekday_after())
}

/// The evening on which the night session of `trading_day` began.
fn evening_before(trading_day: Day, context: &Context) -> Day {
    let given = context.options.nights.iter().find(|night| night.0 == trading_day);
    given.map_or_else(|| trading_day.weekday_before(), |night| night.1)
}

fn day_session_before(row: &Row) -> Option<Day> {
    row.before.filter(|before| before.part() == Part::Daytime)?.day()
}

/// The evening that a row vouches for, and its second. A stale row that pairs an older evening with
/// the new trading day is no witness.
#[inline]
fn witnessed(row: &Row) -> Option<(Day, i64)> {
    let stamp = row.stamp.filter(|stamp| stamp.part() == Part::Evening)?;
    let evening = stamp.day()?;
    (row.trading_day? == evening.weekday_after()).then_some((evening, stamp.second))
}

/// Only a trading day stays the same from an evening to the morning after it.
fn from_morning(day: Day, written: Day) -> Meaning {
    if day > written { Meaning::Calendar } else { Meaning::TradingDay }
}

/// What later rows show: a witness, or the day that an instrument writes when its evening is over.
///
/// The outer `None` is for rows that end just after midnight with the date unturned. That fits a
/// trading day, and also a recorder that turns its date a moment late.
fn shown_ahead(
    written: Day,
    exchange: Exchange,
    from_witness: impl Fn((Day, i64)) -> Option<Meaning>,
    context: &mut Context,
) -> Option<Option<Meaning>> {
    let mut unturned = None;
    let shown = context.rows.find(usize::MAX, |row| {
        if let Some(meaning) = witnessed(row).and_then(&from_witness) {
            return Some(meaning);
        }
        let (before, stamp) =
            row.before.zip(row.stamp).filter(|_| row.tick.exchange == exchange)?;
        if before.day()? != written
            || before.part() == Part::Daytime
            || stamp.part() == Part::Evening
        {
            return None;
        }
        if stamp.part() == Part::AfterMidnight && stamp.day()? == written {
            unturned = unturned.max(Some(stamp.second));
            return None;
        }
        Some(from_morning(stamp.day()?, written))
    });
    match (shown, unturned) {
        (None, Some(second)) => (second >= MINUTE).then_some(Some(Meaning::TradingDay)),
        _ => Some(shown),
    }
}
