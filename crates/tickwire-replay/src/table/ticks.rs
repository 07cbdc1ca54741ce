//! Makes a tick of one row's cells, with its time as it is written.

use tickwire::market::{Exchange, Price, Tick, TickKind};

use super::field::{Field, zone_in};
use super::instruments::Instruments;
use super::layout::Layout;
use super::names::{self, is_in_china};
use super::number::is_absent;
use super::row::{Label, Row, Stamp, When};
use super::rows::{Cells, Fault};
use super::survey::Survey;
use super::values::Values;
use crate::databento;
use crate::time::{
    Day, HOUR, Moment, Problem, Repeated, SECOND_NS, Subsecond, Suffix, TimeReader, Zone, read_date,
};

/// The columns that can hold a part of a second, with their units in nanoseconds.
const FRACTIONS: [(Field, u32); 3] =
    [(Field::Millis, 1_000_000), (Field::Micros, 1_000), (Field::Nanos, 1)];
const DAYS: [Field; 3] = [Field::ActionDay, Field::Date, Field::TradingDay];

/// The column of each field that is not one of the [`Values`].
#[derive(Default)]
struct Columns {
    instrument: Option<usize>,
    exchange: Option<usize>,
    time: usize,
    fractions: Vec<(usize, u32)>,
    days: [Option<usize>; 3],
    /// The recorder's own clock, and its zone.
    received: Option<(usize, Option<Zone>)>,
    status: Option<usize>,
    kind: Option<usize>,
    /// Databento's columns: whether the price is a trade's, the kind of record, and its venue.
    action: Option<usize>,
    rtype: Option<usize>,
    publisher: Option<usize>,
}

pub(super) struct TickReader {
    layout: Layout,
    survey: Survey,
    columns: Columns,
    values: Values,
    received: TimeReader,
    instruments: Instruments,
    exchange: Repeated<Option<Exchange>>,
    days: [Repeated<Option<Day>>; 3],
    /// Whether the last tick had a value in its last cell, once there has been a tick.
    ended_full: Option<bool>,
}

impl TickReader {
    pub(super) fn new(layout: Layout, survey: Survey, instrument: Option<String>) -> Self {
        let mut reader = Self {
            layout: Layout::default(),
            columns: Columns::default(),
            values: Values::default(),
            received: TimeReader::default(),
            instruments: Instruments::new(instrument, survey.region),
            exchange: Repeated::default(),
            days: Default::default(),
            ended_full: None,
            survey,
        };
        reader.received.order = reader.survey.times.order;
        reader.set_layout(layout);
        reader
    }

    pub(super) fn set_layout(&mut self, mut layout: Layout) {
        for &(headed, meant) in &self.survey.corrections {
            let column = layout.index(headed);
            layout.columns.retain(|column| column.0 != headed);
            layout.columns.extend(meant.zip(column));
        }
        let databento = |header| layout.named(header).filter(|_| layout.databento);
        let zone = self.survey.zone.clone().or(self.survey.chinese.then_some(Zone::CHINA));
        self.columns = Columns {
            instrument: layout.index(Field::Instrument),
            exchange: layout.index(Field::Exchange),
            time: layout.index(Field::Time).unwrap_or_default(),
            fractions: FRACTIONS
                .iter()
                .filter_map(|&(field, unit)| Some((layout.index(field)?, unit)))
                .collect(),
            days: DAYS.map(|field| layout.index(field)),
            received: layout
                .index(Field::Received)
                .map(|at| (at, zone_in(layout.header(at)).map_or(zone, Result::ok))),
            status: layout.index(Field::Status),
            kind: layout.index(Field::Kind),
            action: databento("action"),
            rtype: databento("rtype"),
            publisher: databento("publisher_id"),
        };
        self.values = Values::new(&layout);
        self.instruments.set_layout(&layout);
        self.layout = layout;
    }

    #[inline]
    pub(super) fn layout(&self) -> &Layout {
        &self.layout
    }

    /// Whether the survey found `field` under another field's header.
    pub(super) fn has_moved(&self, field: Field) -> bool {
        self.survey.corrections.iter().any(|correction| correction.1 == Some(field))
    }

    pub(super) fn has_rounded(&self) -> bool {
        self.survey.numbers.rounded
    }

    pub(super) fn has_read(&self) -> bool {
        self.ended_full.is_some()
    }

    #[inline]
    pub(super) fn read(&mut self, cells: &Cells, row: &mut Row) -> Result<(), Fault> {
        let (column, own) = (self.columns.instrument, self.layout.own);
        let name = column.map_or("", |column| cells.get(column));
        let last_cell = cells.get(self.layout.width() - 1);
        if cells.open_end && cells.len() == self.layout.width() && self.is_cut(name, last_cell) {
            return Err(cells.fault(None, "its last cell is cut short"));
        }
        let dated = self.read_time(cells, row)?;
        let tick = &mut row.tick;
        self.values.read(cells, &mut self.survey.numbers, tick)?;
        self.read_rest(cells, tick);
        if self.layout.databento {
            self.read_databento(cells, tick)?;
        }
        if row.when == When::Missing {
            let named = if column.is_some() {
                self.instruments.get(name).is_some() || name.contains(char::is_numeric)
            } else {
                !cells.used().is_empty()
            };
            if self.layout.databento && tick.received_ns != 0 {
                // As in DBN, a record with no event time has the time at which it was received.
                row.when = When::Instant(tick.received_ns);
            } else if !dated && !named {
                return Err(cells.fault(
                    Some(self.columns.time),
                    "the row has no time, and nothing else shows that it is a tick",
                ));
            }
        }
        let known = self.instruments.find(name).map_err(|problem| cells.fault(column, problem))?;
        if !own {
            tick.exchange =
                if tick.exchange == Exchange::UNKNOWN { known.exchange } else { tick.exchange };
            let negatives = self.survey.negatives && !is_in_china(tick.exchange);
            self.values.clear_placeholders(tick, known.spread, negatives);
        }
        last_cell.clone_into(&mut known.last_cell);
        (row.before, row.live) = known.trail.follow(row.when);
        (tick.instrument, row.line, row.own) = (known.instrument, cells.line, own);
        self.ended_full = Some(!last_cell.is_empty());
        Ok(())
    }

    /// Whether the rows before prove that `cell`, at which the text ends, has lost its end.
    #[cold]
    fn is_cut(&self, name: &str, cell: &str) -> bool {
        let Some(field) = self.layout.last_field().filter(|_| !cell.is_empty()) else {
            return cell.is_empty() && self.ended_full == Some(true);
        };
        let (len, places) = self.survey.ending;
        let fraction = cell.rsplit_once(['.', ',']).map(|(_, fraction)| fraction);
        let size = |cell: &str| {
            { self.survey.numbers }.amount(cell).ok()?.nanos().filter(|&nanos| nanos > 0)
        };
        let known = self.instruments.get(name).filter(|known| !known.spread);
        // A lost digit makes a price or a total ten times smaller, which no single tick does.
        let shrunk = size(cell)
            .zip(known.and_then(|known| size(&known.last_cell)))
            .is_some_and(|(now, before)| now < before / 5);
        match field {
            Field::Instrument => self.instruments.is_start_of_another(cell),
            _ if is_absent(cell) => false,
            _ if cell.len() < len
                || fraction.unwrap_or_default().len() < places
                || fraction == Some("") =>
            {
                true
            }
            Field::LastSize | Field::BidSize(_) | Field::AskSize(_) => false,
            _ => field.is_number() && fraction.is_none() && shrunk,
        }
    }

    /// Reads when the row was, and says whether any of its cells has a date.
    #[inline]
    fn read_time(&mut self, cells: &Cells, row: &mut Row) -> Result<bool, Fault> {
        let mut days = [None; 3];
        for ((day, latest), column) in days.iter_mut().zip(&mut self.days).zip(self.columns.days) {
            let Some(column) = column else { continue };
            let read = latest.get(cells.get(column), || read_day(cells.get(column), &self.survey));
            *day = read.map_err(|problem| cells.bad_cell(column, problem))?;
        }
        row.trading_day = days[2];
        let (column, cell) = (self.columns.time, cells.get(self.columns.time));
        // Databento writes an unknown time as the largest integer.
        if is_absent(cell) || cell == "18446744073709551615" {
            return Ok(days != [None; 3]);
        }
        let bad = |problem| cells.bad_cell(column, problem);
        row.when = match self.survey.times.read(cell).map_err(bad)? {
            Moment::Instant(time_ns) => {
                let nanos = self.refine(cells, (time_ns % SECOND_NS) as u32)?;
                When::Instant((time_ns - time_ns % SECOND_NS).saturating_add(nanos.into()))
            }
            Moment::Local { day, second, suffix, offset } => {
                // A short suffix beside a column of milliseconds only repeats that column.
                let repeats = (1..3).contains(&suffix.digits) && self.refine(cells, 0)? > 0;
                let nanos = if repeats {
                    0
                } else {
                    subsecond(suffix, self.survey.subsecond).map_err(bad)?
                };
                let nanos = self.refine(cells, nanos)?;
                let labels = [
                    (day, Label::InTime),
                    (days[0], Label::ActionDay),
                    (days[1], Label::Date),
                    (days[2], Label::TradingDay),
                ];
                let label = labels.into_iter().find_map(|(day, label)| Some((day?, label)));
                match day.zip(offset).filter(|&(_, offset)| offset != 8 * HOUR || self.layout.own) {
                    Some((day, offset)) => {
                        When::Instant((day.at(second) - offset) * SECOND_NS + i64::from(nanos))
                    }
                    None => When::Local(Stamp {
                        second: second as u32,
                        nanos,
                        label,
                        in_china: offset.is_some(),
                    }),
                }
            }
        };
        Ok(true)
    }

    /// Adds the columns of milliseconds and finer to `nanos`. Each has the whole fraction, or only
    /// the part that is below a millisecond.
    #[inline]
    fn refine(&self, cells: &Cells, mut nanos: u32) -> Result<u32, Fault> {
        for &(column, unit) in &self.columns.fractions {
            let count = { self.survey.numbers }.count::<u32>(cells.get(column)).ok();
            let fine = count
                .and_then(|count| count.checked_mul(unit))
                .filter(|&fine| i64::from(fine) < SECOND_NS);
            let problem = match fine {
                Some(fine)
                    if nanos == 0 || fine / 1_000_000 == nanos / 1_000_000 && fine >= 1_000_000 =>
                {
                    nanos = nanos.max(fine);
                    continue;
                }
                Some(fine) if fine == 0 || fine == nanos => continue,
                Some(fine)
                    if fine < 1_000_000
                        && nanos.is_multiple_of(if fine < 1000 { 1000 } else { 1_000_000 }) =>
                {
                    nanos += fine;
                    continue;
                }
                Some(_) => "disagrees with the fraction in the row's time",
                None if unit == 1_000_000 => "is not a count of milliseconds from 0 to 999",
                None => "is not a count that stays below one second",
            };
            return Err(cells.bad_cell(column, Problem::Bad(problem)));
        }
        Ok(nanos)
    }

    /// Reads the fields that a tick can do without, which are unknown if they cannot be read.
    #[inline]
    fn read_rest(&mut self, cells: &Cells, tick: &mut Tick) {
        let cell = |column: Option<usize>| column.map(|column| cells.get(column));
        if let Some(name) = cell(self.columns.exchange) {
            let read = || {
                Ok(if self.layout.own { name.parse().ok() } else { names::exchange_named(name) })
            };
            tick.exchange = self.exchange.get(name, read).ok().flatten().unwrap_or_default();
        }
        let usual_kind = if self.values.has_book() { TickKind::BOOK } else { TickKind::TRADE };
        tick.kind =
            cell(self.columns.kind).and_then(|cell| cell.parse().ok()).unwrap_or(usual_kind);
        tick.status =
            cell(self.columns.status).and_then(|cell| cell.parse().ok()).unwrap_or_default();
        tick.received_ns = self.read_received(cells).unwrap_or(0);
    }

    /// Recorders write their own clock in many forms. Only a whole date and time is of use.
    #[inline]
    fn read_received(&mut self, cells: &Cells) -> Option<i64> {
        let (column, zone) = self.columns.received.as_ref()?;
        match self.received.read(cells.get(*column)).ok()? {
            Moment::Instant(time_ns) => Some(time_ns),
            Moment::Local { day, second, suffix, offset } => {
                let fixed = offset.map(Zone::Fixed);
                Some(fixed.as_ref().or(zone.as_ref())?.instants(day?.at(second), suffix.nanos)?.0)
            }
        }
    }

    fn read_databento(&mut self, cells: &Cells, tick: &mut Tick) -> Result<(), Fault> {
        let Columns { action, rtype, publisher, .. } = self.columns;
        let mut code =
            |column: Option<usize>| self.survey.numbers.count::<u16>(cells.get(column?)).ok();
        if let Some(code) = code(rtype).and_then(|code| u8::try_from(code).ok()) {
            databento::check_rtype(code)
                .map_err(|problem| Fault { fatal: true, ..cells.fault(rtype, problem) })?;
        }
        tick.exchange = code(publisher).map_or(tick.exchange, databento::exchange_of);
        if action.is_some_and(|column| !cells.get(column).eq_ignore_ascii_case("T")) {
            (tick.last, tick.last_size) = (Price::ABSENT, 0);
        }
        tick.last_size = databento::to_size(tick.last_size);
        for level in &mut tick.levels {
            level.bid_size = databento::to_size(level.bid_size);
            level.ask_size = databento::to_size(level.ask_size);
        }
        Ok(())
    }
}

/// The nanoseconds that a suffix stands for, unless it contradicts the survey's `reading`.
#[inline]
fn subsecond(suffix: Suffix, reading: Option<Subsecond>) -> Result<u32, Problem> {
    let padded = suffix.nanos < 100_000_000;
    let width = match reading {
        _ if suffix.digits == 0 || suffix.nanos == 0 => return Ok(suffix.nanos),
        Some(Subsecond::Fraction) => return Ok(suffix.nanos),
        None if padded || suffix.digits.is_multiple_of(3) => return Ok(suffix.nanos),
        None => 0,
        Some(Subsecond::Millis) => 3,
        Some(Subsecond::Micros) => 6,
        Some(Subsecond::Nanos) => 9,
    };
    if suffix.digits > width || (padded && suffix.digits < width) {
        return Err(Problem::Fatal(
            "does not write its fraction as the first rows do: say what it is with --subsecond",
        ));
    }
    Ok(suffix.count() * 10_u32.pow(9 - width))
}

/// A date, also when a spreadsheet has formatted it as a number.
fn read_day(cell: &str, survey: &Survey) -> Result<Option<Day>, Problem> {
    read_date(cell, survey.times.order).map(Some).or_else(|problem| {
        match { survey.numbers }.count::<u64>(cell) {
            Ok(0) => Ok(None),
            Ok(date) if !cell.contains('E') => read_date(&date.to_string(), None).map(Some),
            _ => Err(problem),
        }
    })
}
