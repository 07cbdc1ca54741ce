//! A bounded look at the items to come, for rules that need the rows around a row.

use std::collections::VecDeque;

use crate::error::Error;

/// The most items that are ever held. One instrument's longest night has 39,600 rows.
const WINDOW: usize = 49_152;
/// Looks allowed at the start, and earned by each item taken. They keep the work linear in the
/// size of the file, whatever is in it.
const FIRST_LOOKS: usize = 256 * WINDOW;
const LOOKS_PER_ITEM: usize = 16;

/// An iterator that can be looked into. It ends at its source's first error, which keeps its place.
pub(crate) struct Ahead<T, I> {
    source: Option<I>,
    held: VecDeque<Result<T, Error>>,
    looks: usize,
}

impl<T, I: Iterator<Item = Result<T, Error>>> Ahead<T, I> {
    pub(crate) fn new(source: I) -> Self {
        Self { source: Some(source), held: VecDeque::new(), looks: FIRST_LOOKS }
    }

    /// The first answer that `look` gives for one of the next `limit` items.
    pub(crate) fn find<R>(
        &mut self,
        limit: usize,
        mut look: impl FnMut(&T) -> Option<R>,
    ) -> Option<R> {
        for index in 0..limit.min(WINDOW) {
            self.looks = self.looks.checked_sub(1)?;
            if index == self.held.len() {
                let item = self.pull()?;
                self.held.push_back(item);
            }
            if let Some(found) = look(self.held[index].as_ref().ok()?) {
                return Some(found);
            }
        }
        None
    }

    /// The error that stopped a look ahead, which explains why nothing was found.
    pub(crate) fn take_failure(&mut self) -> Option<Error> {
        self.held.back().filter(|item| item.is_err())?;
        self.held.pop_back()?.err()
    }

    #[inline]
    fn pull(&mut self) -> Option<Result<T, Error>> {
        let item = self.source.as_mut()?.next();
        self.source.take_if(|_| !matches!(item, Some(Ok(_))));
        item
    }
}

impl<T, I: Iterator<Item = Result<T, Error>>> Iterator for Ahead<T, I> {
    type Item = Result<T, Error>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        self.looks = self.looks.saturating_add(LOOKS_PER_ITEM);
        self.held.pop_front().or_else(|| self.pull())
    }
}
