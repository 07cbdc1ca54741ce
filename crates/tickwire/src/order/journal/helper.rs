//! The file work that the trading thread must not do: making, mapping and unmapping segments, and
//! taking its page faults ahead of it.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::{Duration, Instant};

use crossbeam_queue::ArrayQueue;
use tickwire_shm::file::{HUGE_PAGE_LEN, MappedFile, Pages};

use super::flusher::{Flush, Progress};
use super::folder::{self, Segment, failed, segment_path};
use crate::Error;
use crate::thread::BackgroundThread;

/// How far ahead of the writer its pages are kept writable.
const LEAD: usize = 4 * HUGE_PAGE_LEN;
/// How long the helper sleeps between looks for work, since waking it would cost the writer a
/// system call. Each look takes time from whatever shares its core, so it looks as seldom as the
/// writer's pace allows.
const MIN_PAUSE: Duration = Duration::from_millis(1);
const MAX_PAUSE: Duration = Duration::from_millis(16);
/// Write-back makes pages fault again, so the same ones are made writable this often.
const REFRESH: Duration = Duration::from_millis(200);
/// More than the jobs that a journal ever has outstanding.
const QUEUE_LEN: usize = 64;

/// While a test holds this, no helper thread makes a segment.
#[cfg(test)]
pub(super) static STALL: std::sync::Mutex<()> = std::sync::Mutex::new(());

pub(super) enum Job {
    /// Get an empty segment ready.
    Spare(u32),
    /// Map a full segment for a replay.
    Load(u32),
    Unmap(MappedFile),
    /// The writer has moved to these pages, of this segment.
    Follow(Pages, u32),
}

pub(super) enum Done {
    Spare(Option<MappedFile>),
    Loaded(u32, Option<MappedFile>),
}

struct Shared {
    jobs: ArrayQueue<Job>,
    done: ArrayQueue<Done>,
    /// Where the writer was at its last tick.
    offset: AtomicUsize,
    progress: Progress,
}

pub(super) struct Worker {
    pub(super) folder: PathBuf,
    pub(super) journal: u64,
    pub(super) segment_len: usize,
    /// Whether each record is synced, which writes the whole of the page that it is in.
    pub(super) syncs: bool,
}

enum Runner {
    /// The helper's thread, which owns the flusher's.
    Thread(BackgroundThread),
    #[cfg_attr(not(test), expect(dead_code, reason = "only a test flushes without a thread"))]
    Inline(Worker, Flush),
}

pub(super) struct Helper {
    shared: Arc<Shared>,
    runner: Runner,
}

impl Helper {
    pub(super) fn start(
        worker: Worker,
        mut flush: Flush,
        progress: Progress,
        threaded: bool,
    ) -> Result<Self, Error> {
        let shared = Arc::new(Shared {
            jobs: ArrayQueue::new(QUEUE_LEN),
            done: ArrayQueue::new(QUEUE_LEN),
            offset: AtomicUsize::new(0),
            progress,
        });
        if !threaded {
            return Ok(Self { shared, runner: Runner::Inline(worker, flush) });
        }
        let theirs = Arc::clone(&shared);
        let flusher = BackgroundThread::spawn("tickwire-flush", move || {
            // The last turn writes a checkpoint that was asked for just before the stop.
            loop {
                let is_last = theirs.progress.stop.load(Acquire);
                flush(&theirs.progress);
                if is_last {
                    return;
                }
                std::thread::park();
            }
        })?;
        let flusher = Flusher(flusher, Arc::clone(&shared));
        let runner = Runner::Thread(BackgroundThread::spawn("tickwire-journal", move || {
            worker.run(&flusher)
        })?);
        Ok(Self { shared, runner })
    }

    /// Returns whether the job was taken.
    pub(super) fn ask(&self, job: Job) -> bool {
        match &self.runner {
            Runner::Thread(_) => self.shared.jobs.push(job).is_ok(),
            Runner::Inline(worker, _) => {
                worker.work(job, &self.shared);
                true
            }
        }
    }

    pub(super) fn take_done(&self) -> Option<Done> {
        self.shared.done.pop()
    }

    pub(super) fn progress(&self) -> &Progress {
        &self.shared.progress
    }

    #[cfg(test)]
    pub(super) fn flush(&mut self, live: u32) {
        self.shared.progress.sealed.store(live, Release);
        if let Runner::Inline(_, flush) = &mut self.runner {
            flush(&self.shared.progress);
        }
    }

    pub(super) fn note_offset(&self, offset: usize) {
        self.shared.offset.store(offset, Relaxed);
    }
}

impl Drop for Helper {
    fn drop(&mut self) {
        self.shared.progress.stop.store(true, Release);
        if let Runner::Thread(thread) = &self.runner {
            thread.unpark();
        }
    }
}

/// The flusher's thread, which is stopped when this is dropped.
struct Flusher(BackgroundThread, Arc<Shared>);

impl Drop for Flusher {
    fn drop(&mut self) {
        self.1.progress.stop.store(true, Release);
        self.0.unpark();
    }
}

/// Keeps the pages ahead of the writer writable.
struct Lead {
    pages: Pages,
    number: u32,
    /// Where the writer was at the last look, and how far the pages have been prepared.
    offset: usize,
    prepared: usize,
    refreshed: Instant,
}

impl Lead {
    /// Returns how far the writer has gone since the last call.
    fn keep(&mut self, offset: usize) -> usize {
        if self.refreshed.elapsed() >= REFRESH {
            (self.prepared, self.refreshed) = (0, Instant::now());
        }
        let end = (offset + LEAD).next_multiple_of(HUGE_PAGE_LEN);
        self.pages.prepare_to_write(self.prepared.max(offset)..end);
        self.prepared = end;
        offset.saturating_sub(std::mem::replace(&mut self.offset, offset))
    }
}

impl Worker {
    fn run(&self, Flusher(flusher, shared): &Flusher) {
        let (mut lead, mut pause, progress) = (None::<Lead>, MIN_PAUSE, &shared.progress);
        while !progress.stop.load(Acquire) {
            #[cfg(test)]
            drop(STALL.lock());
            while let Some(job) = shared.jobs.pop() {
                pause = MIN_PAUSE / 2;
                lead = self.work(job, shared).or(lead);
            }
            let Some(lead) = &mut lead else {
                std::thread::park_timeout(MIN_PAUSE);
                continue;
            };
            let moved = lead.keep(shared.offset.load(Relaxed));
            progress.sealed.store(lead.number, Release);
            if progress.has_work() {
                flusher.unpark();
            }
            let is_fast = moved > LEAD.min(self.segment_len) / 8;
            pause = if is_fast { pause / 2 } else { pause * 2 }.clamp(MIN_PAUSE, MAX_PAUSE);
            std::thread::park_timeout(pause);
        }
    }

    /// Does a job. Returns the pages to follow, if that was the job.
    fn work(&self, job: Job, shared: &Shared) -> Option<Lead> {
        let done = match job {
            Job::Follow(pages, number) => {
                pages.use_huge_pages(!self.syncs);
                let refreshed = Instant::now();
                return Some(Lead { pages, number, offset: 0, prepared: 0, refreshed });
            }
            Job::Unmap(file) => {
                drop(file);
                return None;
            }
            Job::Spare(number) => Done::Spare(logged(self.spare(number))),
            Job::Load(number) => Done::Loaded(number, logged(self.load(number))),
        };
        let _ = shared.done.push(done);
        None
    }

    fn spare(&self, number: u32) -> Result<MappedFile, Error> {
        let spare = if segment_path(&self.folder, number).exists() {
            Segment::open(&self.folder, number, true)?.map_to_write()?
        } else {
            folder::create(&self.folder, self.journal, number, self.segment_len)?
        };
        spare.pages().use_huge_pages(!self.syncs);
        spare.pages().prepare_to_write(0..LEAD.min(self.segment_len / 8));
        Ok(spare)
    }

    fn load(&self, number: u32) -> Result<MappedFile, Error> {
        let segment = Segment::open(&self.folder, number, true)?;
        let mapped = MappedFile::map(&segment.file).map_err(failed("map", &segment.path))?;
        mapped.pages().prepare_to_read(0..segment.len);
        Ok(mapped)
    }
}

fn logged(result: Result<MappedFile, Error>) -> Option<MappedFile> {
    result.inspect_err(|error| tracing::error!("journal: {error}")).ok()
}
