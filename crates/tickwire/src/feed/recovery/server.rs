//! Runs a recovery service, inside its owner's poll or on a thread of its own.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use super::rate::Cap;
use super::service::Serve;
use super::shared::{ServiceCounters, Shared, Supply};
use super::shares::RepairShares;
use crate::Error;
use crate::clock::{Clock, Time};
use crate::feed::wire::Stamp;
use crate::thread::BackgroundThread;

/// The service's thread rests this long when it has nothing to send, and less while it has lately.
const REST: Duration = Duration::from_millis(1);
const SHORT_REST: Duration = Duration::from_micros(50);
const LATELY: Duration = Duration::from_millis(20);

#[derive(Debug)]
pub(in crate::feed) struct Server {
    /// The service, while it runs inside its owner's poll.
    inline: Option<(Box<dyn Serve>, Shared)>,
    thread: Option<(BackgroundThread, Arc<AtomicBool>)>,
    pub(in crate::feed) shares: RepairShares,
    /// Set when a subscriber reports a second publisher.
    pub(super) has_rival: Arc<AtomicBool>,
}

impl Server {
    /// `rates` are bytes per second for each subscriber, and for all.
    pub(in crate::feed) fn new(
        service: Box<dyn Serve>,
        stamp: Stamp,
        supply: Supply,
        rates: (u64, u64),
        counters: ServiceCounters,
    ) -> Self {
        let (shares, has_rival) = (RepairShares::default(), Arc::<AtomicBool>::default());
        let shared = Shared {
            stamp,
            supply,
            rate_each: rates.0,
            cap: Cap::new(rates.1),
            buffer: Vec::new(),
            counters,
            shares: shares.clone(),
            has_rival: has_rival.clone(),
        };
        Self { inline: Some((service, shared)), thread: None, shares, has_rival }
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

    /// Gives the service a turn, unless it has a thread.
    pub(in crate::feed) fn poll(&mut self, now: Time) {
        if let Some((service, shared)) = &mut self.inline {
            service.poll(shared, now);
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if let Some((_, stop)) = &self.thread {
            stop.store(true, Ordering::Relaxed);
        }
    }
}
