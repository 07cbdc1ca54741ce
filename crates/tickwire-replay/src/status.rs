//! What a reader has to say beside its records: progress, assumptions and skipped rows.

use std::collections::HashMap;
use std::fmt::Display;
use std::io::{self, ErrorKind};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};

use crate::error::{Error, printable};

/// Notes of one kind that are kept for one file.
const NOTES_OF_A_KIND: u64 = 10;

/// A reader's progress and notes. Clones share them.
#[derive(Clone, Debug)]
pub struct Status(Arc<Shared>);

#[derive(Debug, Default)]
struct Shared {
    notes: Mutex<Vec<String>>,
    skipped: AtomicU64,
    bytes_read: AtomicU64,
    /// The size of all files, or `u64::MAX` if one is a stream.
    bytes: AtomicU64,
}

impl Status {
    pub(crate) fn new() -> Self {
        Self(Arc::default())
    }

    /// The notes since the last call: what was assumed, cut short or skipped, and what settles it.
    pub fn take_notes(&self) -> Vec<String> {
        std::mem::take(&mut self.0.notes.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// How many bad rows or packets have been skipped.
    pub fn skipped(&self) -> u64 {
        self.0.skipped.load(Relaxed)
    }

    /// The share of the files that has been read, from 0 to 1, if their size is known.
    pub fn share_read(&self) -> Option<f64> {
        let (read, all) = (self.0.bytes_read.load(Relaxed), self.0.bytes.load(Relaxed));
        (all != 0 && all != u64::MAX).then(|| read.min(all) as f64 / all as f64)
    }

    pub(crate) fn expect_bytes(&self, bytes: u64) {
        let all = self.0.bytes.load(Relaxed).saturating_add(bytes);
        self.0.bytes.store(all, Relaxed);
    }

    pub(crate) fn count_bytes(&self, bytes: usize) {
        self.0.bytes_read.fetch_add(bytes as u64, Relaxed);
    }

    pub(crate) fn add_note(&self, note: String) {
        self.0.notes.lock().unwrap_or_else(PoisonError::into_inner).push(note);
    }
}

/// Names one file in errors and notes.
#[derive(Clone, Debug)]
pub(crate) struct Origin {
    name: String,
    status: Status,
    skip_bad: bool,
    /// How many notes of each kind there have been.
    noted: HashMap<&'static str, u64>,
}

impl Origin {
    pub(crate) fn new(name: &str, status: Status, skip_bad: bool) -> Self {
        Self { name: printable(name), status, skip_bad, noted: HashMap::new() }
    }

    #[cold]
    pub(crate) fn error(&self, problem: impl Display) -> Error {
        Error::File { file: self.name.clone(), problem: printable(&problem.to_string()) }
    }

    #[cold]
    pub(crate) fn row_error(&self, line: u64, problem: impl Display) -> Error {
        self.cell_error(line, None, &problem.to_string())
    }

    #[cold]
    pub(crate) fn cell_error(&self, line: u64, column: Option<String>, problem: &str) -> Error {
        Error::Row { file: self.name.clone(), line, column, problem: printable(problem) }
    }

    /// Counts and notes a bad row if bad rows are to be skipped. If not, it is the error.
    #[cold]
    pub(crate) fn skip(&mut self, mut error: Error) -> Result<(), Error> {
        if !self.skip_bad {
            if let Error::Row { problem, .. } | Error::File { problem, .. } = &mut error {
                problem.push_str(" (--skip-bad goes on without it)");
            }
            return Err(error);
        }
        self.leave_out(error);
        Ok(())
    }

    /// Counts and notes a row that gives no record.
    #[cold]
    pub(crate) fn leave_out(&mut self, error: Error) {
        self.status.0.skipped.fetch_add(1, Relaxed);
        if self.count("skipped") <= NOTES_OF_A_KIND {
            self.status.add_note(format!("skipped {error}"));
        }
    }

    /// Adds a note, unless this file has had one of this `kind`.
    #[cold]
    pub(crate) fn note_once(&mut self, kind: &'static str, note: impl Display) {
        if self.count(kind) == 1 {
            self.status.add_note(self.error(note).to_string());
        }
    }

    /// Notes that the file ends inside `what`, such as "line 7".
    #[cold]
    pub(crate) fn note_cut(&mut self, what: impl Display) {
        let note =
            format!("it is cut short at {what}, which was left out: everything before is kept");
        self.note_once("cut", note);
    }

    /// Ends the file at `what`, which could not be read. A cut is noted, and damage is the error.
    #[cold]
    pub(crate) fn end_at(&mut self, what: &str, cause: &io::Error) -> Result<(), Error> {
        if cause.kind() != ErrorKind::UnexpectedEof {
            return Err(self.error(format_args!("{what} is damaged: {cause}")));
        }
        self.note_cut(what);
        Ok(())
    }

    /// Adds a note, unless this file has had many of this `kind`.
    #[cold]
    pub(crate) fn note(&mut self, kind: &'static str, note: impl Display) {
        let count = self.count(kind);
        let end = if count == NOTES_OF_A_KIND { " (further such notes are left out)" } else { "" };
        if count <= NOTES_OF_A_KIND {
            self.status.add_note(format!("{}{end}", self.error(note)));
        }
    }

    fn count(&mut self, kind: &'static str) -> u64 {
        *self.noted.entry(kind).and_modify(|count| *count += 1).or_insert(1)
    }
}
