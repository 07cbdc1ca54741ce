//! Gives each row its instant: picks the rule that dates it, and applies the zone.

use tickwire::market::{Exchange, TradingDay};

use super::abroad::Evenings;
use super::context::Context;
use super::night::{self, Nights};
use super::undated::Undated;
use crate::ahead::Ahead;
use crate::error::Error;
use crate::record::Record;
use crate::table::names::{is_chinese, is_foreign, is_in_china};
use crate::table::parser::Parser;
use crate::table::row::{Label, Part, Row, Stamp};
use crate::time::{DAY, Day, HOUR, MINUTE, Zone};

/// A recorder's clock that is this close to a row's time of day gives the row's date.
const CLOCK_SKEW: i64 = 10 * MINUTE;

/// A table's records, each with its true time.
pub(crate) struct Dater {
    context: Context,
    /// The zone that the flag, the header or the format gives.
    zone: Option<Zone>,
    zone_is_chinas: bool,
    nights: Nights,
    undated: Undated,
    evenings: Evenings,
    /// `--date`, until a row has been compared with it.
    unchecked_date: Option<Day>,
    /// While rows are in the hour that repeats, the line at which its second pass begins.
    second_pass: Option<u64>,
    trading_day: (Option<Day>, TradingDay),
}

impl Dater {
    /// `named` is the date in the file's name.
    pub(in crate::table) fn new(parser: Parser, named: Option<Day>) -> Self {
        let (survey, options) = (parser.ticks.survey.clone(), parser.options.clone());
        let (origin, rows, first_day) = (parser.origin.clone(), Ahead::new(parser), options.date);
        Self {
            zone_is_chinas: survey.zone.as_ref().is_some_and(|it| it.agrees_with(&Zone::CHINA)),
            zone: survey.zone.clone(),
            context: Context { rows, origin, survey, options, named, clock: None, first_day },
            nights: Nights::default(),
            undated: Undated::default(),
            evenings: Evenings::default(),
            unchecked_date: first_day,
            second_pass: None,
            trading_day: Default::default(),
        }
    }

    #[inline]
    fn date(&mut self, row: &mut Row) -> Result<(), Error> {
        if let Some(stamp) = row.stamp {
            row.tick.time_ns = self.instant(row, stamp)?;
        }
        let mut trading_day = row.trading_day;
        if is_chinese(row.tick.exchange) && !row.own {
            trading_day = Some(night::trading_day(row, &self.context));
        }
        if trading_day != self.trading_day.0 {
            self.trading_day = (trading_day, trading_day.map(Day::trading_day).unwrap_or_default());
        }
        row.tick.trading_day = self.trading_day.1;
        Ok(())
    }

    #[inline]
    fn instant(&mut self, row: &Row, stamp: Stamp) -> Result<i64, Error> {
        let exchange = row.tick.exchange;
        let name = row.tick.instrument;
        let unlisted = || exchange == Exchange::UNKNOWN && !is_foreign(name.as_str());
        let context = &mut self.context;
        let is_chinas = || is_in_china(exchange) || (context.survey.chinese && unlisted());
        let (zone, in_china) = match &self.zone {
            Some(zone) if !stamp.in_china => (zone, self.zone_is_chinas),
            _ if stamp.in_china || is_chinas() => (&Zone::CHINA, true),
            _ => {
                let problem = format!(
                    "the time has no zone, and nothing shows that {name} is a Chinese product: give the zone with --tz, as in --tz America/Chicago or --tz +08:00"
                );
                return Err(context.origin.row_error(row.line, problem));
            }
        };
        let has_nights = in_china && (is_chinese(exchange) || unlisted());
        let day = match (day_received(row, stamp, zone), stamp.label) {
            (Some(day), _) => day,
            (None, Some((day, _))) if has_nights => self.nights.day_of(row, stamp, day, context)?,
            (None, Some(label)) => self.evenings.day_of(row, stamp, label, zone, context)?,
            (None, None) => self.undated.day_of(row, stamp, has_nights, context)?,
        };
        context.clock = Some(day.at(stamp.second));
        if stamp.label.is_some() {
            self.undated.set_clock(row, day.at(stamp.second));
            if let Some(given) = self.unchecked_date.take_if(|_| row.live).filter(|&it| it != day) {
                let note = format!("--date {given} was not used: line {} is dated {day}", row.line);
                context.origin.note_once("date", note);
            }
        }
        let Some((first, last)) = zone.instants(day.at(stamp.second), stamp.nanos) else {
            let problem = format!("on {day} the zone's clocks never showed this time: check --tz");
            return Err(context.origin.row_error(row.line, problem));
        };
        if first == last {
            self.second_pass = None;
            return Ok(first);
        }
        self.second_pass = self.second_pass.or_else(|| second_pass(stamp, context));
        let problem =
            || format!("on {day} the zone's clocks showed this time twice: give --tz as an offset");
        let line = self.second_pass.ok_or_else(|| context.unproven(row, problem()))?;
        Ok(if row.line < line { first } else { last })
    }
}

/// The line at which the rows after `first` step back within the hour that repeats after summer time.
#[cold]
fn second_pass(first: Stamp, context: &mut Context) -> Option<u64> {
    let (mut latest, hour) = (first.second, |it: Stamp| (it.day(), it.second / HOUR));
    let limit = if context.survey.newest_first { 0 } else { usize::MAX };
    let (turn, stamp) = context.rows.find(limit, |later| {
        let stamp = later.stamp?;
        let stepped_back = stamp.second < std::mem::replace(&mut latest, stamp.second) - 5 * MINUTE;
        (stepped_back || hour(stamp) != hour(first)).then_some((*later, stamp))
    })?;
    // An instrument's first row may start the same pass again.
    (hour(stamp) == hour(first) && turn.before.is_some()).then_some(turn.line)
}

impl Iterator for Dater {
    type Item = Result<Record, Error>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let mut next = self.context.rows.next()?;
        match next {
            Ok(ref mut row) => Some(self.date(row).map(|()| Record::of_tick(row.tick))),
            Err(error) => Some(Err(error)),
        }
    }
}

/// The date that the recorder's own clock gives a row, where the row's dates may mislead.
#[inline]
fn day_received(row: &Row, stamp: Stamp, zone: &Zone) -> Option<Day> {
    let trusted =
        stamp.label.is_some_and(|it| it.1 == Label::InTime || stamp.part() == Part::Daytime);
    if row.tick.received_ns == 0 || trusted {
        return None;
    }
    let apart = zone.local(row.tick.received_ns) - stamp.second;
    let (day, rest) = Day::split(apart + DAY / 2);
    // A recorder that is fed a replay has the right time of day on some other date.
    let agrees = stamp.day().is_none_or(|label| label.days_since(day).abs() <= 14);
    ((rest - DAY / 2).abs() <= CLOCK_SKEW && agrees).then_some(day)
}
