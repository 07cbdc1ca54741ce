//! Puts segments on the disk behind the writer, on a thread that may wait for the disk.

use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use std::sync::atomic::{AtomicBool, AtomicU32};

use super::folder::Segment;
use crate::Error;

/// What the writer, the helper and the flusher know of each other's progress.
#[derive(Default)]
pub(super) struct Progress {
    /// The segments before this one are sealed, and the writer no longer maps them.
    pub(super) sealed: AtomicU32,
    /// The segments before this one are on the disk.
    pub(super) flushed: AtomicU32,
    /// A segment that should be put on the disk as it is now, with all before it, or 0.
    pub(super) wanted: AtomicU32,
    pub(super) stop: AtomicBool,
}

impl Progress {
    /// Blocks until the segments before `end` are on the disk.
    pub(super) fn sync_before(&self, folder: &Path, end: u32) -> Result<(), Error> {
        (self.flushed.load(Acquire)..end)
            .try_for_each(|it| Segment::open(folder, it, false)?.sync())
    }
}

pub(super) struct Flusher {
    pub(super) folder: PathBuf,
}

impl Flusher {
    /// Works whenever the helper wakes it.
    pub(super) fn run(mut self, progress: &Progress) {
        while !progress.stop.load(Acquire) {
            if let Err(error) = self.work(progress) {
                tracing::error!("journal: {error}");
            }
            std::thread::park();
        }
    }

    fn work(&mut self, progress: &Progress) -> Result<(), Error> {
        loop {
            let wanted = progress.wanted.swap(0, AcqRel);
            if wanted > 0 {
                progress.sync_before(&self.folder, wanted + 1)?;
            }
            let next = progress.flushed.load(Acquire);
            if next >= progress.sealed.load(Acquire) || progress.stop.load(Acquire) {
                return Ok(());
            }
            let segment = Segment::open(&self.folder, next, false)?;
            segment.sync()?;
            // The next segment then gets memory that was in use a moment ago. On a virtual machine,
            // memory that the guest has never touched costs over ten times as much to fault in.
            segment.drop_from_cache();
            progress.flushed.store(next + 1, Release);
        }
    }
}
