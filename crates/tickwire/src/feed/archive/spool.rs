//! Takes frames from the polling thread to the disk, so that a slow write delays no poll.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use crate::Error;
use crate::clock::{Clock, Time};
use crate::feed::TICK;
use crate::feed::capture::Writer;
use crate::stats::Counter;
use crate::thread::Periodic;

/// How far the disk can fall behind before the feed is left unread.
const MAX_WAITING: usize = 64 << 20;
/// How long a disk that refused a write is left alone.
const RETRY: Duration = Duration::from_millis(100);

/// What the two threads share. Neither holds it across a system call.
#[derive(Debug, Default)]
struct Tray {
    frames: Vec<u8>,
    /// How many bytes the disk's side has taken and not yet written.
    taken: usize,
    /// Why writing has begun to fail, until the caller has been told.
    error: Option<Error>,
}

fn lock<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}

#[derive(Debug)]
pub(super) struct DiskCounters {
    pub(super) stored_bytes: Counter,
    pub(super) failing: Counter,
    pub(super) errors: Counter,
}

/// The side that writes.
#[derive(Debug)]
pub(super) struct Disk {
    writer: Writer,
    frames: Vec<u8>,
    done: usize,
    retry_at: Time,
    clock: Clock,
    counters: DiskCounters,
}

impl Disk {
    /// Writes what it has taken, or else what is in the tray.
    fn write(&mut self, tray: &Mutex<Tray>) -> Result<(), Error> {
        if self.frames.is_empty() {
            let mut tray = lock(tray);
            std::mem::swap(&mut tray.frames, &mut self.frames);
            tray.taken = self.frames.len();
        }
        // Removing comes first, since it may make the room.
        let retained = self.writer.retain(self.clock.timestamp(self.clock.now()).as_nanos());
        let written = self.writer.write(&mut self.frames, &mut self.done);
        self.counters.stored_bytes.set(self.writer.stored_bytes);
        written?;
        self.frames.clear();
        (self.done, lock(tray).taken) = (0, 0);
        retained
    }

    fn tend(&mut self, tray: &Mutex<Tray>) {
        if self.clock.now() < self.retry_at {
            return;
        }
        let error = self.write(tray).err();
        let was_failing = self.counters.failing.get() == 1;
        self.counters.failing.set(error.is_some().into());
        if error.is_some() {
            self.counters.errors.add(1);
            self.retry_at = self.clock.now() + RETRY;
            if !was_failing {
                lock(tray).error = error;
            }
        }
    }

    pub(super) fn sync(&mut self) -> Result<(), Error> {
        self.writer.sync()
    }
}

#[derive(Debug)]
pub(super) struct Spool {
    tray: Arc<Mutex<Tray>>,
    disk: Arc<Mutex<Disk>>,
    /// Without it, writing happens inside `hand_over`.
    thread: Option<Periodic>,
    waiting: Counter,
}

impl Spool {
    pub(super) fn new(
        writer: Writer,
        clock: Clock,
        counters: DiskCounters,
        waiting: Counter,
    ) -> Self {
        let disk =
            Disk { writer, frames: Vec::new(), done: 0, retry_at: clock.now(), clock, counters };
        Self { tray: Arc::default(), disk: Arc::new(disk.into()), thread: None, waiting }
    }

    pub(super) fn spawn(&mut self) -> Result<(), Error> {
        let (disk, tray) = (self.disk.clone(), self.tray.clone());
        self.thread =
            Some(Periodic::spawn("tickwire-archive", TICK, move || lock(&disk).tend(&tray))?);
        Ok(())
    }

    pub(super) fn is_full(&self) -> bool {
        self.waiting.get() >= MAX_WAITING as u64
    }

    /// Takes the frames, and returns the error with which writing has begun to fail, if it has.
    pub(super) fn hand_over(&mut self, frames: &mut Vec<u8>) -> Result<(), Error> {
        let mut tray = lock(&self.tray);
        tray.frames.append(frames);
        self.waiting.set((tray.frames.len() + tray.taken) as u64);
        let error = tray.error.take();
        drop(tray);
        if self.thread.is_none() {
            lock(&self.disk).tend(&self.tray);
        }
        error.map_or(Ok(()), Err)
    }

    /// Stops the thread, and writes all that is left.
    pub(super) fn finish(&mut self, frames: &mut Vec<u8>) -> Result<MutexGuard<'_, Disk>, Error> {
        self.thread = None;
        lock(&self.tray).frames.append(frames);
        let mut disk = lock(&self.disk);
        // The first call may only finish what was taken earlier.
        disk.write(&self.tray).and_then(|()| disk.write(&self.tray)).map(|()| disk)
    }
}
