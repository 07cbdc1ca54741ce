//! A table's first rows, held so that they can be compared.

use std::collections::HashMap;

use crate::table::field::Field;
use crate::table::header::Start;
use crate::table::layout::Layout;
use crate::table::options::TableOptions;
use crate::table::rows::{Cells, Fault};

pub(super) struct Sample<'a> {
    pub(super) layout: &'a Layout,
    pub(super) options: &'a TableOptions,
    pub(super) rows: Vec<Cells>,
    /// The places of each two rows that follow one another in the same instrument.
    pub(super) steps: Vec<(usize, usize)>,
    header_line: u64,
}

impl<'a> Sample<'a> {
    pub(super) fn new(
        text: &[u8],
        layout: &'a Layout,
        start: &Start,
        options: &'a TableOptions,
    ) -> Self {
        let (mut source, mut rows) = (start.rows(text), Vec::new());
        let time = layout.index(Field::Time).unwrap_or_default();
        while source.advance().unwrap_or(false) {
            let row = &source.cells;
            if !row.get(time).contains(|c: char| c.is_ascii_digit()) {
                // The rows under a header in another order say nothing about these columns.
                if matches!(Layout::find(row, options), Ok(Some(new)) if new.columns != layout.columns)
                {
                    break;
                }
            } else if row.len() >= layout.width() && layout.takes(row) {
                rows.push(row.clone());
            }
        }
        let (mut latest, instrument) = (HashMap::new(), layout.index(Field::Instrument));
        let steps = rows.iter().enumerate().filter_map(|(at, row)| {
            Some((latest.insert(instrument.map(|column| row.get(column)), at)?, at))
        });
        Self { layout, options, steps: steps.collect(), rows, header_line: start.line }
    }

    /// A field's cell in a row. It is empty if it may have been cut, as half a value proves nothing.
    pub(super) fn cell<'r>(&self, row: &'r Cells, field: Field) -> &'r str {
        let whole = |column: &usize| !row.open_end || column + 1 < row.len();
        self.layout.index(field).filter(whole).map_or("", |column| row.get(column))
    }

    /// A field's cells that are not empty.
    pub(super) fn cells(&self, field: Field) -> impl Iterator<Item = &str> {
        self.rows.iter().map(move |row| self.cell(row, field)).filter(|cell| !cell.is_empty())
    }

    /// The refusal of the table for what one of its columns holds.
    pub(super) fn refuse(&self, column: Option<usize>, problem: impl Into<String>) -> Fault {
        Fault { line: self.header_line, column, problem: problem.into(), fatal: true }
    }
}
