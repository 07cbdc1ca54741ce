//! The file work that the trading thread must not do: making, mapping and unmapping segments, and
//! taking its page faults ahead of it.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use crossbeam_queue::ArrayQueue;
use tickwire_shm::file::{MappedFile, Pages};

use super::folder::{self, Segment, failed, segment_path};
use crate::Error;
use crate::thread::spawn_background;

/// How far ahead of the writer its pages are kept writable.
const LEAD: usize = 1 << 20;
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
    /// The writer has moved to these pages.
    Follow(Pages),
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
    stop: AtomicBool,
}

pub(super) struct Worker {
    pub(super) folder: PathBuf,
    pub(super) journal: u64,
    pub(super) segment_len: usize,
}

enum Runner {
    Thread(Option<JoinHandle<()>>),
    Inline(Worker),
}

pub(super) struct Helper {
    shared: Arc<Shared>,
    runner: Runner,
}

impl Helper {
    pub(super) fn start(worker: Worker, threaded: bool) -> Result<Self, Error> {
        let shared = Arc::new(Shared {
            jobs: ArrayQueue::new(QUEUE_LEN),
            done: ArrayQueue::new(QUEUE_LEN),
            offset: AtomicUsize::new(0),
            stop: AtomicBool::new(false),
        });
        let theirs = Arc::clone(&shared);
        let runner = if threaded {
            Runner::Thread(Some(spawn_background("tickwire-journal", move || worker.run(&theirs))?))
        } else {
            Runner::Inline(worker)
        };
        Ok(Self { shared, runner })
    }

    /// Returns whether the job was taken.
    pub(super) fn ask(&self, job: Job) -> bool {
        match &self.runner {
            Runner::Thread(_) => self.shared.jobs.push(job).is_ok(),
            Runner::Inline(worker) => {
                worker.work(job, &self.shared);
                true
            }
        }
    }

    pub(super) fn take_done(&self) -> Option<Done> {
        self.shared.done.pop()
    }

    pub(super) fn note_offset(&self, offset: usize) {
        self.shared.offset.store(offset, Relaxed);
    }
}

impl Drop for Helper {
    fn drop(&mut self) {
        self.shared.stop.store(true, Relaxed);
        if let Runner::Thread(thread) = &mut self.runner
            && let Some(thread) = thread.take()
        {
            let _ = thread.join();
        }
    }
}

impl Worker {
    /// Looks for work every millisecond, since waking it would cost the writer a system call.
    fn run(&self, shared: &Shared) {
        let (mut live, mut prepared, mut refreshed) = (None, 0, Instant::now());
        while !shared.stop.load(Relaxed) {
            let job = shared.jobs.pop();
            let idle = job.is_none();
            #[cfg(test)]
            drop(STALL.lock());
            if let Some(pages) = job.and_then(|job| self.work(job, shared)) {
                (live, prepared) = (Some(pages), 0);
            }
            if refreshed.elapsed() >= REFRESH {
                (prepared, refreshed) = (0, Instant::now());
            }
            let offset = shared.offset.load(Relaxed);
            if let Some(pages) = live.as_ref().filter(|_| prepared + (16 << 10) < offset + LEAD) {
                pages.prepare_to_write(prepared.max(offset)..offset + LEAD);
                prepared = offset + LEAD;
            }
            if idle {
                std::thread::sleep(Duration::from_millis(1));
            }
        }
    }

    /// Does a job. Returns the pages to follow, if that was the job.
    fn work(&self, job: Job, shared: &Shared) -> Option<Pages> {
        let done = match job {
            Job::Follow(pages) => return Some(pages),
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
            let Segment { file, path, len, .. } = Segment::open(&self.folder, number, true)?;
            MappedFile::reserve(&file, len).map_err(failed("reserve and map", &path))?
        } else {
            folder::create(&self.folder, self.journal, number, self.segment_len)?
        };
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
