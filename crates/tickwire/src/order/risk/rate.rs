//! Counts an account's orders over the last second.

use crate::order::stored::{Decoded, Encoder, Malformed, Stored};

const SLICE_NANOS: i64 = 1_000_000_000 / 16;
/// One more than a second has, so that the count covers every second that ends now.
const SLICES: usize = 17;

/// It goes by the times in the records, so the count outlasts a restart.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Rate {
    counts: [u32; SLICES],
    total: u32,
    at: usize,
    slice_end: i64,
}

impl Rate {
    /// Whether the second that ends at `time_ns` has fewer than `most` orders.
    #[inline]
    pub(crate) fn is_below(&self, most: u32, time_ns: i64) -> bool {
        self.total < most || self.count(time_ns) < most
    }

    /// The orders in the second that ends at `time_ns`.
    #[inline]
    pub(crate) fn count(&self, time_ns: i64) -> u32 {
        self.moved_to(time_ns).total
    }

    #[inline]
    pub(crate) fn add(&mut self, time_ns: i64) {
        if time_ns >= self.slice_end || time_ns < self.slice_end - 2 * SLICE_NANOS {
            *self = self.moved_to(time_ns);
        }
        self.counts[self.at] += 1;
        self.total += 1;
    }

    /// A clock that was set back by over a second starts the count again, or it would never fall.
    #[cold]
    fn moved_to(mut self, time_ns: i64) -> Self {
        let slices = time_ns.saturating_sub(self.slice_end).div_euclid(SLICE_NANOS) + 1;
        if slices.abs() >= SLICES as i64 {
            return Self { slice_end: time_ns.saturating_add(SLICE_NANOS), ..Self::default() };
        }
        for _ in 0..slices {
            self.at = (self.at + 1) % SLICES;
            self.total -= std::mem::take(&mut self.counts[self.at]);
            self.slice_end += SLICE_NANOS;
        }
        self
    }
}

impl Stored for Rate {
    fn put(&self, out: &mut Encoder<'_>) {
        let Self { mut counts, total: _, at, slice_end } = *self;
        counts.rotate_left(at);
        (counts, slice_end).put(out);
    }

    fn take(bytes: &mut &[u8]) -> Decoded<Self> {
        let (counts, slice_end): ([u32; SLICES], _) = Stored::take(bytes)?;
        let total = counts.iter().try_fold(0, |sum: u32, &count| sum.checked_add(count));
        Ok(Self { counts, total: total.ok_or(Malformed)?, at: 0, slice_end })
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
            now += random.i64(0..2_000_000);
            if rate.is_below(50, now) {
                rate.add(now);
                sent.push(now);
            }
        }
        assert!(sent.windows(51).all(|burst| burst[50] - burst[0] > 1_000_000_000));
        assert!(sent.len() >= 4700, "{}", sent.len());
    }
}
