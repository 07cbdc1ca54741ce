//! Writes ticks as a table that reads back the same, and that a spreadsheet opens safely.

use std::fmt::Display;
use std::io::{self, Write};

use tickwire::market::{Tick, TradingDay};

use super::layout::{OWN_MARK, OWN_VERSION};
use crate::time::utc;

/// The headers before those of the book. They are a stored format.
const HEADERS: &str = "instrument,exchange,trading_day,time,received,trading_status,tick_kind,\
    last,last_size,volume,turnover,open_interest,previous_settlement,upper_limit,lower_limit,";

/// Writes ticks as CSV, with every field. A [`Reader`](crate::Reader) reads them back the same.
#[derive(Debug)]
pub struct CsvWriter<W> {
    out: W,
    /// The table has a column for the time at which a capture received each tick.
    captured: bool,
}

impl<W: Write> CsvWriter<W> {
    /// Writes the header to `out`, which should be buffered.
    ///
    /// # Errors
    ///
    /// If `out` fails.
    pub fn new(out: W) -> io::Result<Self> {
        Self::start(out, false)
    }

    /// The same with one more column, `captured`, which [`Self::write_captured`] fills.
    ///
    /// # Errors
    ///
    /// If `out` fails.
    pub fn for_capture(out: W) -> io::Result<Self> {
        Self::start(out, true)
    }

    fn start(mut out: W, captured: bool) -> io::Result<Self> {
        out.write_all(HEADERS.as_bytes())?;
        for level in ["", "2", "3", "4", "5"] {
            write!(out, "bid{level},bid_size{level},ask{level},ask_size{level},")?;
        }
        writeln!(out, "{}{OWN_MARK}{OWN_VERSION}", if captured { "captured," } else { "" })?;
        Ok(Self { out, captured })
    }

    /// Writes one row.
    ///
    /// # Errors
    ///
    /// If the output fails.
    pub fn write(&mut self, tick: &Tick) -> io::Result<()> {
        self.write_captured(tick, None)
    }

    /// Writes one row, with the time at which a capture received the tick.
    ///
    /// That time is also the tick's `received`, unless it has its own.
    ///
    /// # Errors
    ///
    /// If the output fails.
    pub fn write_captured(&mut self, tick: &Tick, captured_ns: Option<i64>) -> io::Result<()> {
        let received_ns = captured_ns.filter(|_| tick.received_ns == 0).unwrap_or(tick.received_ns);
        self.cell(true, as_text(&tick.instrument.to_string()))?;
        self.cell(true, tick.exchange)?;
        self.cell(tick.trading_day != TradingDay::UNKNOWN, tick.trading_day)?;
        self.cell(true, utc(tick.time_ns))?;
        self.cell(received_ns != 0, utc(received_ns))?;
        write!(self.out, "{},{},", tick.status, tick.kind)?;
        self.cell(!tick.last.is_absent(), tick.last)?;
        write!(self.out, "{},{},", tick.last_size, tick.volume)?;
        self.cell(!tick.turnover.is_absent(), tick.turnover)?;
        self.cell(true, tick.open_interest)?;
        for price in [tick.previous_settlement, tick.upper_limit, tick.lower_limit] {
            self.cell(!price.is_absent(), price)?;
        }
        for level in &tick.levels {
            for (price, size) in [(level.bid, level.bid_size), (level.ask, level.ask_size)] {
                self.cell(!price.is_absent(), price)?;
                self.cell(true, size)?;
            }
        }
        if self.captured {
            self.cell(captured_ns.is_some(), utc(captured_ns.unwrap_or(0)))?;
        }
        writeln!(self.out)
    }

    /// Flushes the output, and gives it back.
    ///
    /// # Errors
    ///
    /// If the output fails.
    pub fn finish(mut self) -> io::Result<W> {
        self.out.flush().map(|()| self.out)
    }

    fn cell(&mut self, present: bool, value: impl Display) -> io::Result<()> {
        if present { write!(self.out, "{value},") } else { self.out.write_all(b",") }
    }
}

/// A name as a cell that no spreadsheet takes for a formula, a number or a date.
///
/// Such a name gets an apostrophe before it. One that ends in a space or an apostrophe gets another
/// after it, so that nothing is trimmed.
fn as_text(name: &str) -> String {
    const MONTHS: &str = "jan feb mar apr may jun jul aug sep oct nov dec true false";
    let word: String = name.chars().take_while(char::is_ascii_alphabetic).collect();
    let converted =
        word.is_empty() || MONTHS.split(' ').any(|month| word.eq_ignore_ascii_case(month));
    let before = if converted { "'" } else { "" };
    let after = if name.ends_with([' ', '\'']) { "'" } else { "" };
    if name.contains([',', ';', '"']) {
        format!("\"{before}{}{after}\"", name.replace('"', "\"\""))
    } else {
        format!("{before}{name}{after}")
    }
}

/// The inverse of [`as_text`], for a cell without its quotes.
pub(super) fn from_text(cell: &str) -> &str {
    let name = cell.strip_prefix('\'').unwrap_or(cell);
    name.strip_suffix('\'').unwrap_or(name)
}
