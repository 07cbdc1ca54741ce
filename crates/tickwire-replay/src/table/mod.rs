//! Text tables of ticks: CTP recorders, vn.py, TqSdk, Databento, and any other through `--columns`.
//!
//! [`rows`] cuts lines into cells, [`layout`] says what each column is, [`parser`] makes ticks of
//! the cells, and [`dating`] gives each its true instant.

mod dating;
mod export;
mod field;
mod instruments;
mod layout;
mod names;
mod number;
mod parser;
mod rows;
mod sniff;
mod ticks;
mod values;
mod word;

use std::borrow::Cow;
use std::io::Read;
use std::path::Path;

use encoding_rs::{Encoding, GB18030, UTF_8};

use dating::Dater;
pub use export::CsvWriter;
pub(crate) use field::Field;
pub(crate) use names::split_symbol;
use parser::Parser;
use rows::Rows;

use crate::Error;
use crate::read::{Input, Options, Origin};
use crate::time::Zone;

const FORMATS: &str = "a table of ticks, DBN, pcap, pcapng or a Tickwire capture";

/// Opens a table, and gives its records.
pub(crate) fn open(
    input: Input,
    path: &Path,
    options: &Options,
    mut origin: Origin,
) -> Result<Dater, Error> {
    let text: Box<dyn Read + Send> = match Encoding::for_bom(input.magic()) {
        Some((encoding, _)) if encoding != UTF_8 => {
            Box::new(encoding_rs_io::DecodeReaderBytes::new(input))
        }
        _ => Box::new(input),
    };
    let mut rows = Rows::new(text);
    let survey = sniff::survey(&mut rows, options, &mut origin)?;
    let default_zone = if survey.layout.databento { Zone::UTC } else { Zone::CHINA };
    let zone = options.zone.clone().unwrap_or(default_zone);
    let parser = Parser::new(rows, survey, path, options, &zone, origin.clone())?;
    Ok(Dater::new(parser, names::date_in(path), options, zone, origin))
}

/// Text that is UTF-8, or failing that GBK.
fn decode(bytes: &[u8]) -> Cow<'_, str> {
    str::from_utf8(bytes).map_or_else(|_| GB18030.decode_without_bom_handling(bytes).0, Cow::from)
}

/// Whether two cells are the same. They are short or empty, where a call to `memcmp` is slow.
#[inline]
fn same(one: &[u8], other: &[u8]) -> bool {
    one.len() == other.len()
        && one.iter().zip(other).fold(0, |differ, (a, b)| differ | (a ^ b)) == 0
}

/// A cell's text in quotes, cut short and escaped for a message.
fn quoted(bytes: &[u8]) -> String {
    format!("{:?}", decode(bytes).chars().take(60).collect::<String>())
}
