//! Cuts text into rows and cells with `csv`, within limits and with each row's line.

use std::io::{self, BufRead, BufReader, Read};

use csv::StringRecord;
use memchr::{memchr_iter, memchr2};

use crate::time::Problem;

/// The longest line, in bytes.
const MAX_LINE: usize = 64 << 10;
/// The most lines that quotes can join into one row.
const MAX_JOINED: u64 = 16;

/// Why a row, or the whole table, cannot be read.
#[derive(Clone, Debug)]
pub(super) struct Fault {
    pub(super) line: u64,
    pub(super) column: Option<usize>,
    pub(super) problem: String,
    /// Other rows are no better, so skipping would not help.
    pub(super) fatal: bool,
}

/// The cells of one row.
#[derive(Clone, Debug, Default)]
pub(super) struct Cells {
    record: StringRecord,
    /// The line on which the row starts, counted from 1.
    pub(super) line: u64,
    pub(super) open_quote: bool,
    /// The text ends in this row's last cell, with no quote or line end to show that it is whole.
    pub(super) open_end: bool,
}

impl Cells {
    #[inline]
    pub(super) fn len(&self) -> usize {
        self.record.len()
    }

    /// The cell without its padding, or nothing if the row has no such cell.
    #[inline(always)]
    pub(super) fn get(&self, column: usize) -> &str {
        let cell = self.record.get(column).unwrap_or_default();
        match cell.as_bytes() {
            [..b'#', ..] | [.., ..b'#'] => unwrap(cell),
            _ => cell,
        }
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &str> {
        (0..self.len()).map(|column| self.get(column))
    }

    /// The cells, without the empty ones at the end.
    pub(super) fn used(&self) -> Vec<String> {
        let mut cells: Vec<_> = self.iter().map(String::from).collect();
        while cells.pop_if(|cell| cell.is_empty()).is_some() {}
        cells
    }

    #[cold]
    pub(super) fn fault(&self, column: Option<usize>, problem: impl Into<String>) -> Fault {
        Fault { line: self.line, column, problem: problem.into(), fatal: false }
    }

    /// A fault that shows the cell's value, cut short and escaped.
    #[cold]
    pub(super) fn bad_cell(&self, column: usize, problem: Problem) -> Fault {
        let shown: String = self.get(column).chars().take(60).collect();
        let fault = self.fault(Some(column), format!("{shown:?} {}", problem.text()));
        Fault { fatal: matches!(problem, Problem::Fatal(_)), ..fault }
    }
}

/// A cell without padding, or the `="..."` that keeps it text in a spreadsheet. Padding is white
/// space, the NULs of a fixed-width field, or the end-of-file mark of DOS.
#[cold]
fn unwrap(cell: &str) -> &str {
    let cell = cell.trim_matches([' ', '\t', '\n', '\0', '\x1a']);
    let quoted = cell.strip_prefix("=\"").or(cell.strip_prefix('"'));
    quoted.and_then(|inner| inner.strip_suffix('"')).map_or(cell, str::trim)
}

pub(super) struct Rows<R> {
    csv: csv::Reader<Lines<R>>,
    pub(super) cells: Cells,
    /// The outcome of a move that [`Self::is_last`] has already made.
    held: Option<io::Result<bool>>,
}

impl<R: Read> Rows<R> {
    /// The rows of `text` from `first_line` on.
    pub(super) fn new(text: R, separator: u8, first_line: u64) -> Self {
        let text = BufReader::with_capacity(MAX_LINE, text);
        let lines =
            Lines { text, separator, first_line, line: 0, after_cr: false, row: Span::default() };
        let mut csv = csv::ReaderBuilder::new();
        csv.delimiter(separator).has_headers(false).flexible(true).buffer_capacity(MAX_LINE + 2);
        Self { csv: csv.from_reader(lines), cells: Cells::default(), held: None }
    }

    /// Moves to the next row that is not an empty line, and says whether there is one.
    #[inline]
    pub(super) fn advance(&mut self) -> io::Result<bool> {
        if let Some(held) = self.held.take() {
            return held;
        }
        self.csv.get_mut().row = Span::default();
        let more = self.csv.read_record(&mut self.cells.record);
        let (lines, cells) = (self.csv.get_ref(), &mut self.cells);
        cells.line = if lines.row.first == 0 { lines.line } else { lines.row.first };
        (cells.open_quote, cells.open_end) = (lines.row.open_quote, lines.row.open_end);
        more.map_err(|error| match error.into_kind() {
            csv::ErrorKind::Io(cause) => cause,
            _ => io::Error::other("the line is not text"),
        })
    }

    /// Whether only empty rows follow this one, whose cells are then gone.
    pub(super) fn is_last(&mut self) -> bool {
        let mut more = self.advance();
        while matches!(more, Ok(true)) && self.cells.iter().all(str::is_empty) {
            more = self.advance();
        }
        matches!(self.held.insert(more), Ok(false))
    }
}

/// The lines that the current row has taken.
#[derive(Default)]
struct Span {
    first: u64,
    open_quote: bool,
    open_end: bool,
}

/// Hands `csv` one line at a time, so that a stray quote cannot swallow the rows after it.
struct Lines<R> {
    text: BufReader<R>,
    separator: u8,
    first_line: u64,
    line: u64,
    after_cr: bool,
    row: Span,
}

impl<R: Read> Lines<R> {
    /// Copies one line without its end, and gives its length and whether it had an end.
    #[inline]
    fn copy_line(&mut self, out: &mut [u8]) -> io::Result<(usize, bool)> {
        let mut len = 0;
        self.line += 1;
        loop {
            let text = self.text.fill_buf()?;
            if std::mem::take(&mut self.after_cr) && text.starts_with(b"\n") {
                self.text.consume(1);
                continue;
            }
            let end = memchr2(b'\n', b'\r', text);
            let part = &text[..end.unwrap_or(text.len())];
            if len + part.len() > MAX_LINE {
                return Err(io::Error::other("the line is longer than the limit of 64 KiB"));
            }
            let taken = part.len();
            out[len..len + taken].copy_from_slice(part);
            (len, self.after_cr) = (len + taken, end.is_some_and(|end| text[end] == b'\r'));
            self.text.consume(taken + usize::from(end.is_some()));
            if end.is_some() || taken == 0 {
                return Ok((len, end.is_some()));
            }
        }
    }

    /// Whether the next line can be the rest of a quoted cell: it closes the quote, or is no row.
    #[cold]
    fn goes_on(&mut self) -> io::Result<bool> {
        let text = self.text.fill_buf()?;
        let text = text.strip_prefix(b"\n").filter(|_| self.after_cr).unwrap_or(text);
        let line = &text[..memchr2(b'\n', b'\r', text).unwrap_or(text.len())];
        let count = |byte| memchr_iter(byte, line).count();
        let may_be_a_row = count(b'"') % 2 == 0 && count(self.separator) > 1;
        Ok(!text.is_empty() && !may_be_a_row && self.line - self.row.first < MAX_JOINED)
    }
}

impl<R: Read> Read for Lines<R> {
    #[inline]
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let in_quotes = self.row.first != 0;
        if in_quotes && !self.goes_on()? {
            self.row.open_quote = true;
            return (&b"\"\n"[..]).read(out);
        }
        loop {
            let (mut len, ended) = self.copy_line(out)?;
            // Each of several files that were joined may have started with a byte-order mark.
            while out[..len].starts_with("\u{feff}".as_bytes()) {
                out.copy_within(3..len, 0);
                len -= 3;
            }
            if (len > 0 || in_quotes) && self.line >= self.first_line {
                self.row.first = if in_quotes { self.row.first } else { self.line };
                self.row.open_end = !ended && !out[..len].ends_with(b"\"");
                out[len] = b'\n';
                return Ok(len + 1);
            } else if !ended {
                return Ok(0);
            }
        }
    }
}
