//! A table's first rows, held so that they can be compared.

use std::collections::HashMap;

use crate::table::field::Field;
use crate::table::header::Start;
use crate::table::layout::Layout;
use crate::table::options::TableOptions;
use crate::table::rows::{Cells, Fault};
use crate::time::{DAY, Moment, SECOND_NS};

pub(super) struct Sample<'a> {
    pub(super) layout: &'a Layout,
    pub(super) options: &'a TableOptions,
    pub(super) rows: Vec<Cells>,
    /// Each row's time, once the form of the times is known. A bad one is reported when it is read.
    pub(super) moments: Vec<Option<Moment>>,
    /// The places of each two rows that follow one another in the same instrument. The earlier is
    /// first, once the order of the rows is known.
    pub(super) steps: Vec<(usize, usize)>,
    pub(super) start: &'a Start,
}

impl<'a> Sample<'a> {
    pub(super) fn new(text: &[u8], start: &'a Start, options: &'a TableOptions) -> Self {
        let (layout, mut source, mut rows) = (&start.layout, start.rows(text), Vec::new());
        let time = layout.index(Field::Time).unwrap_or_default();
        while source.advance().unwrap_or(false) {
            let row = &source.cells;
            if row.get(time).contains(|c: char| c.is_ascii_digit()) {
                rows.extend(
                    (row.len() >= layout.width() && layout.takes(row)).then(|| row.clone()),
                );
            } else if matches!(Layout::find(row, options), Ok(Some(it)) if it.columns != layout.columns)
            {
                // The rows under a header in another order say nothing about these columns.
                break;
            }
        }
        let (mut latest, instrument) = (HashMap::new(), layout.index(Field::Instrument));
        let steps = rows.iter().enumerate().filter_map(|(at, row)| {
            Some((latest.insert(instrument.map(|column| row.get(column)), at)?, at))
        });
        Self { layout, options, steps: steps.collect(), rows, moments: Vec::new(), start }
    }

    /// A field's cell in a row. It is empty if it may have been cut, as half a value proves nothing.
    pub(super) fn cell(&self, at: usize, field: Field) -> &str {
        let row = &self.rows[at];
        let whole = |column: &usize| !row.open_end || column + 1 < row.len();
        self.layout.index(field).filter(whole).map_or("", |column| row.get(column))
    }

    /// A field's cells that are not empty.
    pub(super) fn cells(&self, field: Field) -> impl Iterator<Item = &str> {
        (0..self.rows.len()).map(move |at| self.cell(at, field)).filter(|cell| !cell.is_empty())
    }

    /// The seconds from one row to another, the shorter way round the clock if times are local.
    pub(super) fn seconds_between(&self, one: usize, next: usize) -> Option<i64> {
        match (self.moments[one]?, self.moments[next]?) {
            (Moment::Instant(one), Moment::Instant(next)) => {
                Some(next / SECOND_NS - one / SECOND_NS)
            }
            (Moment::Local { second: one, .. }, Moment::Local { second: next, .. }) => {
                Some((next - one + DAY / 2).rem_euclid(DAY) - DAY / 2)
            }
            _ => None,
        }
    }

    /// The refusal of the table for what one of its columns holds.
    pub(super) fn refuse(&self, column: Option<usize>, problem: impl Into<String>) -> Fault {
        Fault { line: self.start.line, column, problem: problem.into(), fatal: true }
    }
}
