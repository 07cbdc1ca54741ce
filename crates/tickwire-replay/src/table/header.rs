//! Finds a table's separator and its header, or says why there is none.

use std::io::Read;

use super::field::{Field, simplify};
use super::layout::{Layout, MAX_COLUMNS};
use super::options::TableOptions;
use super::rows::{Cells, Rows};
use crate::error::Error;
use crate::input::Input;
use crate::status::Origin;
use crate::time::TimeReader;

const SEPARATORS: [u8; 5] = *b",;\t| ";
/// How many lines of titles and blanks can come before the header.
const MAX_TITLE_LINES: u64 = 100;
/// How much text is looked at for the header, and by the survey.
pub(super) const SAMPLE_LEN: usize = 256 << 10;

/// Where a table's ticks start, and in which columns.
pub(super) struct Start {
    pub(super) layout: Layout,
    pub(super) separator: u8,
    /// The line of the header, or of the first tick if there is none.
    pub(super) line: u64,
    /// The rows above the header, which a restarted recorder may write again.
    pub(super) titles: Vec<Vec<String>>,
}

impl Start {
    /// The rows of `text` that are below the header.
    pub(super) fn rows<R: Read>(&self, text: R) -> Rows<R> {
        let mut rows = Rows::new(text, self.separator, self.line);
        // The header has been read once already, so this cannot fail.
        _ = self.layout.headerless || rows.advance().is_ok();
        rows
    }
}

pub(super) fn find(
    text: &mut Input,
    options: &TableOptions,
    origin: &mut Origin,
) -> Result<Start, Error> {
    let sample = text.peek(SAMPLE_LEN);
    let first_table = |&separator: &u8| {
        let mut candidates =
            first_rows(sample, separator).filter(|row| separator != b' ' || is_no_prose(row));
        candidates
            .find_map(|row| Some((row.line, separator, Layout::find(&row, options).transpose()?)))
    };
    let Some((line, separator, layout)) =
        SEPARATORS.iter().filter_map(first_table).min_by_key(|found| found.0)
    else {
        let unexplained = explain(sample, options, origin);
        return Err(text.failure().map_or(unexplained, |cause| origin.error(cause)));
    };
    let layout = layout.map_err(|problem| origin.row_error(line, problem))?;
    for field in [Field::Bid(0), Field::Ask(0)] {
        if let Some(column) = layout.overlooked(field, options) {
            let (name, number) = (layout.describe(column), column + 1);
            origin.note("overlooked", format!("column {name} is not read: if it holds `{field}`, use --columns {field}={number}"));
        }
    }
    let mut titles = Vec::new();
    let (time, first) =
        (layout.index(Field::Time).unwrap_or(0), line + u64::from(!layout.headerless));
    for row in first_rows(sample, separator).take_while(|row| row.line < line) {
        let timed =
            row.len() >= layout.width() && TimeReader::default().read(row.get(time)).is_ok();
        if timed || (layout.headerless && !row.used().is_empty()) {
            let note = format!("line {} is left out: the ticks start at line {first}", row.line);
            origin.note("title", note);
        }
        titles.push(row.used());
    }
    Ok(Start { layout, separator, line, titles })
}

/// The rows that are high enough to be a header.
fn first_rows(sample: &[u8], separator: u8) -> impl Iterator<Item = Cells> {
    let mut rows = Rows::new(sample, separator, 1);
    std::iter::from_fn(move || {
        (rows.advance().ok()? && rows.cells.line <= MAX_TITLE_LINES).then(|| rows.cells.clone())
    })
    .filter(|row| row.len() <= MAX_COLUMNS)
}

fn known_headers(row: &Cells) -> usize {
    row.iter().filter(|header| Field::recognise(&simplify(header), 1).is_some()).count()
}

/// Prose splits at spaces too, so such a header must have known words and no other separator.
fn is_no_prose(row: &Cells) -> bool {
    !row.iter().any(|cell| cell.contains([',', ';', '\t', '|']))
        && (row.len() > 20 || known_headers(row) * 3 >= row.len() * 2)
}

/// Says why no table was found, from the row that is most like a header.
fn explain(sample: &[u8], options: &TableOptions, origin: &Origin) -> Error {
    let mut rows = Rows::new(sample, b',', 1);
    if let Err(cause) = rows.advance() {
        return origin.row_error(rows.cells.line, cause);
    }
    let rows = SEPARATORS[..4].iter().flat_map(|&separator| first_rows(sample, separator));
    let best = rows.min_by_key(|row| std::cmp::Reverse((known_headers(row), row.len())));
    let Some(row) = best.filter(|row| row.used().len() > 1 && !sample.contains(&0)) else {
        return origin.error(
            "it is in no known format: use a table of ticks in UTF-8, GBK or UTF-16 with a \
             byte-order mark, or DBN, pcap, pcapng or a Tickwire capture",
        );
    };
    let layout = Layout { headers: row.used(), ..Layout::default() };
    let timed = row.iter().any(|header| header.parse().ok() == Some(Field::Time))
        || options.chose(Field::Time);
    let absent = options.columns.iter().find(|it| !it.1.is_empty() && !layout.heads(&it.1));
    let problem = match absent {
        Some((field, header)) => format!("there is no column {header:?} for `{field}`: correct --columns"),
        None if !timed => "no column is known to hold the time: name the columns, as in --columns time=HEADER,last=HEADER".into(),
        None => "no column is known to hold a last, bid or ask price, and bars are not ticks: name one, as in --columns last=HEADER".into(),
    };
    let shown: Vec<String> =
        row.iter().take(50).map(|header| header.chars().take(40).collect()).collect();
    origin.row_error(row.line, format!("{problem}. The columns are {shown:?}"))
}
