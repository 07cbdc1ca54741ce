//! A cap on bytes per second.

use std::time::Duration;

use crate::clock::Time;

/// How much unused allowance can be saved up.
const BURST: Duration = Duration::from_millis(10);

/// Over any span it allows the rate for that span, one [`BURST`] and one packet.
#[derive(Debug)]
pub(super) struct Cap {
    bytes_per_second: u64,
    /// When everything sent so far would have left, at exactly the rate.
    paid_until: Time,
}

impl Cap {
    pub(super) fn new(bytes_per_second: u64) -> Self {
        Self { bytes_per_second, paid_until: Time::ZERO }
    }

    pub(super) fn allows(&self, now: Time) -> bool {
        self.paid_until < now + BURST
    }

    pub(super) fn charge(&mut self, now: Time, bytes: usize) {
        let nanos = (bytes as u64 * 1_000_000_000).div_ceil(self.bytes_per_second);
        self.paid_until = self.paid_until.max(now) + Duration::from_nanos(nanos);
    }
}
