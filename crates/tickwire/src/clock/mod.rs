//! Time: a clock that is cheap enough to read for every message, and one that tests set by hand.

mod calibration;
mod manual;
mod time;

use std::cell::Cell;

use calibration::{Calibration, Sample};
pub use manual::ManualClock;
use tickwire_shm::cpu;
pub use time::{Time, Timestamp};

/// How long the counter is trusted before it is set against the kernel's clocks again. A rate that
/// is 10 parts per million out drifts 100 ns in this time.
const ANCHOR_NANOS: u64 = 10_000_000;

/// Reads the processor's time-stamp counter where that is steady, and the kernel's clock elsewhere.
///
/// It follows the kernel's clocks as NTP or PTP steers them, so two processes on one host agree.
/// Each thread keeps its own clone.
#[derive(Clone, Debug)]
pub struct Clock {
    /// The counter read `anchor_ticks` at `anchor_nanos`.
    anchor_ticks: Cell<u64>,
    anchor_nanos: Cell<u64>,
    /// How many ticks the anchor is good for. Zero when the counter is not in use.
    span_ticks: Cell<u64>,
    /// Nanoseconds per tick, times 2^32.
    scale: Cell<u64>,
    /// No reading is below this, the most that the previous anchor could have given.
    floor_nanos: Cell<u64>,
    /// UTC minus monotonic time.
    utc_offset: Cell<i64>,
    source: Source,
}

#[derive(Clone, Debug)]
enum Source {
    Counter(Cell<Calibration>),
    Kernel,
    Manual(ManualClock),
}

impl Clock {
    /// The host's clock. The first call in a process takes 2 ms, to calibrate.
    pub fn new() -> Self {
        Self::on(Calibration::initial().map_or(Source::Kernel, |it| Source::Counter(it.into())))
    }

    fn on(source: Source) -> Self {
        let clock = Self {
            anchor_ticks: Cell::new(0),
            anchor_nanos: Cell::new(0),
            span_ticks: Cell::new(0),
            scale: Cell::new(0),
            floor_nanos: Cell::new(0),
            utc_offset: Cell::new(manual::UTC_OFFSET),
            source,
        };
        clock.now();
        clock
    }

    /// The time now. It never goes back.
    #[inline]
    pub fn now(&self) -> Time {
        let ticks = cpu::ticks().wrapping_sub(self.anchor_ticks.get());
        Time::from_nanos(if ticks < self.span_ticks.get() {
            self.scaled(ticks)
        } else {
            self.ask()
        })
    }

    /// `time` in UTC, for another process or host to read.
    #[inline]
    pub fn timestamp(&self, time: Time) -> Timestamp {
        Timestamp::from_nanos((time.as_nanos() as i64).wrapping_add(self.utc_offset.get()))
    }

    #[inline]
    fn scaled(&self, ticks: u64) -> u64 {
        (self.anchor_nanos.get() + ((ticks * self.scale.get()) >> 32)).max(self.floor_nanos.get())
    }

    #[cold]
    fn ask(&self) -> u64 {
        match &self.source {
            Source::Manual(manual) => manual.now().as_nanos(),
            Source::Kernel => {
                let nanos = calibration::monotonic_nanos();
                if nanos.abs_diff(self.anchor_nanos.get()) >= ANCHOR_NANOS {
                    self.anchor(Sample::take());
                }
                nanos
            }
            Source::Counter(calibration) => {
                let sample = Sample::take();
                calibration.set(calibration.get().refined(sample));
                self.floor_nanos.set(self.scaled(self.span_ticks.get()));
                self.scale.set(calibration.get().scale);
                self.span_ticks.set((ANCHOR_NANOS << 32) / self.scale.get());
                self.anchor(sample);
                self.scaled(0)
            }
        }
    }

    fn anchor(&self, sample: Sample) {
        self.anchor_ticks.set(sample.ticks);
        self.anchor_nanos.set(sample.nanos);
        self.utc_offset.set(sample.utc_offset);
    }
}

impl Default for Clock {
    fn default() -> Self {
        Self::new()
    }
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, SystemTime, UNIX_EPOCH};

    use super::*;

    #[test]
    fn both_host_clocks_follow_the_kernel_and_never_go_back() {
        const SLACK: u64 = 1_000_000;
        for clock in [Clock::new(), Clock::on(Source::Kernel)] {
            let (start, mut previous) = (clock.now(), Time::ZERO);
            while previous.since(start) < Duration::from_nanos(4 * ANCHOR_NANOS) {
                let before = calibration::monotonic_nanos();
                let now = clock.now();
                let after = calibration::monotonic_nanos();
                assert!((before - SLACK..after + SLACK).contains(&now.as_nanos()));
                assert!(now >= previous);
                previous = now;
            }
            let utc = || SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_nanos() as u64;
            let (before, stamp, after) = (utc(), clock.timestamp(clock.now()), utc());
            assert!((before - SLACK..after + SLACK).contains(&(stamp.as_nanos() as u64)));
        }
    }

    #[test]
    fn a_manual_clock_moves_only_when_told_and_never_back() {
        let manual = ManualClock::new();
        let (clock, start) = (manual.clock(), manual.now());
        manual.advance(Duration::from_secs(3));
        manual.set(start);
        assert_eq!(clock.now().since(start), Duration::from_secs(3));
        assert_eq!(clock.timestamp(clock.now()).nanos_since(clock.timestamp(start)), 3_000_000_000);
    }
}
