//! Finds the calendar date of a row outside China, where an evening may carry the next trade date.
//!
//! Globex opens a trade date at 17:00 in Chicago on the day before. No exchange in Europe or America
//! is still trading the old date by then, so only a row after that hour is in doubt.

use super::context::{Context, Meaning};
use crate::error::Error;
use crate::table::names::is_in_china;
use crate::table::row::{Label, Row, Stamp};
use crate::time::{DAY, Day, HOUR, SECOND_NS, Zone};

#[derive(Default)]
pub(super) struct Evenings {
    /// The latest written day, and the second of it at which Globex opens.
    opens: Option<(Day, i64)>,
    /// The latest written day that had an evening, and what it meant.
    known: Option<(Day, Meaning)>,
}

impl Evenings {
    #[inline]
    pub(super) fn day_of(
        &mut self,
        row: &Row,
        stamp: Stamp,
        (written, label): (Day, Label),
        zone: &Zone,
        context: &mut Context,
    ) -> Result<Day, Error> {
        let known = self.opens.filter(|known| known.0 == written);
        let opens = self.opens.insert(known.unwrap_or_else(|| (written, opening(written, zone)))).1;
        let is_chinese = is_in_china(row.tick.exchange);
        // The nights of Asian exchanges follow other rules, which the rows cannot prove here.
        if label == Label::TradingDay && (opens >= DAY + 2 * HOUR || is_chinese) {
            let zone_offset = zone.local(written.at(0) * SECOND_NS) - written.at(0);
            let shift = if is_chinese { 8 * HOUR - zone_offset } else { 0 };
            if !(6 * HOUR..16 * HOUR).contains(&(stamp.second + shift)) {
                let problem = "a trading day does not give the calendar date of a night row in this zone: name the column that does with --columns date=HEADER";
                return Err(context.origin.row_error(row.line, problem));
            }
        }
        if stamp.second < opens {
            return Ok(written);
        }
        let is_late = |stamp: &Stamp| stamp.second >= opens;
        let day_before = row.before.filter(|before| !is_late(before)).and_then(Stamp::day);
        let meaning = match self.known {
            Some((day, Meaning::TradingDay))
                if day == written && day_before == Some(day) && !context.survey.newest_first =>
            {
                let problem = format!(
                    "the trade date {written} has a second evening, as after a holiday, so it cannot date its rows: name a column of calendar dates with --columns date=HEADER"
                );
                return Err(context.origin.row_error(row.line, problem));
            }
            Some((day, meaning)) if day == written => meaning,
            earlier => {
                (context.given_meaning(written, written.plus(-1)).filter(|_| earlier.is_none()))
                    .or_else(|| shown(written, day_before, is_late, context))
                    .or(earlier.map(|(_, meaning)| meaning))
                    .or((label != Label::TradingDay).then_some(Meaning::Calendar))
                    .ok_or_else(|| context.in_doubt(row, written, written.plus(-1)))?
            }
        };
        self.known = Some((written, meaning));
        Ok(written.plus(-i32::from(meaning == Meaning::TradingDay)))
    }
}

/// The second of `day` in `zone` at which the next trade date opens. In Asia it is past midnight.
#[cold]
fn opening(day: Day, zone: &Zone) -> i64 {
    let open =
        Zone::parse("America/Chicago").and_then(|chicago| chicago.instants(day.at(17 * HOUR), 0));
    open.map_or(DAY, |(time_ns, _)| zone.local(time_ns) - day.at(0))
}

/// What the day that an instrument writes before and after its evening shows.
#[cold]
fn shown(
    written: Day,
    day_before: Option<Day>,
    is_late: impl Fn(&Stamp) -> bool,
    context: &mut Context,
) -> Option<Meaning> {
    let from_morning =
        |day: Day| if day == written { Meaning::TradingDay } else { Meaning::Calendar };
    if written.is_weekend() || (day_before == Some(written) && !context.survey.newest_first) {
        return Some(Meaning::Calendar);
    } else if context.survey.newest_first {
        return day_before.map(from_morning);
    }
    context.rows.find(usize::MAX, |later| {
        later.before.filter(|before| is_late(before) && before.day() == Some(written))?;
        // A row that is only a moment out of order is no morning.
        let stamp =
            later.stamp.filter(|it| !is_late(&Stamp { second: it.second + 3600, ..*it }))?;
        stamp.day().map(from_morning)
    })
}
