//! What every dating rule can consult: the rows to come, the row before, and the user's word.

use crate::ahead::Ahead;
use crate::error::Error;
use crate::status::Origin;
use crate::table::options::TableOptions;
use crate::table::parser::Parser;
use crate::table::row::Row;
use crate::table::survey::Survey;
use crate::time::Day;

/// How far most rules look ahead.
pub(super) const NEARBY_ROWS: usize = 4096;

/// What the one day that an evening row writes is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Meaning {
    Calendar,
    TradingDay,
}

pub(super) struct Context {
    pub(super) rows: Ahead<Row, Parser>,
    pub(super) origin: Origin,
    pub(super) survey: Survey,
    pub(super) options: TableOptions,
    /// The date in the file's name, which recorders take from the trading day.
    pub(super) named: Option<Day>,
    /// The local time of the row before, in seconds.
    pub(super) clock: Option<i64>,
    /// `--date`, until a day session has been seen trading.
    pub(super) first_day: Option<Day>,
}

impl Context {
    /// What the flags say that `written` is. If it is a trading day, `evening` opens it.
    pub(super) fn given_meaning(&self, written: Day, evening: Day) -> Option<Meaning> {
        let as_evening = self.options.nights.iter().any(|night| night.1 == written);
        match (as_evening, self.options.nights.iter().any(|night| night.0 == written)) {
            (true, false) => Some(Meaning::Calendar),
            (false, true) => Some(Meaning::TradingDay),
            _ if self.first_day == Some(written) => Some(Meaning::Calendar),
            _ => (self.first_day == Some(evening)).then_some(Meaning::TradingDay),
        }
    }

    /// The refusal of a row whose day could be either.
    #[cold]
    pub(super) fn in_doubt(&mut self, row: &Row, written: Day, evening: Day) -> Error {
        let next = written.weekday_after();
        let problem = format!(
            "nothing proves whether {written} on this evening row is its calendar date or its \
             trading day: use --date with the first row's calendar date, or --night \
             {written}={evening} for a trading day and --night {next}={written} for a calendar date"
        );
        self.unproven(row, problem)
    }

    /// The refusal of a row for want of a proof. An error that hid the proof comes first.
    pub(super) fn unproven(&mut self, row: &Row, problem: String) -> Error {
        self.rows.take_failure().unwrap_or_else(|| self.origin.row_error(row.line, problem))
    }
}
