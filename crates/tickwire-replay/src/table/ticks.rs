//! Makes a tick of one row's cells, with its time as it is written.

use tickwire::market::{Exchange, Price, Tick, TickKind};

use super::dating::{Row, TimeCells, When};
use super::instruments::Instruments;
use super::layout::Layout;
use super::number::{Numbers, is_absent};
use super::rows::Rows;
use super::{Field, decode, names, quoted};
use crate::databento;
use crate::time::{Day, Moment, TimeFormat, TimeProblem, Zone, read_date};

/// Why a row is not a tick.
#[derive(Debug)]
pub(super) struct Fault {
    pub(super) column: Option<usize>,
    pub(super) problem: String,
    /// Other rows are no better, so skipping would not help.
    pub(super) fatal: bool,
}

impl Fault {
    #[cold]
    pub(super) fn row(problem: String) -> Self {
        Self { column: None, problem, fatal: false }
    }

    #[cold]
    fn cell(column: usize, cell: &[u8], problem: &str) -> Self {
        Self { column: Some(column), problem: format!("{} {problem}", quoted(cell)), fatal: false }
    }
}

/// A cell's value, kept because the next row nearly always repeats it.
#[derive(Default)]
struct Repeated<T>(Vec<u8>, T);

impl<T: Copy> Repeated<T> {
    #[inline]
    fn get<E>(&mut self, cell: &[u8], read: impl FnOnce() -> Result<T, E>) -> Result<T, E> {
        if self.0 != cell {
            *self = Self(cell.to_vec(), read()?);
        }
        Ok(self.1)
    }
}

#[derive(Default)]
struct Shape {
    instrument: Option<usize>,
    /// Databento's columns: whether the price is a trade's, the kind of record, and its venue.
    action: Option<usize>,
    rtype: Option<usize>,
    publisher: Option<usize>,
    last_size: bool,
    volume: bool,
    sizes: bool,
    book: bool,
}

pub(super) struct TickReader {
    layout: Layout,
    shape: Shape,
    numbers: Numbers,
    times: TimeFormat,
    received: TimeFormat,
    zone: Zone,
    instruments: Instruments,
    exchange: Repeated<Exchange>,
    /// The latest date, trading day and action day.
    days: [Repeated<Option<Day>>; 3],
}

impl TickReader {
    pub(super) fn new(
        layout: Layout,
        numbers: Numbers,
        times: TimeFormat,
        default: Option<String>,
        zone: Zone,
    ) -> Self {
        let mut reader = Self {
            layout: Layout::default(),
            shape: Shape::default(),
            numbers,
            times,
            received: TimeFormat::default(),
            zone,
            instruments: Instruments::new(default),
            exchange: Repeated::default(),
            days: Default::default(),
        };
        reader.set_layout(layout);
        reader
    }

    pub(super) fn set_layout(&mut self, layout: Layout) {
        let databento = |header| layout.named(header).filter(|_| layout.databento);
        self.shape = Shape {
            instrument: layout.index(Field::Instrument),
            action: databento("action"),
            rtype: databento("rtype"),
            publisher: databento("publisher_id"),
            last_size: layout.has(Field::LastSize),
            volume: layout.has(Field::Volume),
            sizes: layout.has(Field::BidSize(0)) || layout.has(Field::AskSize(0)),
            book: layout.has(Field::Bid(0)) || layout.has(Field::Ask(0)),
        };
        self.instruments.set_layout(&layout);
        self.layout = layout;
    }

    #[inline]
    pub(super) fn layout(&self) -> &Layout {
        &self.layout
    }

    pub(super) fn has_rounded(&self) -> bool {
        self.numbers.rounded
    }

    #[inline]
    pub(super) fn read<R>(&mut self, rows: &Rows<R>) -> Result<Row, Fault> {
        let mut tick = Tick::default();
        tick.kind = if self.shape.book { TickKind::BOOK } else { TickKind::TRADE };
        let mut cells = TimeCells::default();
        for at in 0..self.layout.columns.len() {
            let (field, column) = self.layout.columns[at];
            let cell = rows.cell(column);
            if field == Field::Time {
                cells.moment = self.read_time(column, cell)?;
            } else {
                self.read_cell(field, cell, &mut tick, &mut cells)
                    .map_err(|problem| Fault::cell(column, cell, problem))?;
            }
        }
        let when = cells.when();
        if when == When::Missing {
            self.check_timeless(rows, &cells)?;
        }

        if self.layout.databento {
            self.read_databento(rows, &mut tick)?;
        }
        let column = self.shape.instrument;
        let known = self.instruments.find(column.map_or(&[], |column| rows.cell(column)));
        let known = known.map_err(|problem| Fault { column, problem, fatal: false })?;
        if !self.layout.own {
            self.shape.clear_zeros(&mut tick, known.spread);
            tick.exchange =
                if tick.exchange == Exchange::UNKNOWN { known.exchange } else { tick.exchange };
        }
        tick.instrument = known.instrument;
        let (before, live) = known.trail.follow(when);
        Ok(Row {
            tick,
            line: rows.line(),
            when,
            trading_day: cells.trading_day,
            before,
            live,
            own: self.layout.own,
        })
    }

    #[inline]
    fn read_time(&mut self, column: usize, cell: &[u8]) -> Result<Option<Moment>, Fault> {
        // Databento writes an unknown time as the largest integer.
        if is_absent(cell) || cell == b"18446744073709551615" {
            return Ok(None);
        }
        self.times.read(cell).map(Some).map_err(|problem| match problem {
            TimeProblem::Bad(problem) => Fault::cell(column, cell, problem),
            TimeProblem::Destroyed(problem) => {
                Fault { fatal: true, ..Fault::cell(column, cell, problem) }
            }
        })
    }

    #[inline]
    fn read_cell(
        &mut self,
        field: Field,
        cell: &[u8],
        tick: &mut Tick,
        cells: &mut TimeCells,
    ) -> Result<(), &'static str> {
        let numbers = &mut self.numbers;
        let mut day = |slot: usize| self.days[slot].get(cell, || read_day(cell, numbers));
        match field {
            Field::Date => cells.date = day(0)?,
            Field::TradingDay => cells.trading_day = day(1)?,
            Field::ActionDay => cells.action_day = day(2)?,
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
            Field::Millis => match numbers.count(cell)? {
                millis @ ..1000 => cells.millis = millis,
                _ => return Err("is not a count of milliseconds from 0 to 999"),
            },
            Field::Exchange => {
                let own = self.layout.own;
                let named =
                    |name: &str| if own { name.parse().ok() } else { names::exchange_named(name) };
                tick.exchange = self
                    .exchange
                    .get(cell, || Ok::<_, &str>(named(&decode(cell)).unwrap_or_default()))?;
            }
            Field::Status => tick.status = decode(cell).parse().unwrap_or_default(),
            Field::Kind => tick.kind = decode(cell).parse().unwrap_or_default(),
            Field::Received => tick.received_ns = self.read_received(cell).unwrap_or(0),
            Field::Instrument | Field::Time => {}
        }
        Ok(())
    }

    fn read_databento<R>(&mut self, rows: &Rows<R>, tick: &mut Tick) -> Result<(), Fault> {
        let mut code = |column: Option<usize>| self.numbers.count::<u16>(rows.cell(column?)).ok();
        if let Some(rtype) = code(self.shape.rtype).and_then(|rtype| u8::try_from(rtype).ok()) {
            databento::check_rtype(rtype).map_err(|problem| Fault {
                column: self.shape.rtype,
                problem,
                fatal: true,
            })?;
        }
        tick.exchange = code(self.shape.publisher).map_or(tick.exchange, databento::exchange_of);
        if self.shape.action.is_some_and(|column| !rows.cell(column).eq_ignore_ascii_case(b"T")) {
            (tick.last, tick.last_size) = (Price::ABSENT, 0);
        }
        Ok(())
    }

    /// Recorders write their own clock in many forms. Only a whole date and time is of use.
    fn read_received(&mut self, cell: &[u8]) -> Option<i64> {
        match self.received.read(cell).ok()? {
            Moment::Instant(time_ns) => Some(time_ns),
            Moment::Local { day, second, suffix } => {
                Some(self.zone.instants(day?.at(second), suffix.nanos)?.0)
            }
        }
    }

    /// A row with no time is a tick only if something else shows that it is one.
    #[cold]
    fn check_timeless<R>(&self, rows: &Rows<R>, cells: &TimeCells) -> Result<(), Fault> {
        let dated = cells.date.or(cells.trading_day).or(cells.action_day).is_some();
        let named = match self.shape.instrument.map(|column| rows.cell(column)) {
            Some(cell) => self.instruments.knows(cell) || cell.iter().any(u8::is_ascii_digit),
            None => rows.cells().any(|cell| !cell.is_empty()),
        };
        let column = self.layout.index(Field::Time);
        let problem = "the row has no time, and nothing else shows that it is a tick".into();
        if dated || named { Ok(()) } else { Err(Fault { column, problem, fatal: false }) }
    }
}

/// A date, also when a spreadsheet has formatted it as a number.
#[cold]
fn read_day(cell: &[u8], numbers: &mut Numbers) -> Result<Option<Day>, &'static str> {
    read_date(cell).map(Some).or_else(|problem| match numbers.count(cell) {
        Ok(0) => Ok(None),
        Ok(date) if !cell.contains(&b'E') => Day::from_yyyymmdd(date).map(Some).ok_or(problem),
        _ => Err(problem),
    })
}

impl Shape {
    /// Makes absent each zero that a recorder wrote for "none".
    ///
    /// A zero with a size is real. Where the table has no size to go by, only a spread's is.
    #[inline]
    fn clear_zeros(&self, tick: &mut Tick, spread: bool) {
        let clear = |price: &mut Price, real: bool| {
            if *price == Price::ZERO && !real {
                *price = Price::ABSENT;
            }
        };
        for level in &mut tick.levels {
            clear(&mut level.bid, level.bid_size > 0 || (spread && !self.sizes));
            clear(&mut level.ask, level.ask_size > 0 || (spread && !self.sizes));
        }
        let unsized_spread = spread && !self.volume && !self.last_size;
        clear(&mut tick.last, tick.volume > 0 || tick.last_size > 0 || unsized_spread);
        let limited = tick.upper_limit > tick.lower_limit;
        clear(&mut tick.upper_limit, limited);
        clear(&mut tick.lower_limit, limited);
        clear(&mut tick.previous_settlement, spread && limited);
    }
}
