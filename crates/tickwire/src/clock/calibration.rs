//! Measures the time-stamp counter against the kernel's clocks.

use std::sync::OnceLock;
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};
use tickwire_shm::cpu;

const FIRST_WINDOW_NANOS: u64 = 2_000_000;
/// The rate is measured over about this long, so that it follows a clock that is being steered.
const FULL_WINDOW_NANOS: u64 = 1_000_000_000;
/// A sample that took longer than this was interrupted, and is taken again.
const CLEAN_SAMPLE_NANOS: u64 = 500;

fn read(clock: ClockId) -> i64 {
    let time = clock_gettime(clock);
    time.tv_sec.wrapping_mul(1_000_000_000).wrapping_add(time.tv_nsec)
}

pub(super) fn monotonic_nanos() -> u64 {
    read(ClockId::Monotonic) as u64
}

/// The counter and both kernel clocks at one instant.
#[derive(Clone, Copy, Debug)]
pub(super) struct Sample {
    pub(super) ticks: u64,
    pub(super) nanos: u64,
    pub(super) utc_offset: i64,
}

impl Sample {
    pub(super) fn take() -> Self {
        let mut best = Self::timed();
        for _ in 0..3 {
            if best.0 > CLEAN_SAMPLE_NANOS {
                best = std::cmp::min_by_key(best, Self::timed(), |&(took, _)| took);
            }
        }
        best.1
    }

    fn timed() -> (u64, Self) {
        let before = monotonic_nanos();
        let (ticks, utc) = (cpu::ticks(), read(ClockId::Realtime));
        let took = monotonic_nanos() - before;
        let nanos = before + took / 2;
        (took, Self { ticks, nanos, utc_offset: utc.wrapping_sub(nanos as i64) })
    }
}

/// The counter's rate, and where its next measurement starts.
#[derive(Clone, Copy, Debug)]
pub(super) struct Calibration {
    /// Nanoseconds per tick, times 2^32. Never zero.
    pub(super) scale: u64,
    start: Sample,
    /// How long a measurement must be to improve on `scale`.
    window_nanos: u64,
}

impl Calibration {
    /// The process's first measurement, or `None` where the counter cannot be trusted.
    pub(super) fn initial() -> Option<Self> {
        static INITIAL: OnceLock<Option<Calibration>> = OnceLock::new();
        *INITIAL.get_or_init(|| {
            let start = cpu::ticks_are_steady().then(Sample::take)?;
            std::thread::sleep(Duration::from_nanos(FIRST_WINDOW_NANOS));
            let scale = scale_between(start, Sample::take())?;
            Some(Self { scale, start, window_nanos: FIRST_WINDOW_NANOS })
        })
    }

    pub(super) fn refined(self, sample: Sample) -> Self {
        let elapsed = sample.nanos.saturating_sub(self.start.nanos);
        if elapsed < self.window_nanos {
            return self;
        }
        // A counter that jumped, as across a suspend, gives a rate that is far from the last.
        let measured = scale_between(self.start, sample)
            .filter(|scale| scale.abs_diff(self.scale) < self.scale / 8);
        let restart = elapsed >= FULL_WINDOW_NANOS || measured.is_none();
        Self {
            scale: measured.unwrap_or(self.scale),
            start: if restart { sample } else { self.start },
            window_nanos: elapsed.min(FULL_WINDOW_NANOS),
        }
    }
}

fn scale_between(start: Sample, end: Sample) -> Option<u64> {
    let nanos = u128::from(end.nanos.checked_sub(start.nanos)?);
    let scale = (nanos << 32).checked_div(end.ticks.checked_sub(start.ticks)?.into())?;
    u64::try_from(scale).ok().filter(|&scale| scale > 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_rate_follows_steering_and_ignores_a_jump() {
        let sample = |ticks, nanos| Sample { ticks, nanos, utc_offset: 0 };
        let first = Calibration { scale: 1 << 32, start: sample(0, 0), window_nanos: 1 };
        let steered = first.refined(sample(1 << 31, (1 << 31) + (1 << 18)));
        assert_eq!(steered.scale, (1 << 32) + (1 << 19));
        assert_eq!(steered.refined(sample(1 << 40, 1 << 33)).scale, steered.scale);
        assert_eq!(steered.refined(sample(0, 1 << 33)).scale, steered.scale);
    }
}
