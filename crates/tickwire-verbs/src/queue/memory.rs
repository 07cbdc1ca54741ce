//! Mapped memory: the buffers that the card uses, and the tables that only this process does.

use std::fs;
use std::marker::PhantomData;

use memmap2::{Advice, MmapOptions, MmapRaw};

use crate::Error;

const HUGE_PAGE_BITS: u8 = 21;
/// Below this, most of a huge page would be pinned for nothing.
pub(super) const WORTH_A_HUGE_PAGE: usize = 256 << 10;

/// Whole pages, zeroed and already faulted in.
fn map(len: usize, huge: bool) -> Result<MmapRaw, Error> {
    let mut options = MmapOptions::new();
    if huge {
        options.huge(Some(HUGE_PAGE_BITS)).len(len.next_multiple_of(1 << HUGE_PAGE_BITS));
    } else {
        options.len(len);
    }
    let mapped = options.populate().map_anon();
    mapped.map(MmapRaw::from).map_err(|cause| Error::Verb { verb: "mmap", cause })
}

/// Memory to register. A child process must not share it, or a write would move it from the card.
pub(super) fn buffers(len: usize, huge: bool) -> Result<MmapRaw, Error> {
    let memory = map(len, huge)?;
    memory.advise(Advice::DontFork).map_err(|cause| Error::Verb { verb: "madvise", cause })?;
    Ok(memory)
}

/// An array that never moves, reached only through raw pointers so that entries can point at it.
pub(super) struct Table<T> {
    memory: MmapRaw,
    entries: PhantomData<T>,
}

impl<T> Table<T> {
    pub(super) fn new(len: usize) -> Result<Self, Error> {
        Ok(Self { memory: map(len * size_of::<T>(), false)?, entries: PhantomData })
    }

    #[inline]
    pub(super) fn first(&self) -> *mut T {
        self.memory.as_mut_ptr().cast()
    }
}

/// Names the memlock limit when it explains `error`, since the kernel says only ENOMEM.
pub(super) fn blame_memlock(error: Error, more: usize) -> Error {
    let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: 0 };
    // SAFETY: the struct is ours to fill.
    unsafe { libc::getrlimit(libc::RLIMIT_MEMLOCK, &mut limit) };
    let (needed, allowed) = (pinned_bytes().unwrap_or(0) + more as u64, limit.rlim_cur);
    match error.errno() {
        Some(libc::ENOMEM | libc::EPERM) if needed > allowed => Error::Memlock { needed, allowed },
        _ => error,
    }
}

fn pinned_bytes() -> Option<u64> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmPin:"))?;
    Some(line.split_whitespace().next()?.parse::<u64>().ok()? << 10)
}
