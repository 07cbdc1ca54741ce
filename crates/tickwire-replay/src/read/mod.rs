//! The reader: opens files, merges them by time, and keeps what was asked for.

mod ahead;
mod builder;
mod input;
mod schedule;
mod source;
mod status;

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fmt;
use std::path::Path;

use tickwire::market::Tick;

pub(crate) use ahead::Ahead;
pub(crate) use builder::Options;
pub use builder::{DecimalMark, ReaderBuilder, Subsecond};
pub(crate) use input::{Filled, Input, fill};
use source::Source;
pub(crate) use status::Origin;
pub use status::Status;

use crate::{Error, Record};

/// The records of one file, or of several merged by time, in constant memory.
///
/// Each file's records keep their order. The iterator ends after its first error. What the reader
/// had to assume is in its [`Status`], and should be shown to the user.
pub struct Reader {
    sources: Vec<Source>,
    /// Each source's next record, while there are several sources.
    heads: Vec<Option<Record>>,
    /// The pace time and source of each head, earliest first.
    order: BinaryHeap<Reverse<(i64, usize)>>,
    /// The sources whose heads are missing.
    spent: Vec<usize>,
    status: Status,
}

impl Reader {
    /// Opens one file with the default options. The path `-` is standard input.
    ///
    /// # Errors
    ///
    /// If the file cannot be opened, or is in no known format.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        Self::builder().open(path)
    }

    /// Options for what a file does not say, and for which part of it to take.
    pub fn builder() -> ReaderBuilder {
        ReaderBuilder::default()
    }

    fn new(sources: Vec<Source>, status: Status) -> Self {
        let (heads, spent) = (vec![None; sources.len()], (0..sources.len()).rev().collect());
        Self { sources, heads, order: BinaryHeap::new(), spent, status }
    }

    /// Its progress and notes, for any thread.
    pub fn status(&self) -> Status {
        self.status.clone()
    }

    /// Its ticks, without any other records.
    pub fn ticks(&mut self) -> impl Iterator<Item = Result<Tick, Error>> {
        self.filter_map(|record| record.map(|record| record.tick()).transpose())
    }

    fn merge(&mut self) -> Result<Option<Record>, Error> {
        while let Some(index) = self.spent.pop() {
            if let Some(record) = self.sources[index].next().transpose()? {
                self.order.push(Reverse((record.pace_ns, index)));
                self.heads[index] = Some(record);
            }
        }
        let Some(Reverse((_, index))) = self.order.pop() else { return Ok(None) };
        self.spent.push(index);
        Ok(self.heads[index].take())
    }
}

impl Iterator for Reader {
    type Item = Result<Record, Error>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        match &mut self.sources[..] {
            [only] => only.next(),
            _ => self
                .merge()
                .inspect_err(|_| *self = Self::new(Vec::new(), self.status()))
                .transpose(),
        }
    }
}

impl fmt::Debug for Reader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reader").field("status", &self.status).finish_non_exhaustive()
    }
}
