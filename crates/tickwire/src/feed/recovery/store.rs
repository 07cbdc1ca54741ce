//! The publishing thread's share of recovery: it keeps each message, and writes snapshots.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use super::history::Writer;
use super::latest::Latest;
use super::rate::Cap;
use super::service::{Serve, ServiceCounters, Shared};
use super::shares::RepairShares;
use super::shelf::Shelf;
use super::snapshot::{Hatch, Snapshot, Snapshots};
use crate::Error;
use crate::clock::{Clock, Time};
use crate::feed::Message;
use crate::feed::wire::Stamp;
use crate::thread::BackgroundThread;

/// The service's thread rests this long when it has nothing to send, and less while it has lately.
const REST: Duration = Duration::from_millis(1);
const SHORT_REST: Duration = Duration::from_micros(50);
const LATELY: Duration = Duration::from_millis(20);
/// At a tick a snapshot is copied faster, so that it also ends when polls are few.
const STEPS_AT_A_TICK: usize = 16;

/// The builder's options for recovery.
#[derive(Clone, Copy, Debug)]
pub(in crate::feed) struct Settings {
    pub(in crate::feed) history_size: (usize, usize),
    /// Bytes per second for each subscriber, and for all.
    pub(in crate::feed) rates: (u64, u64),
    pub(in crate::feed) snapshots: Snapshots,
    pub(in crate::feed) snapshot_size: (usize, usize),
}

#[derive(Debug)]
pub(in crate::feed) struct Store {
    history: Writer,
    latest: Option<Latest>,
    hatch: Arc<Hatch>,
    /// The service, while it runs inside the publisher's poll.
    inline: Option<(Box<dyn Serve>, Shared)>,
    thread: Option<(BackgroundThread, Arc<AtomicBool>)>,
    /// A snapshot was withheld because it did not fit, and the caller has not been told.
    pub(in crate::feed) has_overflowed: bool,
    pub(in crate::feed) shares: RepairShares,
    has_rival: Arc<AtomicBool>,
}

impl Store {
    pub(in crate::feed) fn new(
        service: Box<dyn Serve>,
        settings: Settings,
        (stamp, first): (Stamp, u64),
        counters: ServiceCounters,
    ) -> Self {
        let Settings { history_size, rates, snapshots, snapshot_size } = settings;
        let history = Writer::new(first, history_size.0, history_size.1);
        let hatch = Arc::<Hatch>::default();
        let buffer = (snapshots != Snapshots::None).then(|| Box::new(Snapshot::new(snapshot_size)));
        let (shares, has_rival) = (RepairShares::default(), Arc::<AtomicBool>::default());
        let shared = Shared {
            stamp,
            history: history.history.clone(),
            shelf: Shelf::new(hatch.clone(), buffer),
            rate_each: rates.0,
            cap: Cap::new(rates.1),
            buffer: Vec::new(),
            counters,
            shares: shares.clone(),
            has_rival: has_rival.clone(),
        };
        let latest = (snapshots == Snapshots::LastOfEachKey).then(|| Latest::new(snapshot_size));
        let inline = Some((service, shared));
        Self {
            history,
            latest,
            hatch,
            inline,
            thread: None,
            has_overflowed: false,
            shares,
            has_rival,
        }
    }

    /// Moves the service to a thread of its own, where its system calls delay no message.
    pub(in crate::feed) fn spawn(&mut self, clock: Clock) -> Result<(), Error> {
        let Some((mut service, mut shared)) = self.inline.take() else { return Ok(()) };
        let stop = Arc::new(AtomicBool::new(false));
        let is_stopped = stop.clone();
        let thread = BackgroundThread::spawn("tickwire-repair", move || {
            let mut busy_until = Time::ZERO;
            while !is_stopped.load(Ordering::Relaxed) {
                let now = clock.now();
                if service.poll(&mut shared, now) > 0 {
                    busy_until = now + LATELY;
                } else {
                    std::thread::sleep(if now < busy_until { SHORT_REST } else { REST });
                }
            }
        })?;
        self.thread = Some((thread, stop));
        Ok(())
    }

    #[inline(always)]
    pub(in crate::feed) fn keep(&mut self, message: &Message<'_>) {
        self.history.push(message);
        if let Some(latest) = &mut self.latest {
            latest.keep(message);
        }
    }

    /// Begins a snapshot of the sequences below `next`, if one is wanted. `write` is the
    /// application's, and is called at most once.
    pub(in crate::feed) fn take_order(&mut self, next: u64, write: impl FnOnce(&mut Snapshot)) {
        let Some(mut snapshot) = self.hatch.wanted.take() else { return };
        snapshot.begin(next);
        match &mut self.latest {
            Some(latest) => latest.begin(snapshot),
            None => {
                // There is one buffer, so a panic must not take it along.
                let written = catch_unwind(AssertUnwindSafe(|| write(&mut snapshot)));
                self.hand_over(snapshot);
                written.unwrap_or_else(|panic| resume_unwind(panic));
            }
        }
    }

    /// Whether a subscriber has reported a second publisher since the last call.
    pub(in crate::feed) fn take_rival(&self) -> bool {
        self.has_rival.swap(false, Ordering::Relaxed)
    }

    pub(in crate::feed) fn is_copying(&self) -> bool {
        self.latest.as_ref().is_some_and(Latest::is_copying)
    }

    /// Carries a built-in snapshot a little further.
    pub(in crate::feed) fn copy(&mut self, steps: usize) {
        if let Some(snapshot) = self.latest.as_mut().and_then(|latest| latest.step(steps)) {
            self.hand_over(snapshot);
        }
    }

    fn hand_over(&mut self, snapshot: Box<Snapshot>) {
        self.has_overflowed |= snapshot.has_overflowed;
        self.hatch.written.store(Some(snapshot));
    }

    pub(in crate::feed) fn tick(&mut self, now: Time, next: u64) {
        if self.latest.is_some() {
            self.take_order(next, |_| {});
        }
        self.copy(STEPS_AT_A_TICK);
        if let Some((service, shared)) = &mut self.inline {
            service.poll(shared, now);
        }
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        if let Some((_, stop)) = &self.thread {
            stop.store(true, Ordering::Relaxed);
        }
    }
}
