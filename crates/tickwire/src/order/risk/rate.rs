//! Counts an account's orders over the last second.

use crate::clock::Time;

const SLICE_NANOS: u64 = 1_000_000_000 / 16;
/// One more than a second has, so that the count covers every second that ends now.
const SLICES: usize = 17;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Rate {
    counts: [u32; SLICES],
    total: u32,
    at: usize,
    slice_end: u64,
}

impl Rate {
    #[inline]
    pub(super) fn recent(&mut self, now: Time) -> u32 {
        if now.as_nanos() >= self.slice_end {
            self.move_on(now.as_nanos());
        }
        self.total
    }

    #[cold]
    fn move_on(&mut self, now: u64) {
        let slices = (now - self.slice_end) / SLICE_NANOS + 1;
        for _ in 0..slices.min(SLICES as u64) {
            self.at = (self.at + 1) % SLICES;
            self.total -= std::mem::take(&mut self.counts[self.at]);
        }
        self.slice_end += slices * SLICE_NANOS;
    }

    /// Counts an order at the time last given to [`recent`](Self::recent).
    #[inline]
    pub(super) fn add(&mut self) {
        self.counts[self.at] += 1;
        self.total += 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_second_ever_holds_more_than_the_limit_and_little_is_lost() {
        let (mut rate, mut sent, mut now) = (Rate::default(), vec![], 0);
        let mut random = fastrand::Rng::with_seed(4);
        while now < 100_000_000_000 {
            now += random.u64(..2_000_000);
            if rate.recent(Time::from_nanos(now)) < 50 {
                rate.add();
                sent.push(now);
            }
        }
        assert!(sent.windows(51).all(|burst| burst[50] - burst[0] > 1_000_000_000));
        assert!(sent.len() >= 4700, "{}", sent.len());
    }
}
