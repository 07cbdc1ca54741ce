//! The reader's flags.

use pyo3::PyResult;
use tickwire_replay::{DateOrder, DecimalMark, Reader, ReaderBuilder, Subsecond, TimeFormat};

use crate::arguments::{bad_option, one_of};

/// A keyword of `tickwire.read` and one of its values, with its key if it is from a mapping.
pub(super) type Flag = (String, String, String);

const SUBSECONDS: &[(&str, Subsecond)] = &[
    ("fraction", Subsecond::Fraction),
    ("millis", Subsecond::Millis),
    ("micros", Subsecond::Micros),
    ("nanos", Subsecond::Nanos),
];
const TIME_FORMATS: &[(&str, TimeFormat)] = &[
    ("hhmmss", TimeFormat::Hhmmss),
    ("hhmmssmmm", TimeFormat::Hhmmssmmm),
    ("seconds", TimeFormat::Seconds),
    ("millis", TimeFormat::Millis),
    ("micros", TimeFormat::Micros),
    ("nanos", TimeFormat::Nanos),
];
const DATE_ORDERS: &[(&str, DateOrder)] =
    &[("mdy", DateOrder::MonthFirst), ("dmy", DateOrder::DayFirst)];
const MARKS: &[(&str, DecimalMark)] =
    &[("point", DecimalMark::Point), ("comma", DecimalMark::Comma)];

pub(super) fn builder(flags: &[Flag]) -> PyResult<ReaderBuilder> {
    flags.iter().try_fold(Reader::builder(), |builder, (name, key, value)| {
        let not_a_number = |cause| bad_option(name, format_args!("{value}: {cause}"));
        Ok(match name.as_str() {
            "instrument" => builder.instrument(value),
            "date" => builder.date(value),
            "tz" => builder.tz(value),
            "columns" => builder.column(key, value),
            "night" => builder.night(key, value),
            "rows" => builder.rows(key, value),
            "subsecond" => builder.subsecond(one_of(name, value, SUBSECONDS)?),
            "time_format" => builder.time_format(one_of(name, value, TIME_FORMATS)?),
            "date_order" => builder.date_order(one_of(name, value, DATE_ORDERS)?),
            "decimal" => builder.decimal(one_of(name, value, MARKS)?),
            "from_" => builder.from(value),
            "until" => builder.until(value),
            "group" => builder.group(value),
            "port" => builder.port(value.parse().map_err(not_a_number)?),
            "max_expansion" => builder.max_expansion(value.parse().map_err(not_a_number)?),
            "skip_bad" => builder.skip_bad(true),
            _ => return Err(bad_option(name, "the reader has no such option")),
        })
    })
}
