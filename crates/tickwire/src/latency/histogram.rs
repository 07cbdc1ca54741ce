//! A copy of the samples at one moment, with its percentiles.

use std::fmt;

/// Latency samples in nanoseconds, to three significant digits.
#[derive(Clone, PartialEq)]
pub struct Histogram {
    buckets: hdrhistogram::Histogram<u64>,
    pub(super) sum: u64,
    pub(super) max: u64,
    pub(super) negative: u64,
}

impl Histogram {
    pub(super) fn from_buckets(buckets: impl Iterator<Item = (u64, u64)>) -> Self {
        let mut histogram = Self::default();
        for (nanos, count) in buckets.filter(|&(_, count)| count > 0) {
            // It grows to fit, and no bucket is above 2^40, so this cannot fail.
            let _ = histogram.buckets.record_n(nanos, count);
        }
        histogram
    }

    /// How many samples there are, leaving out the negative ones.
    pub fn count(&self) -> u64 {
        self.buckets.len()
    }

    /// How many samples were below zero. Any at all means that two clocks disagree.
    pub fn negative(&self) -> u64 {
        self.negative
    }

    /// The mean, or 0 with no samples.
    pub fn mean(&self) -> f64 {
        self.sum as f64 / self.count().max(1) as f64
    }

    /// The value that `percentile` percent of the samples are at or below, or 0 with no samples.
    pub fn percentile(&self, percentile: f64) -> u64 {
        self.buckets.value_at_percentile(percentile).min(self.max)
    }

    /// The largest sample, or 0 with no samples.
    pub fn max(&self) -> u64 {
        self.max
    }

    /// Each bucket that has samples, in rising order: its highest value, and its count.
    pub fn buckets(&self) -> impl Iterator<Item = (u64, u64)> {
        self.buckets.iter_recorded().map(|it| (it.value_iterated_to(), it.count_at_value()))
    }

    /// The samples taken since an `earlier` snapshot of the same recorder.
    #[must_use]
    pub fn since(&self, earlier: &Self) -> Self {
        let before = |nanos| {
            if nanos > earlier.buckets.max() { 0 } else { earlier.buckets.count_at(nanos) }
        };
        let added = self.buckets().map(|(nanos, n)| (nanos, n.saturating_sub(before(nanos))));
        let mut since = Self::from_buckets(added);
        since.sum = self.sum.wrapping_sub(earlier.sum);
        since.negative = self.negative.saturating_sub(earlier.negative);
        since.max =
            if self.max > earlier.max { self.max } else { since.buckets.max().min(self.max) };
        since
    }
}

impl Default for Histogram {
    fn default() -> Self {
        let buckets = hdrhistogram::Histogram::new(3).expect("three digits is a valid precision");
        Self { buckets, sum: 0, max: 0, negative: 0 }
    }
}

impl fmt::Debug for Histogram {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Histogram")
            .field("count", &self.count())
            .field("p50", &self.percentile(50.0))
            .field("p99", &self.percentile(99.0))
            .field("max", &self.max)
            .field("negative", &self.negative)
            .finish()
    }
}
