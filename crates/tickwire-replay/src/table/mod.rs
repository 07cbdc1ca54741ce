//! Text tables of ticks: CTP recorders, vn.py, TqSdk, Databento, and any other through `--columns`.
//!
//! [`rows`] cuts lines into cells, [`header`] finds the [`layout`] of the columns, and [`survey`]
//! proves from the first rows how they are to be read. Then [`parser`] makes a tick of each row,
//! and [`dating`] gives it its true instant.

mod dating;
mod export;
mod field;
mod header;
mod instruments;
mod layout;
mod names;
mod number;
mod open;
mod options;
mod parser;
mod placeholders;
mod row;
mod rows;
mod survey;
mod ticks;

pub use export::CsvWriter;
pub(crate) use names::split_symbol;
pub use number::DecimalMark;
pub(crate) use open::open;
pub(crate) use options::TableOptions;
