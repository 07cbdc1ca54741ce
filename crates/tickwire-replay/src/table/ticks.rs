//! Makes a tick of one row's cells, with its time as it is written.

use tickwire::market::{Exchange, Price, Tick, TickKind};

use super::field::{Field, zone_in};
use super::instruments::Instruments;
use super::layout::Layout;
use super::names::{self, Region, is_chinese, is_in_china};
use super::number::{Numbers, is_absent};
use super::placeholders;
use super::row::{Label, Row, Stamp};
use super::rows::{Cells, Fault};
use super::survey::Survey;
use crate::databento;
use crate::time::{
    DateOrder, Day, Moment, Problem, Repeated, SECOND_NS, Subsecond, Suffix, TimeReader, Zone,
    read_date,
};

/// The columns that can hold a part of a second, with their units in nanoseconds.
const FRACTIONS: [(Field, u32); 3] =
    [(Field::Millis, 1_000_000), (Field::Micros, 1_000), (Field::Nanos, 1)];

/// A row's action day, date and trading day.
type Days = [Option<Day>; 3];

/// What the layout says, looked up once.
#[derive(Default)]
struct Columns {
    instrument: Option<usize>,
    time: usize,
    fractions: Vec<(usize, u32)>,
    /// The zone of the recorder's own clock.
    received_zone: Option<Zone>,
    kind: TickKind,
    /// Databento's columns: whether the price is a trade's, the kind of record, and its venue.
    databento: [Option<usize>; 3],
}

pub(super) struct TickReader {
    layout: Layout,
    survey: Survey,
    columns: Columns,
    received: TimeReader,
    instruments: Instruments,
    exchange: Repeated<Exchange>,
    days: [Repeated<Option<Day>>; 3],
    /// Whether the last tick had a value in its last cell, once there has been a tick.
    ended_full: Option<bool>,
}

impl TickReader {
    pub(super) fn new(layout: Layout, survey: Survey, instrument: Option<String>) -> Self {
        let mut reader = Self {
            layout: Layout::default(),
            columns: Columns::default(),
            received: TimeReader::new(None, survey.times.order),
            instruments: Instruments::new(instrument, survey.region),
            exchange: Repeated::default(),
            days: Default::default(),
            ended_full: None,
            survey,
        };
        reader.set_layout(layout);
        reader
    }

    pub(super) fn set_layout(&mut self, mut layout: Layout) {
        for &(headed, meant) in &self.survey.corrections {
            let column = layout.index(headed);
            layout.columns.retain(|column| column.0 != headed);
            layout.columns.extend(meant.zip(column));
        }
        let zone = self.survey.zone.clone().or(self.survey.chinese.then_some(Zone::CHINA));
        let named_zone = layout.index(Field::Received).and_then(|at| zone_in(layout.header(at)));
        let fraction = |&(field, unit): &_| Some((layout.index(field)?, unit));
        let has_book =
            layout.columns.iter().any(|it| matches!(it.0, Field::Bid(_) | Field::Ask(_)));
        self.columns = Columns {
            instrument: layout.index(Field::Instrument),
            time: layout.index(Field::Time).unwrap_or_default(),
            fractions: FRACTIONS.iter().filter_map(fraction).collect(),
            received_zone: named_zone.map_or(zone, Result::ok),
            kind: if has_book { TickKind::BOOK } else { TickKind::TRADE },
            databento: ["action", "rtype", "publisher_id"].map(|header| layout.named(header)),
        };
        if let Some((column, _)) =
            self.survey.row_type.as_mut().filter(|_| self.ended_full.is_some())
        {
            *column = layout.named(self.layout.header(*column)).unwrap_or(*column);
        }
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

    /// Reads a row, and says whether it has a time.
    #[inline]
    pub(super) fn read(&mut self, cells: &Cells, row: &mut Row) -> Result<bool, Fault> {
        let (column, own) = (self.columns.instrument, self.layout.own);
        let name = column.map_or("", |column| cells.get(column));
        let last_cell = cells.get(self.layout.width() - 1);
        if cells.open_end && cells.len() == self.layout.width() && self.is_cut(name, last_cell) {
            return Err(cells.fault(None, "its last cell is cut short"));
        }
        if let Some((column, only)) = &self.survey.row_type
            && cells.get(*column) != only
        {
            let problem = "is another type of row than the first: choose the trades with --rows";
            return Err(cells.bad_cell(*column, Problem::Fatal(problem)));
        }
        let days = self.read_fields(cells, &mut row.tick)?;
        let timed = self.read_time(cells, days, row)?;
        let tick = &mut row.tick;
        if self.layout.databento {
            self.read_databento(cells, tick)?;
        }
        if !timed && self.layout.databento && tick.received_ns != 0 {
            // As in DBN, a record with no event time has the time at which it was received.
            tick.time_ns = tick.received_ns;
        } else if !timed {
            let problem = "the row has no time, and nothing else shows that it is a tick";
            let named = self.instruments.get(name).is_some() || name.contains(char::is_numeric);
            let is_tick = named || (column.is_none() && !cells.used().is_empty());
            return if is_tick { Ok(false) } else { Err(cells.fault(None, problem)) };
        }
        let known = self.instruments.find(name).map_err(|problem| cells.fault(column, problem))?;
        if !own {
            tick.exchange =
                if tick.exchange == Exchange::UNKNOWN { known.exchange } else { tick.exchange };
            let negatives = self.survey.negatives && !is_in_china(tick.exchange);
            placeholders::clear(tick, &self.layout, known.spread, negatives);
            let unlisted = tick.exchange == Exchange::UNKNOWN;
            if is_chinese(tick.exchange) || (unlisted && self.survey.region == Region::China) {
                row.stamp = on_chinas_clock(tick.time_ns, row.stamp, self.survey.zone.as_ref());
            }
        }
        last_cell.clone_into(&mut known.last_cell);
        (row.before, row.live) = known.trail.follow(row.stamp);
        (tick.instrument, row.line, row.own) = (known.instrument, cells.line, own);
        self.ended_full = Some(!last_cell.is_empty());
        Ok(true)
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

    /// Reads when the row was, and says whether it has a time.
    #[inline]
    fn read_time(&mut self, cells: &Cells, days: Days, row: &mut Row) -> Result<bool, Fault> {
        row.trading_day = days[2];
        let (column, cell) = (self.columns.time, cells.get(self.columns.time));
        // Databento writes an unknown time as the largest integer.
        if is_absent(cell) || cell == "18446744073709551615" {
            return Ok(false);
        }
        let bad = |problem| cells.bad_cell(column, problem);
        match self.survey.times.read(cell).map_err(bad)? {
            Moment::Instant(time_ns) => {
                let nanos = self.refine(cells, (time_ns % SECOND_NS) as u32)?;
                row.tick.time_ns = (time_ns - time_ns % SECOND_NS).saturating_add(nanos.into());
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
                if let Some((day, offset)) = day.zip(offset) {
                    row.tick.time_ns = (day.at(second) - offset) * SECOND_NS + i64::from(nanos);
                } else {
                    row.stamp =
                        Some(Stamp { second: second as u32, nanos, label, in_china: false });
                }
            }
        }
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

    /// Reads each field that stands alone. One that a tick can do without is unknown if it is bad.
    #[inline]
    fn read_fields(&mut self, cells: &Cells, tick: &mut Tick) -> Result<Days, Fault> {
        let (mut days, order) = ([None; 3], self.survey.times.order);
        let numbers = &mut self.survey.numbers;
        tick.kind = self.columns.kind;
        for &(field, column) in &self.layout.columns {
            let (cell, bad) = (cells.get(column), |problem| cells.bad_cell(column, problem));
            let mut day = |at: usize| self.days[at].get(cell, || read_day(cell, order, *numbers));
            match field {
                Field::Bid(at) => tick.levels[at].bid = numbers.price(cell).map_err(bad)?,
                Field::Ask(at) => tick.levels[at].ask = numbers.price(cell).map_err(bad)?,
                Field::BidSize(at) => {
                    tick.levels[at].bid_size = numbers.count(cell).map_err(bad)?
                }
                Field::AskSize(at) => {
                    tick.levels[at].ask_size = numbers.count(cell).map_err(bad)?
                }
                Field::Last => tick.last = numbers.price(cell).map_err(bad)?,
                Field::LastSize => tick.last_size = numbers.count(cell).map_err(bad)?,
                Field::Volume => tick.volume = numbers.count(cell).map_err(bad)?,
                Field::Turnover => tick.turnover = numbers.amount(cell).map_err(bad)?,
                Field::OpenInterest => tick.open_interest = numbers.count(cell).map_err(bad)?,
                Field::PreviousSettlement => {
                    tick.previous_settlement = numbers.price(cell).map_err(bad)?
                }
                Field::UpperLimit => tick.upper_limit = numbers.price(cell).map_err(bad)?,
                Field::LowerLimit => tick.lower_limit = numbers.price(cell).map_err(bad)?,
                Field::ActionDay => days[0] = day(0).map_err(bad)?,
                Field::Date => days[1] = day(1).map_err(bad)?,
                Field::TradingDay => days[2] = day(2).map_err(bad)?,
                Field::Kind => tick.kind = cell.parse().unwrap_or(tick.kind),
                Field::Status => tick.status = cell.parse().unwrap_or_default(),
                Field::Exchange if self.layout.own => {
                    tick.exchange = cell.parse().unwrap_or_default()
                }
                Field::Exchange => {
                    let read = || Ok(names::exchange_named(cell).unwrap_or_default());
                    tick.exchange = self.exchange.get(cell, read).map_err(bad)?;
                }
                Field::Received => {
                    let (moment, zone) = (self.received.read(cell), &self.columns.received_zone);
                    tick.received_ns =
                        moment.ok().and_then(|it| it.instant(zone.as_ref())).unwrap_or(0);
                }
                Field::Instrument | Field::Time | Field::Millis | Field::Micros | Field::Nanos => {}
            }
        }
        Ok(days)
    }

    fn read_databento(&mut self, cells: &Cells, tick: &mut Tick) -> Result<(), Fault> {
        let [action, rtype, publisher] = self.columns.databento;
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

/// A row's time as its recorder had it. A wrong night's date survives any change of zone, so a
/// Chinese product meets the night rules however its time is written.
#[inline]
fn on_chinas_clock(time_ns: i64, stamp: Option<Stamp>, zone: Option<&Zone>) -> Option<Stamp> {
    let time_ns = match (stamp, zone) {
        (None, _) => time_ns,
        (Some(it @ Stamp { label: Some((day, Label::InTime)), .. }), Some(zone)) => {
            let instants = zone.instants(day.at(it.second()), it.nanos);
            let Some((time_ns, _)) = instants.filter(|it| it.0 == it.1) else { return stamp };
            time_ns
        }
        _ => return stamp,
    };
    let (day, second) = Day::split(Zone::CHINA.local(time_ns));
    let (second, nanos) = (second as u32, time_ns.rem_euclid(SECOND_NS) as u32);
    Some(Stamp { second, nanos, label: Some((day, Label::InTime)), in_china: true })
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
fn read_day(
    cell: &str,
    order: Option<DateOrder>,
    mut numbers: Numbers,
) -> Result<Option<Day>, Problem> {
    read_date(cell, order).map(Some).or_else(|problem| match numbers.count::<u64>(cell) {
        Ok(0) => Ok(None),
        Ok(date) if !cell.contains('E') => read_date(&date.to_string(), None).map(Some),
        _ => Err(problem),
    })
}
