//! Opens a table: from its bytes to text, to its layout and survey, and to its dated ticks.

use std::io::BufReader;
use std::path::Path;

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs_io::DecodeReaderBytesBuilder;
use itertools::Itertools;

use super::dating::Dater;
use super::field::Field;
use super::layout::Layout;
use super::options::TableOptions;
use super::parser::Parser;
use super::ticks::TickReader;
use super::{header, names, survey};
use crate::error::Error;
use crate::input::Input;
use crate::status::Origin;
use crate::time::Zone;

/// A table's records, and the zone of its times if that is known.
pub(crate) fn open(
    input: Input,
    path: &Path,
    options: &TableOptions,
    mut origin: Origin,
) -> Result<(Dater, Option<Zone>), Error> {
    let mut text = decode(input);
    let start = header::find(&mut text, options, &mut origin)?;
    let default = default_instrument(&start.layout, path, options, &mut origin)?;
    let survey = survey::survey(&mut text, &start, default.as_deref(), options)
        .map_err(|fault| start.layout.error(fault, &origin))?;
    let (rows, ticks) = (start.rows(text), TickReader::new(start.layout, survey.clone(), default));
    let (titles, options) = (start.titles, options.clone());
    let parser = Parser { rows, ticks, titles, options, origin, timeless: false };
    Ok((Dater::new(parser, names::date_in(path)), survey.usual_zone()))
}

/// The bytes as UTF-8, from the encoding that a browser would find in them on a Chinese site.
fn decode(mut input: Input) -> Input {
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(input.peek(32 << 10), false);
    let encoding = detector.guess(Some(b"cn"), Utf8Detection::Allow);
    // The decoder would read the file 8 KiB at a time.
    let input = BufReader::with_capacity(128 << 10, input);
    Input::new(
        DecodeReaderBytesBuilder::new().encoding(Some(encoding)).bom_override(true).build(input),
    )
}

/// The instrument of a row that names none.
fn default_instrument(
    layout: &Layout,
    path: &Path,
    options: &TableOptions,
    origin: &mut Origin,
) -> Result<Option<String>, Error> {
    let named = names::instrument_in(path);
    let only = options.instruments.iter().exactly_one().ok();
    let given = only.filter(|_| !options.merging || named.is_none()).map(ToString::to_string);
    let known = layout.symbol.clone().or(given);
    if known.is_some() || layout.has(Field::Instrument) {
        return Ok(known.or(named.filter(|_| !layout.databento)));
    }
    let problem = "neither a column nor its name gives the instrument: use --instrument";
    let name = named.ok_or_else(|| origin.error(problem))?;
    let note = format!("took the instrument {name} from its name: --instrument overrides that");
    origin.note_once("instrument", note);
    Ok(Some(name))
}
