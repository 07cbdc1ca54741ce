//! Turns a time on the card's free-running clock into one on the host's monotonic clock.
//!
//! The two are read side by side now and then. That needs no PTP, and follows whatever steers the
//! host's clock.

use std::sync::Mutex;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, fence};

use crate::sys::{self, Zeroed};

/// The clocks are compared no more often than this.
const STEP_NANOS: u64 = 50_000_000;
/// The card's rate is measured over at least this long, once the device has been open for that.
const SPAN_NANOS: u64 = 1_000_000_000;
/// A reading that took longer was interrupted, and says too little of when the card was read.
const SLOWEST_READ_NANOS: u64 = 20_000;

/// One card's clock against the host's, at one moment. The default is that of a card with none.
#[derive(Clone, Copy, Debug, Default)]
pub struct CardClock {
    ticks: u64,
    nanos: u64,
    /// Nanoseconds per tick, times 2^32.
    scale: u64,
    /// How many high bits of a time the card does not keep.
    unused_bits: u32,
}

impl CardClock {
    /// The host's monotonic time, in nanoseconds, at which the card's clock read `ticks`.
    #[inline(always)]
    pub fn host_nanos(&self, ticks: u64) -> Option<u64> {
        let nanos = (i128::from(self.ticks_to(ticks)) * i128::from(self.scale as i64)) >> 32;
        (self.scale != 0).then_some(self.nanos.wrapping_add(nanos as u64))
    }

    /// Negative for an earlier time, and right across a wrap of the card's counter.
    #[inline(always)]
    fn ticks_to(&self, ticks: u64) -> i64 {
        (ticks.wrapping_sub(self.ticks).wrapping_shl(self.unused_bits) as i64)
            .wrapping_shr(self.unused_bits)
    }

    /// The clock at a later reading, with the rate measured since this one. A rate more than a
    /// thousandth from `nominal` is no oscillator's: the card was reset, or the host was suspended.
    fn moved_to(&self, ticks: u64, nanos: u64, nominal: u64) -> Self {
        let elapsed = u128::from(nanos - self.nanos) << 32;
        let measured = elapsed / self.ticks_to(ticks).max(1) as u128;
        let is_likely = measured.abs_diff(nominal.into()) <= u128::from(nominal / 1000);
        Self { ticks, nanos, scale: if is_likely { measured as u64 } else { nominal }, ..*self }
    }
}

/// Keeps a [`CardClock`] up to date. One thread updates it, and any other reads it with no lock.
pub(crate) struct ClockSync {
    /// The first reading, with the rate that the device claims.
    first: CardClock,
    /// The reading that the rate is measured from, and the one that will next take its place.
    bases: Mutex<[CardClock; 2]>,
    /// How many readings have been published. Its lowest bit says which of `readings` is the latest.
    count: AtomicU64,
    readings: [[AtomicU64; 3]; 2],
}

impl ClockSync {
    /// Gives `None` if the device has no completion times, or no clock that the host can read.
    ///
    /// # Safety
    /// The context is open.
    pub(crate) unsafe fn start(context: *mut sys::ibv_context) -> Option<Self> {
        let mut device = sys::ibv_device_attr_ex::zeroed();
        // SAFETY: the caller's promise.
        let (status, reading) =
            unsafe { (sys::ibv_query_device_ex(context, &mut device), read_both(context)) };
        let (ticks, nanos, _) = reading.filter(|_| status == 0)?;
        let scale = (1_000_000_u64 << 32).checked_div(device.hca_core_clock)?;
        let unused_bits = 63 - device.completion_timestamp_mask.checked_ilog2()?;
        let first = CardClock { ticks, nanos, scale, unused_bits };
        let readings = [[ticks, nanos, scale]; 2].map(|words| words.map(AtomicU64::new));
        Some(Self { first, bases: Mutex::new([first; 2]), count: AtomicU64::new(0), readings })
    }

    /// # Safety
    /// The context is open.
    pub(crate) unsafe fn update(&self, context: *mut sys::ibv_context) {
        let Ok(mut bases) = self.bases.try_lock() else { return };
        if host_nanos() - self.current().nanos < STEP_NANOS {
            return;
        }
        // SAFETY: the caller's promise.
        let Some((ticks, nanos, ..=SLOWEST_READ_NANOS)) = (unsafe { read_both(context) }) else {
            return;
        };
        let clock = bases[0].moved_to(ticks, nanos, self.first.scale);
        if nanos - bases[1].nanos >= SPAN_NANOS {
            *bases = [bases[1], clock];
        }
        let count = self.count.load(Relaxed) + 1;
        // A reader that sees any of these words also sees that the count has moved since they
        // were last the latest.
        fence(Release);
        let words = self.readings[count as usize & 1].iter();
        words.zip([ticks, nanos, clock.scale]).for_each(|(word, value)| word.store(value, Relaxed));
        self.count.store(count, Release);
    }

    /// It tries again only when an update has finished meanwhile, so it never waits for one.
    #[inline]
    pub(crate) fn current(&self) -> CardClock {
        loop {
            let count = self.count.load(Acquire);
            let words = self.readings[count as usize & 1].each_ref();
            let [ticks, nanos, scale] = words.map(|word| word.load(Relaxed));
            fence(Acquire);
            if self.count.load(Relaxed) == count {
                return CardClock { ticks, nanos, scale, ..self.first };
            }
        }
    }
}

fn host_nanos() -> u64 {
    let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the struct is ours to fill.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut now) };
    now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64
}

/// The card's ticks, the host's time halfway through reading them, and how long that took. It is
/// the quickest of a few readings.
///
/// # Safety
/// The context is open.
unsafe fn read_both(context: *mut sys::ibv_context) -> Option<(u64, u64, u64)> {
    let read = |_| {
        let mut values = sys::ibv_values_ex::zeroed();
        values.comp_mask = sys::ibv_values_mask::IBV_VALUES_MASK_RAW_CLOCK;
        let before = host_nanos();
        // SAFETY: the caller's promise.
        let status = unsafe { sys::ibv_query_rt_values_ex(context, &mut values) };
        let took = host_nanos() - before;
        // Providers put the whole count of ticks in this one field.
        (status == 0).then_some((values.raw_clock.tv_nsec as u64, before + took / 2, took))
    };
    (0..5).filter_map(read).min_by_key(|&(.., took)| took)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// 156.25 MHz, as a ConnectX-5 has.
    const NOMINAL: u64 = (1_000_000 << 32) / 156_250;

    #[test]
    fn a_time_before_or_after_the_reading_is_right_across_a_wrap_of_a_48_bit_counter() {
        let (last, nanos) = ((1 << 48) - 1, 5_000_000);
        let clock = CardClock { ticks: last - 99, nanos, scale: NOMINAL + 1, unused_bits: 16 };
        assert_eq!(clock.host_nanos(900), Some(nanos + 6400));
        assert_eq!(clock.host_nanos(last - 1099), Some(nanos - 6401));
        assert_eq!(CardClock::default().host_nanos(900), None);
    }

    #[test]
    fn a_card_that_runs_fast_is_followed_and_one_that_jumps_is_not() {
        let start = CardClock { ticks: 1000, nanos: 0, scale: NOMINAL, unused_bits: 0 };
        let a_second = 156_250_000 + 15_625;
        let later = start.moved_to(1000 + a_second, 1_000_000_000, NOMINAL);
        let error = later.host_nanos(1000 + 2 * a_second).unwrap().abs_diff(2_000_000_000);
        assert!(error <= 1, "{error} ns");
        assert_eq!(start.moved_to(7, 1_000_000_000, NOMINAL).scale, NOMINAL);
    }
}
