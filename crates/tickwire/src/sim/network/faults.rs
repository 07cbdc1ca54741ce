//! What can go wrong on a simulated link.

use std::time::Duration;

use fastrand::Rng;

/// How badly links behave. Start from [`Faults::NONE`]. Each probability is from 0 to 1.
///
/// Connections are reliable and ordered, so only delay and jitter apply to them.
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct Faults {
    pub(super) loss: f64,
    pub(super) burst: (f64, u32),
    pub(super) duplication: f64,
    pub(super) back_pressure: f64,
    delay: Duration,
    jitter: Duration,
}

impl Faults {
    /// Every packet arrives once, in order and at once.
    pub const NONE: Self = Self {
        loss: 0.0,
        burst: (0.0, 0),
        duplication: 0.0,
        back_pressure: 0.0,
        delay: Duration::ZERO,
        jitter: Duration::ZERO,
    };

    /// Each receiver loses each packet with this probability.
    pub const fn loss(mut self, probability: f64) -> Self {
        self.loss = probability;
        self
    }

    /// With this probability a packet starts a burst of `packets` that every receiver loses.
    pub const fn bursts(mut self, probability: f64, packets: u32) -> Self {
        self.burst = (probability, packets);
        self
    }

    /// Each receiver gets a second copy of a packet with this probability.
    pub const fn duplication(mut self, probability: f64) -> Self {
        self.duplication = probability;
        self
    }

    /// A sender has no room for a packet with this probability.
    pub const fn back_pressure(mut self, probability: f64) -> Self {
        self.back_pressure = probability;
        self
    }

    /// Everything takes at least this long to arrive.
    pub const fn delay(mut self, delay: Duration) -> Self {
        self.delay = delay;
        self
    }

    /// Everything takes up to this much longer, which reorders packets.
    pub const fn jitter(mut self, jitter: Duration) -> Self {
        self.jitter = jitter;
        self
    }

    pub(super) fn transit(&self, random: &mut Rng) -> Duration {
        let most = u64::try_from(self.jitter.as_nanos()).unwrap_or(u64::MAX);
        self.delay.saturating_add(Duration::from_nanos(random.u64(0..=most)))
    }
}

pub(super) fn chance(random: &mut Rng, probability: f64) -> bool {
    probability > 0.0 && random.f64() < probability
}
