//! What the user says about a table.

use tickwire::market::Instrument;

use super::field::Field;
use super::number::DecimalMark;
use crate::time::{DateOrder, Day, Subsecond, TimeFormat, Zone};

#[derive(Clone, Debug, Default)]
pub(crate) struct TableOptions {
    pub(crate) instruments: Vec<Instrument>,
    pub(crate) date: Option<Day>,
    pub(crate) zone: Option<Zone>,
    /// Fields, each with the header or number of its column, or with nothing for no column.
    pub(crate) columns: Vec<(Field, String)>,
    /// Headers, each with a value that chooses a row.
    pub(crate) rows: Vec<(String, String)>,
    /// Trading days, each with the evening on which its night session began.
    pub(crate) nights: Vec<(Day, Day)>,
    pub(crate) subsecond: Option<Subsecond>,
    pub(crate) time_format: Option<TimeFormat>,
    pub(crate) date_order: Option<DateOrder>,
    pub(crate) decimal: Option<DecimalMark>,
    /// There are several files, so an instrument is more likely meant to choose than to name.
    pub(crate) merging: bool,
}

impl TableOptions {
    pub(super) fn chose(&self, field: Field) -> bool {
        self.columns.iter().any(|column| column.0 == field)
    }
}
