//! Goes through a table's rows: reads ticks, and deals with the rows that are something else.

use std::io::{self, ErrorKind};

use super::layout::Layout;
use super::options::TableOptions;
use super::row::Row;
use super::rows::{Fault, Rows};
use super::ticks::TickReader;
use crate::error::Error;
use crate::input::Input;
use crate::status::Origin;

pub(super) struct Parser {
    pub(super) rows: Rows<Input>,
    pub(super) ticks: TickReader,
    pub(super) titles: Vec<Vec<String>>,
    pub(super) options: TableOptions,
    pub(super) origin: Origin,
    /// A row has been left out because it has no time.
    pub(super) timeless: bool,
}

impl Parser {
    /// Reads the current row, and says whether it is one that was asked for.
    #[inline]
    fn read(&mut self, row: &mut Row) -> Result<bool, Fault> {
        let (cells, layout) = (&self.rows.cells, &self.ticks.layout);
        let (len, width) = (cells.len(), layout.width());
        if cells.open_quote {
            return Err(cells.fault(None, "a quote is opened and not closed"));
        }
        if len < width || (width..len).any(|column| !cells.get(column).is_empty()) {
            let joined = "a value has the separator in it and no quotes, or two rows ran together";
            let cause = if len < width { "the row is cut short" } else { joined };
            let problem = format!("it has {len} cells where the table has {width}: {cause}");
            return Err(cells.fault(Some(len.min(width)), problem));
        }
        let wanted = layout.takes(cells);
        let timed = wanted && self.ticks.read(cells, row)?;
        if wanted && !timed {
            self.timeless = true;
            self.origin.leave_out(self.origin.row_error(cells.line, "the row has no time"));
        }
        Ok(timed)
    }

    /// Deals with a row that is no tick. It is an error unless it is harmless or to be skipped.
    #[cold]
    fn reject(&mut self, fault: Fault) -> Result<(), Error> {
        let (cells, layout) = (&self.rows.cells, &self.ticks.layout);
        let (first, line, width) = (cells.get(0).to_lowercase(), cells.line, layout.width());
        let remark = first.starts_with("```") || (first.starts_with('#') && cells.len() != width);
        if remark || cells.used().is_empty() || self.titles.contains(&cells.used()) {
            return Ok(());
        }
        if let Ok(Some(new)) = Layout::find(cells, &self.options)
            && !new.headerless
        {
            let before = layout.columns.clone();
            self.ticks.set_layout(new);
            if let Some((field, _)) = before.iter().find(|it| !self.ticks.layout.has(it.0)) {
                let note =
                    format!("line {line} was taken for a new header, which has no `{field}`");
                self.origin.note("header", note);
            }
            return Ok(());
        }
        let error = if ["total", "totals", "sum", "合计", "总计"].contains(&first.as_str()) {
            self.origin.row_error(line, "it is a row of totals, not a tick: delete it")
        } else {
            layout.error(fault.clone(), &self.origin)
        };
        // A cut can also leave the last cell with half of a value.
        let in_last_cell = fault.column.is_none_or(|column| column + 1 == width);
        let cut = cells.len() < width || (in_last_cell && (cells.open_end || cells.open_quote));
        // What refuses a whole column is no cut, unless the rows before it were read.
        if cut && (!fault.fatal || self.ticks.ended_full.is_some()) && self.rows.is_last() {
            self.origin.note_cut(format_args!("line {line}"));
            return Ok(());
        }
        if fault.fatal { Err(error) } else { self.origin.skip(error) }
    }

    #[cold]
    fn end(&mut self, failure: Option<io::Error>) -> Option<Error> {
        if self.ticks.survey.numbers.rounded {
            let note = "some values have more than 9 decimal places, and were rounded to 9";
            self.origin.note_once("rounded", note);
        }
        if self.timeless && failure.is_none() && self.ticks.ended_full.is_none() {
            let problem = "no row has a time: name its column with --columns time=HEADER";
            return Some(self.origin.error(problem));
        }
        let (line, cause) = (self.rows.cells.line, failure?);
        if cause.kind() == ErrorKind::UnexpectedEof {
            self.origin.note_cut(format_args!("line {line}"));
            return None;
        }
        Some(self.origin.row_error(line, cause))
    }
}

impl Iterator for Parser {
    type Item = Result<Row, Error>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        loop {
            match self.rows.advance() {
                Ok(true) => {}
                end => return self.end(end.err()).map(Err),
            }
            let mut row = Row::default();
            match self.read(&mut row).or_else(|fault| self.reject(fault).map(|()| false)) {
                Ok(true) => return Some(Ok(row)),
                Ok(false) => {}
                Err(error) => return Some(Err(error)),
            }
        }
    }
}
