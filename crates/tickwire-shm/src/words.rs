//! Mapped memory, seen only as atomic words, since another process may write it at any time.

use std::fs::File;
use std::io::ErrorKind;
use std::ops::{Deref, Range};
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
pub(crate) use std::sync::atomic::{AtomicU64, fence};
use std::{fmt, io};

use memmap2::{Advice, MmapOptions, MmapRaw};
use rustix::fs::{FallocateFlags, fallocate};

const WORD_BYTES: usize = size_of::<AtomicU64>();

/// A run of writable words. Clones and parts share the memory, which lives as long as any of them.
#[derive(Clone)]
pub struct Words {
    /// `len` aligned words start here, all inside `owner`.
    start: NonNull<AtomicU64>,
    len: usize,
    owner: Arc<dyn Send + Sync>,
}

// SAFETY: the pointer leads only to atomics, which `owner` keeps alive.
unsafe impl Send for Words {}
// SAFETY: as for `Send`.
unsafe impl Sync for Words {}

impl Words {
    /// `len` zeroed words that only this process sees, with every page touched.
    pub fn private(len: usize) -> Self {
        let words: Arc<[AtomicU64]> = (0..len).map(|_| AtomicU64::new(0)).collect();
        // A fresh zeroed allocation may have no pages behind it yet.
        words.iter().step_by(64).for_each(|word| word.store(0, Relaxed));
        Self { start: NonNull::from(&*words).cast(), len, owner: Arc::new(words) }
    }

    /// Grows an empty file to `len` zeroed words, and maps it.
    ///
    /// # Errors
    /// The system's error. A full file system is found here, and not by a later fault.
    pub fn create(file: &File, len: usize) -> io::Result<Self> {
        let bytes = len.checked_mul(WORD_BYTES).ok_or(ErrorKind::FileTooLarge)? as u64;
        file.set_len(bytes)?;
        let reserve = || Ok(fallocate(file, FallocateFlags::empty(), 0, bytes)?);
        Self::settle(MmapOptions::new().map_raw(file)?, Advice::PopulateWrite, reserve)
    }

    /// Maps a whole file for reading and writing.
    ///
    /// # Errors
    /// The system's error.
    pub fn map(file: &File) -> io::Result<Self> {
        Self::settle(MmapOptions::new().map_raw(file)?, Advice::PopulateWrite, || Ok(()))
    }

    /// Huge pages and locking are taken where the host allows them, and are never required.
    /// Touching a page that its file has no room for is a bus error, so `reserve` runs first.
    fn settle(
        map: MmapRaw,
        populate: Advice,
        reserve: impl FnOnce() -> io::Result<()>,
    ) -> io::Result<Self> {
        let _ = map.advise(Advice::HugePage);
        // Before `reserve`, which would choose small pages. Kernels before 5.14 lack the advice.
        let must_touch = map.advise(populate).is_err_and(|it| it.kind() == ErrorKind::InvalidInput);
        reserve()?;
        let _ = map.lock();
        let start = NonNull::new(map.as_mut_ptr().cast()).unwrap_or(NonNull::dangling());
        let words = Self { start, len: map.len() / WORD_BYTES, owner: Arc::new(map) };
        if must_touch {
            for word in words.iter().step_by(512) {
                std::hint::black_box(word.load(Relaxed));
            }
        }
        Ok(words)
    }

    /// The words in `range`, or `None` if it does not lie inside.
    pub fn part(&self, range: Range<usize>) -> Option<Self> {
        let part = self.get(range)?;
        Some(Self { start: NonNull::from(part).cast(), len: part.len(), owner: self.owner.clone() })
    }

    /// The word at `index`, or `None` if there is none.
    pub fn word(&self, index: usize) -> Option<Word> {
        Some(Word { at: NonNull::from(self.get(index)?), _owner: self.owner.clone() })
    }

    /// The same words, for reading only.
    pub fn view(&self) -> View {
        View(self.clone())
    }
}

impl Deref for Words {
    type Target = [AtomicU64];

    #[inline]
    fn deref(&self) -> &[AtomicU64] {
        // SAFETY: the invariant on `start`. Any bits are a valid `AtomicU64`.
        unsafe { std::slice::from_raw_parts(self.start.as_ptr(), self.len) }
    }
}

impl fmt::Debug for Words {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Words").field("len", &self.len).finish_non_exhaustive()
    }
}

/// One word of a [`Words`], reached with no bounds check.
#[derive(Clone)]
pub struct Word {
    /// Inside `_owner`.
    at: NonNull<AtomicU64>,
    _owner: Arc<dyn Send + Sync>,
}

// SAFETY: the pointer leads only to an atomic, which `_owner` keeps alive.
unsafe impl Send for Word {}
// SAFETY: as for `Send`.
unsafe impl Sync for Word {}

impl Deref for Word {
    type Target = AtomicU64;

    #[inline]
    fn deref(&self) -> &AtomicU64 {
        // SAFETY: the invariant on `at`.
        unsafe { self.at.as_ref() }
    }
}

impl fmt::Debug for Word {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.load(Relaxed).fmt(f)
    }
}

/// Words that may be mapped read-only, where Rust defines `Relaxed` loads and nothing else.
#[derive(Clone, Debug)]
pub struct View(pub(crate) Words);

impl View {
    /// Maps a whole file for reading.
    ///
    /// # Errors
    /// The system's error.
    pub fn map(file: &File) -> io::Result<Self> {
        let map = MmapOptions::new().map_raw_read_only(file)?;
        Words::settle(map, Advice::PopulateRead, || Ok(())).map(Self)
    }

    /// The word at `index`, or `None` if there is none.
    #[inline]
    pub fn load(&self, index: usize) -> Option<u64> {
        Some(self.0.get(index)?.load(Relaxed))
    }

    /// Every word, in order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = u64> {
        self.0.iter().map(|word| word.load(Relaxed))
    }

    /// The words from `start` on, or `None` if that is past the end.
    pub fn tail(&self, start: usize) -> Option<Self> {
        self.0.part(start..self.0.len).map(Self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_file_system_is_an_error_on_a_kernel_that_cannot_populate() {
        // A page past the end of its file faults as one on a full file system does.
        let file = tempfile::tempfile().unwrap();
        let map = MmapOptions::new().len(4096).map_raw_read_only(&file).unwrap();
        // This advice is invalid for a read-only map, as it is for any map on an old kernel.
        let made = Words::settle(map, Advice::PopulateWrite, || Err(ErrorKind::StorageFull.into()));
        assert_eq!(made.unwrap_err().kind(), ErrorKind::StorageFull);
    }
}
