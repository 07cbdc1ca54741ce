//! Gives each row its instant: picks the rule that dates it, and applies the zone.

use tickwire::market::{Exchange, TradingDay};

use super::abroad::Evenings;
use super::context::Context;
use super::night::{self, Nights};
use super::undated::Undated;
use crate::ahead::Ahead;
use crate::error::Error;
use crate::record::Record;
use crate::status::Origin;
use crate::table::names::{is_chinese, is_foreign, is_in_china};
use crate::table::options::TableOptions;
use crate::table::parser::Parser;
use crate::table::row::{Label, Part, Row, Stamp};
use crate::table::survey::Survey;
use crate::time::{DAY, Day, MINUTE, Zone};

/// A recorder's clock that is this close to a row's time of day gives the row's date.
const CLOCK_SKEW: i64 = 10 * MINUTE;

/// A table's records, each with its true time.
pub(crate) struct Dater {
    context: Context,
    /// The zone that the flag, the header or the format gives, and whether it is China's.
    zone: Option<(Zone, bool)>,
    /// A Chinese recorder wrote the table, so a product that is not known is Chinese too.
    chinese: bool,
    nights: Nights,
    undated: Undated,
    evenings: Evenings,
    /// `--date`, until a row has been compared with it.
    unchecked_date: Option<Day>,
    /// The time of the row before.
    latest_ns: Option<i64>,
    trading_day: Option<(Day, TradingDay)>,
}

impl Dater {
    pub(in crate::table) fn new(
        parser: Parser,
        survey: &Survey,
        named: Option<Day>,
        options: &TableOptions,
        origin: Origin,
    ) -> Self {
        let (rows, newest_first, nights) =
            (Ahead::new(parser), survey.newest_first, options.nights.clone());
        Self {
            context: Context {
                rows,
                origin,
                newest_first,
                clock: None,
                nights,
                first_day: options.date,
            },
            zone: survey.zone.as_ref().map(|zone| (zone.clone(), zone.agrees_with(&Zone::CHINA))),
            chinese: survey.chinese,
            nights: Nights::new(survey.ctp),
            undated: Undated::new(options.date, named),
            evenings: Evenings::default(),
            unchecked_date: options.date,
            latest_ns: None,
            trading_day: None,
        }
    }

    #[inline]
    fn date(&mut self, row: &mut Row) -> Result<(), Error> {
        if let Some(stamp) = row.stamp {
            row.tick.time_ns = self.instant(row, stamp)?;
        }
        self.latest_ns = Some(row.tick.time_ns);
        let exchange = row.tick.exchange;
        let mut trading_day = row.trading_day;
        if is_chinese(exchange) && !row.own {
            let (day, second) = Day::split(Zone::CHINA.local(row.tick.time_ns));
            trading_day =
                Some(night::trading_day(day, Part::of(second), trading_day, &self.context));
        }
        if let Some(day) = trading_day {
            let known = self.trading_day.filter(|known| known.0 == day);
            row.tick.trading_day =
                self.trading_day.insert(known.unwrap_or_else(|| (day, day.trading_day()))).1;
        }
        Ok(())
    }

    #[inline]
    fn instant(&mut self, row: &Row, stamp: Stamp) -> Result<i64, Error> {
        let exchange = row.tick.exchange;
        let unlisted =
            || exchange == Exchange::UNKNOWN && !is_foreign(row.tick.instrument.as_str());
        let context = &mut self.context;
        let (zone, in_china) = match &self.zone {
            Some((zone, in_china)) if !stamp.in_china => (zone, *in_china),
            _ if stamp.in_china || is_in_china(exchange) || (self.chinese && unlisted()) => {
                (&Zone::CHINA, true)
            }
            _ => {
                let name = row.tick.instrument;
                let problem = format!(
                    "the time has no zone, and nothing shows that {name} is a Chinese product: give the zone with --tz, as in --tz America/Chicago or --tz +08:00"
                );
                return Err(context.origin.row_error(row.line, None, problem));
            }
        };
        let has_nights = in_china && (is_chinese(exchange) || unlisted());
        let day = match (day_received(row, stamp, zone), stamp.label) {
            (Some(day), _) => day,
            (None, Some((day, _))) if has_nights => self.nights.day_of(row, stamp, day, context)?,
            (None, Some(label)) => self.evenings.day_of(row, stamp, label, zone, context)?,
            (None, None) => self.undated.day_of(row, stamp, has_nights, context)?,
        };
        context.clock = Some(day.at(stamp.second()));
        if stamp.label.is_some() {
            self.undated.set_clock(row, day.at(stamp.second()));
            if let Some(given) =
                self.unchecked_date.take_if(|_| row.live).filter(|&given| given != day)
            {
                let note = format_args!(
                    "--date {given} was not used: its own dates put line {} on {day}",
                    row.line
                );
                context.origin.note_once("date", note);
            }
        }
        let problem = match (zone.instants(day.at(stamp.second()), stamp.nanos), self.latest_ns) {
            (Some((first, last)), _) if first == last => return Ok(first),
            // The hour's second pass begins where the rows step back.
            (Some((first, last)), Some(latest)) if !context.newest_first => {
                return Ok(if latest > first + (last - first) / 12 { last } else { first });
            }
            (Some(_), _) => "showed this time twice, as summer time ended: give --tz as an offset",
            (None, _) => "never showed this time: check --tz",
        };
        let problem = format!("on {day} the zone's clocks {problem}");
        Err(context.origin.row_error(row.line, None, problem))
    }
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
    let trusted = match stamp.label {
        Some((_, label)) => label == Label::InTime || stamp.part() == Part::Daytime,
        None => false,
    };
    if row.tick.received_ns == 0 || trusted {
        return None;
    }
    let apart = zone.local(row.tick.received_ns) - stamp.second();
    let (day, rest) = Day::split(apart + DAY / 2);
    // A recorder that is fed a replay has the right time of day on some other date.
    let agrees = stamp.day().is_none_or(|label| label.days_since(day).abs() <= 14);
    ((rest - DAY / 2).abs() <= CLOCK_SKEW && agrees).then_some(day)
}
