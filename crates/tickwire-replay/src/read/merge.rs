//! Merges the records of several files by time.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::source::Source;
use crate::error::Error;
use crate::record::Record;

pub(super) struct Merge {
    sources: Vec<Source>,
    /// Each source's next record, while there are several sources.
    heads: Vec<Option<Record>>,
    /// The pace time and source of each head, earliest first.
    order: BinaryHeap<Reverse<(i64, usize)>>,
    /// The sources whose heads are missing.
    spent: Vec<usize>,
}

impl Merge {
    pub(super) fn new(sources: Vec<Source>) -> Self {
        let (heads, spent) = (vec![None; sources.len()], (0..sources.len()).rev().collect());
        Self { sources, heads, order: BinaryHeap::new(), spent }
    }

    #[inline]
    pub(super) fn next(&mut self) -> Option<Result<Record, Error>> {
        match &mut self.sources[..] {
            [only] => only.next(),
            _ => self.earliest().inspect_err(|_| *self = Self::new(Vec::new())).transpose(),
        }
    }

    fn earliest(&mut self) -> Result<Option<Record>, Error> {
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
