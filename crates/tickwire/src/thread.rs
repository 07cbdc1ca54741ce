//! Helpers for the thread that polls: pin it to a core, and choose what it does when idle.

use std::io;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::Duration;

use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
use tickwire_shm::fork::Origin;

use crate::Error;

/// The cores that the process had before the first [`pin`], and those of them still unpinned.
static CORES: Mutex<Option<(CpuSet, CpuSet)>> = Mutex::new(None);

/// Keeps the calling thread on one core. Tickwire's own threads that start later avoid that core.
///
/// # Errors
/// The core does not exist, or this process may not use it.
pub fn pin(core: usize) -> Result<(), Error> {
    let action = || format!("pin this thread to core {core}");
    let current = sched_getaffinity(None).map_err(|cause| Error::io(action(), cause))?;
    if core >= CpuSet::MAX_CPU
        || !core_affinity::set_for_current(core_affinity::CoreId { id: core })
    {
        let problem = "it is offline, absent or outside this process's cpuset: see `lscpu`";
        return Err(Error::io(action(), io::Error::other(problem)));
    }
    if let Ok(mut cores) = CORES.lock() {
        cores.get_or_insert((current, current)).1.unset(core);
    }
    Ok(())
}

/// Moves the calling thread off the cores that [`pin`] has taken, if any others are left.
///
/// A new thread inherits its parent's pinning, where it would take time from the hot loop.
pub fn unpin() {
    if let Some((all, unpinned)) = CORES.lock().ok().and_then(|cores| *cores) {
        let _ = sched_setaffinity(None, if unpinned.count() > 0 { &unpinned } else { &all });
    }
}

/// What a polling loop does when it found no work.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Idle {
    /// Poll again at once. This takes a whole core.
    #[default]
    Spin,
    /// As `Spin`, with the processor's pause hint. The hint takes up to 140 cycles, but a reader
    /// that looks less often holds up a writer less. Measure both: which wins depends on the host.
    Pause,
    /// Let other threads run first, for a laptop or a host with fewer cores than loops.
    Yield,
}

impl Idle {
    /// Call this once a loop, with the count that `poll` returned.
    #[inline]
    pub fn wait(self, work_done: usize) {
        match (self, work_done) {
            (Self::Pause, 0) => std::hint::spin_loop(),
            (Self::Yield, 0) => std::thread::yield_now(),
            _ => {}
        }
    }
}

/// Starts a thread for set-up or teardown, away from the pinned cores.
fn spawn_background(
    name: &str,
    work: impl FnOnce() + Send + 'static,
) -> Result<JoinHandle<()>, Error> {
    let spawned = std::thread::Builder::new().name(name.to_owned()).spawn(move || {
        unpin();
        work();
    });
    spawned.map_err(|cause| Error::io(format!("start the thread {name}"), cause))
}

/// A thread for set-up or upkeep, away from the pinned cores. Dropping this waits for it to end.
#[derive(Debug)]
pub(crate) struct BackgroundThread {
    /// `None` only while it is being dropped.
    handle: Option<JoinHandle<()>>,
    origin: Origin,
}

impl BackgroundThread {
    pub(crate) fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> Result<Self, Error> {
        Ok(Self { handle: Some(spawn_background(name, work)?), origin: Origin::here() })
    }

    pub(crate) fn unpark(&self) {
        self.handle.iter().for_each(|handle| handle.thread().unpark());
    }
}

impl Drop for BackgroundThread {
    fn drop(&mut self) {
        if self.origin.is_inherited() {
            // A forked child has no such thread, and its handle may now name another.
            std::mem::forget(self.handle.take());
        } else if let Some(handle) = self.handle.take() {
            let _ = handle.join();
        }
    }
}

/// A [`BackgroundThread`] that does one chore at an interval, until this is dropped.
#[derive(Debug)]
pub(crate) struct Periodic {
    stop: Arc<AtomicBool>,
    thread: BackgroundThread,
}

impl Periodic {
    pub(crate) fn spawn(
        name: &str,
        interval: Duration,
        mut chore: impl FnMut() + Send + 'static,
    ) -> Result<Self, Error> {
        let stop = Arc::new(AtomicBool::new(false));
        let is_stopped = stop.clone();
        let thread = BackgroundThread::spawn(name, move || {
            while !is_stopped.load(Relaxed) {
                chore();
                // The chore may itself have parked, and so used up the call to stop.
                if !is_stopped.load(Relaxed) {
                    std::thread::park_timeout(interval);
                }
            }
        })?;
        Ok(Self { stop, thread })
    }
}

impl Drop for Periodic {
    fn drop(&mut self) {
        self.stop.store(true, Relaxed);
        self.thread.unpark();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_core_that_does_not_exist_is_named() {
        for core in [CpuSet::MAX_CPU - 1, usize::MAX] {
            assert!(pin(core).unwrap_err().to_string().contains(&format!("to core {core}")));
        }
    }
}
