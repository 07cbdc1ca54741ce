//! Makes a tick of one row's cells, with its time as it is written.

use tickwire::market::{Exchange, Price, Tick, TickKind};

use super::field::{Field, zone_in};
use super::instruments::Instruments;
use super::layout::Layout;
use super::names::{Region, exchange_named, is_chinese, is_in_china};
use super::number::{Numbers, is_absent};
use super::placeholders;
use super::row::{Label, Row, Stamp};
use super::rows::{Cells, Fault};
use super::survey::Survey;
use crate::databento;
use crate::time::{
    DateOrder, Day, Moment, Parsed, Problem, Repeated, SECOND_NS, Subsecond, Suffix, TimeReader,
    Zone, read_date,
};

const MILLI: u32 = 1_000_000;
/// The columns that can hold a part of a second, with their units in nanoseconds.
const FRACTIONS: [(Field, u32); 3] =
    [(Field::Millis, MILLI), (Field::Micros, 1000), (Field::Nanos, 1)];

/// The columns of days, from the most likely to hold the calendar's.
const DAYS: [(Field, Label); 3] = [
    (Field::ActionDay, Label::ActionDay),
    (Field::Date, Label::Date),
    (Field::TradingDay, Label::TradingDay),
];

#[derive(Default)]
pub(super) struct TickReader {
    pub(super) layout: Layout,
    pub(super) survey: Survey,
    columns: Columns,
    received: TimeReader,
    instruments: Instruments,
    exchange: Repeated<Exchange>,
    /// Whether the last tick had a value in its last cell, once there has been a tick.
    pub(super) ended_full: Option<bool>,
}

/// What the layout says, looked up once.
#[derive(Default)]
struct Columns {
    instrument: Option<usize>,
    time: usize,
    fractions: Vec<(usize, u32)>,
    days: Vec<(usize, Label, Repeated<Option<Day>>)>,
    /// The fields that stand alone.
    values: Vec<(Field, usize)>,
    /// The zone of the recorder's own clock.
    received_zone: Option<Zone>,
    kind: TickKind,
    /// The column that tells trades from quotes, and the one value that it may have.
    row_type: Option<(usize, String)>,
    /// Databento's columns: whether the price is a trade's, the kind of record, and its venue.
    databento: [Option<usize>; 3],
}

impl TickReader {
    pub(super) fn new(layout: Layout, survey: Survey, instrument: Option<String>) -> Self {
        let received = TimeReader::new(None, survey.times.order);
        let instruments = Instruments::new(instrument, survey.region);
        let mut reader = Self { survey, received, instruments, ..Self::default() };
        reader.set_layout(layout);
        reader
    }

    pub(super) fn set_layout(&mut self, mut layout: Layout) {
        for &(headed, meant) in &self.survey.corrections {
            let column = layout.index(headed);
            layout.columns.retain(|column| column.0 != headed);
            layout.columns.extend(meant.zip(column));
        }
        let named_zone = layout.index(Field::Received).and_then(|at| zone_in(&layout.headers[at]));
        let fraction = |&(field, unit): &_| Some((layout.index(field)?, unit));
        let day = |&(field, label): &_| Some((layout.index(field)?, label, Repeated::default()));
        let has_book =
            (0..Tick::DEPTH).any(|at| layout.has(Field::Bid(at)) || layout.has(Field::Ask(at)));
        let row_type = self.survey.row_type.clone();
        self.columns = Columns {
            instrument: layout.index(Field::Instrument),
            time: layout.index(Field::Time).unwrap_or_default(),
            fractions: FRACTIONS.iter().filter_map(fraction).collect(),
            days: DAYS.iter().filter_map(day).collect(),
            values: layout.columns.iter().filter(|it| it.0.stands_alone()).copied().collect(),
            received_zone: named_zone.map_or(self.survey.usual_zone(), Result::ok),
            kind: if has_book { TickKind::BOOK } else { TickKind::TRADE },
            row_type: row_type.and_then(|(header, only)| Some((layout.named(&header)?, only))),
            databento: ["action", "rtype", "publisher_id"].map(|header| layout.named(header)),
        };
        self.instruments.set_layout(&layout);
        self.layout = layout;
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
        if let Some((column, only)) = &self.columns.row_type
            && cells.get(*column) != only
        {
            let problem = "is another type of row than the first: choose the trades with --rows";
            return Err(cells.bad_cell(*column, Problem::Fatal(problem)));
        }
        let mut at = 0;
        self.read_fields(cells, &mut at, &mut row.tick).map_err(|it| cells.bad_cell(at, it))?;
        let timed = self.read_time(cells, row)?;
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
        let size = |cell: &str| { self.survey.numbers }.amount(cell).ok()?.nanos();
        let known = self.instruments.get(name).filter(|known| !known.spread);
        // A lost digit makes a price or a total ten times smaller, which no single tick does.
        let sizes = size(cell).zip(known.and_then(|known| size(&known.last_cell)));
        let shrunk = sizes.is_some_and(|(now, before)| 0 < now && now < before / 5);
        let is_short = cell.len() < len || fraction.unwrap_or_default().len() < places;
        match field {
            Field::Instrument => self.instruments.is_start_of_another(cell),
            _ if is_absent(cell) => false,
            _ if is_short || fraction == Some("") => true,
            Field::LastSize | Field::BidSize(_) | Field::AskSize(_) => false,
            _ => field.is_number() && fraction.is_none() && shrunk,
        }
    }

    /// Reads when the row was, and says whether it has a time.
    #[inline]
    fn read_time(&mut self, cells: &Cells, row: &mut Row) -> Result<bool, Fault> {
        let (mut label, order, numbers) = (None, self.survey.times.order, self.survey.numbers);
        for (column, kind, days) in &mut self.columns.days {
            let cell = cells.get(*column);
            let day = days.get(cell, || read_day(cell, order, numbers));
            let day = day.map_err(|problem| cells.bad_cell(*column, problem))?;
            label = label.or(day.zip(Some(*kind)));
            row.trading_day = day.filter(|_| *kind == Label::TradingDay);
        }
        let (column, cell) = (self.columns.time, cells.get(self.columns.time));
        // Databento writes an unknown time as the largest integer.
        if is_absent(cell) || cell == "18446744073709551615" {
            return Ok(false);
        }
        let bad = |problem| cells.bad_cell(column, problem);
        let (day, second, suffix, offset) = match self.survey.times.read(cell).map_err(bad)? {
            Moment::Local { day, second, suffix, offset } => (day, second, suffix, offset),
            Moment::Instant(time_ns) => {
                let nanos = self.refine(cells, (time_ns % SECOND_NS) as u32)?;
                row.tick.time_ns = (time_ns - time_ns % SECOND_NS).saturating_add(nanos.into());
                return Ok(true);
            }
        };
        // A short suffix beside a column of milliseconds only repeats that column.
        let repeats = (1..3).contains(&suffix.digits) && self.refine(cells, 0)? > 0;
        let nanos = if repeats { Ok(0) } else { subsecond(suffix, self.survey.subsecond) };
        let nanos = self.refine(cells, nanos.map_err(bad)?)?;
        if let Some((day, offset)) = day.zip(offset) {
            row.tick.time_ns = (day.at(second) - offset) * SECOND_NS + i64::from(nanos);
        } else {
            let label = day.zip(Some(Label::InTime)).or(label);
            row.stamp = Some(Stamp { second, nanos, label, in_china: false });
        }
        Ok(true)
    }

    /// Adds the columns of milliseconds and finer to `nanos`. Each has the whole fraction, or only
    /// the part that is below a millisecond.
    #[inline]
    fn refine(&self, cells: &Cells, mut nanos: u32) -> Result<u32, Fault> {
        for &(column, unit) in &self.columns.fractions {
            let bad = |problem| Err(cells.bad_cell(column, Problem::Bad(problem)));
            let count = { self.survey.numbers }.count(cells.get(column)).unwrap_or(u32::MAX);
            nanos = match count.saturating_mul(unit) {
                1_000_000_000.. if unit == MILLI => {
                    return bad("is not milliseconds from 0 to 999");
                }
                1_000_000_000.. => return bad("is not a count that stays below one second"),
                fine if nanos == 0 || fine == 0 || fine == nanos => nanos.max(fine),
                fine @ MILLI.. if fine / MILLI == nanos / MILLI => nanos.max(fine),
                fine @ ..MILLI if nanos.is_multiple_of(MILLI) => nanos + fine,
                fine @ ..1000 if nanos.is_multiple_of(1000) => nanos + fine,
                _ => return bad("disagrees with the fraction in the row's time"),
            };
        }
        Ok(nanos)
    }

    /// Reads each field that stands alone, and leaves `at` on the column that it cannot read. One
    /// that a tick can do without is unknown if it is bad.
    fn read_fields(&mut self, row: &Cells, at: &mut usize, tick: &mut Tick) -> Parsed<()> {
        let (numbers, own) = (&mut self.survey.numbers, self.layout.own);
        tick.kind = self.columns.kind;
        for &(field, column) in &self.columns.values {
            let cell = row.get(column);
            *at = column;
            match field {
                Field::Bid(level) => tick.levels[level].bid = numbers.price(cell)?,
                Field::Ask(level) => tick.levels[level].ask = numbers.price(cell)?,
                Field::BidSize(level) => tick.levels[level].bid_size = numbers.count(cell)?,
                Field::AskSize(level) => tick.levels[level].ask_size = numbers.count(cell)?,
                Field::Last => tick.last = numbers.price(cell)?,
                Field::LastSize => tick.last_size = numbers.count(cell)?,
                Field::Volume => tick.volume = numbers.count(cell)?,
                Field::Turnover => tick.turnover = numbers.amount(cell)?,
                Field::OpenInterest => tick.open_interest = numbers.count(cell)?,
                Field::PreviousSettlement => tick.previous_settlement = numbers.price(cell)?,
                Field::UpperLimit => tick.upper_limit = numbers.price(cell)?,
                Field::LowerLimit => tick.lower_limit = numbers.price(cell)?,
                Field::TickKind => tick.kind = cell.parse().unwrap_or(tick.kind),
                Field::TradingStatus => tick.status = cell.parse().unwrap_or_default(),
                Field::Exchange => {
                    let named = || if own { cell.parse().ok() } else { exchange_named(cell) };
                    tick.exchange = self.exchange.get(cell, || Ok(named().unwrap_or_default()))?;
                }
                Field::Received => {
                    let (moment, zone) = (self.received.read(cell), &self.columns.received_zone);
                    tick.received_ns =
                        moment.ok().and_then(|it| it.instant(zone.as_ref())).unwrap_or(0);
                }
                _ => {}
            }
        }
        Ok(())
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
        databento::clear_undefined_sizes(tick);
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
            let instants = zone.instants(day.at(it.second), it.nanos);
            let Some((time_ns, _)) = instants.filter(|it| it.0 == it.1) else { return stamp };
            time_ns
        }
        _ => return stamp,
    };
    let (day, second) = Day::split(Zone::CHINA.local(time_ns));
    let nanos = time_ns.rem_euclid(SECOND_NS) as u32;
    Some(Stamp { second, nanos, label: Some((day, Label::InTime)), in_china: true })
}

/// The nanoseconds that a suffix stands for, unless it contradicts the survey's `reading`.
#[inline]
fn subsecond(suffix: Suffix, reading: Option<Subsecond>) -> Parsed<u32> {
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
fn read_day(cell: &str, order: Option<DateOrder>, form: Numbers) -> Parsed<Option<Day>> {
    read_date(cell, order).map(Some).or_else(|problem| match { form }.count::<u64>(cell) {
        Ok(0) => Ok(None),
        Ok(date) if !cell.contains('E') => read_date(&date.to_string(), None).map(Some),
        _ => Err(problem),
    })
}
