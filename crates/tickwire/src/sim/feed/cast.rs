//! The endpoints of a scenario, with options drawn from its seed.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

use super::checker::Checker;
use super::listener::Listener;
use crate::Error;
use crate::clock::Time;
use crate::feed::{Archive, Delivery, Publisher, Snapshots, Start, Subscriber, SubscriberBuilder};
use crate::sim::{Host, Network, SimReceiver, SimSender};

pub(super) const LINES: [&str; 2] = ["a", "b"];
/// Generated messages have keys below this.
pub(super) const KEYS: u64 = 12;
pub(super) const INBOX_MAX_LEN: usize = 8;
/// The most milliseconds of delay, and of jitter, in any weather.
pub(super) const MAX_DELAY: u64 = 2;
pub(super) const MAX_JITTER: u64 = 4;
const ARCHIVE: &str = "archive";
const HEARTBEAT: Duration = Duration::from_millis(10);

/// What holds for a whole scenario.
#[derive(Debug)]
pub(super) struct Plan {
    has_line_b: bool,
    /// How late line B is in most weathers.
    pub(super) lag: Duration,
    has_recovery: bool,
    has_archive: bool,
    /// Buffers and waits are ample and the publisher never dies, so nothing may be lost.
    pub(super) is_lossless: bool,
    pub(super) start: Option<Start>,
    pub(super) delivery: Option<Delivery>,
    /// The messages are the simulator's own, so their keys and sizes are known.
    is_generated: bool,
}

fn pick<T: Copy>(network: &Network, choices: &[T]) -> T {
    choices[network.random(0..=choices.len() as u64 - 1) as usize]
}

impl Plan {
    pub(super) fn draw(network: &Network, scenario: &super::FeedScenario<'_>) -> Self {
        let has_recovery = network.chance(0.8) || scenario.start == Some(Start::Snapshot);
        let has_line_b = network.chance(0.4);
        Self {
            has_line_b,
            lag: Duration::from_millis(if has_line_b { pick(network, &[0, 0, 15, 30]) } else { 0 }),
            has_recovery,
            has_archive: scenario.archive.is_some(),
            is_lossless: has_recovery && network.chance(0.3),
            start: scenario.start,
            delivery: scenario.delivery,
            is_generated: scenario.payloads.is_none(),
        }
    }

    /// Enough for all that a scenario publishes.
    fn ample_bytes(&self) -> usize {
        if self.is_generated { 1 << 20 } else { 8 << 20 }
    }

    /// There are two recovery endpoints, as a publisher and its standby would have.
    pub(super) fn publisher(
        &self,
        network: &Network,
        host: &Host,
        (endpoint, run, first): (usize, u64, u64),
    ) -> Result<Publisher<SimSender>, Error> {
        let mut builder = Publisher::builder().clock(network.clock()).epoch(network.random(1..=3));
        builder = builder.simulated(run, first).heartbeat(HEARTBEAT);
        builder = builder.inbox_capacity(2).inbox_max_len(INBOX_MAX_LEN);
        if self.has_line_b {
            builder = builder.line_b_over(host.sender(LINES[1]));
        }
        if self.has_recovery {
            let (mut history, mut rate) = ((4096, self.ample_bytes()), 1 << 30);
            if !self.is_lossless {
                history = (pick(network, &[16, 128, 4096]), 128 << 10);
                rate = pick(network, &[self.ample_bytes() as u64 / 5, rate]);
            }
            builder = builder.recovery_over(host.listen(LINES[endpoint]));
            builder = builder.history_size(history.0, history.1).recovery_rate(rate, 2 * rate);
            builder = builder.snapshots(Snapshots::LastOfEachKey);
            builder = builder.snapshot_size(4096, self.ample_bytes());
        }
        builder.linger(Duration::from_secs(60)).over(host.sender(LINES[0]))
    }

    /// Small files, so that it rolls often and has an index.
    pub(super) fn archive(
        &self,
        network: &Network,
        host: &Host,
        folder: &Path,
    ) -> Result<Archive<SimReceiver>, Error> {
        let options = self.links(network, host).hold_size(4096, self.ample_bytes());
        let options =
            options.hold_time(Duration::from_millis(if self.is_lossless { 10_000 } else { 50 }));
        let builder = Archive::builder(folder).subscriber(options).serve_over(host.listen(ARCHIVE));
        let rate = pick(network, &[self.ample_bytes() as u64, 1 << 30]);
        let builder = builder.file_size(16 << 10).serve_rate(rate, 2 * rate);
        let is_trimmed = !self.is_lossless && network.chance(0.1);
        builder
            .max_bytes(if is_trimmed { 32 << 10 } else { u64::MAX })
            .over(host.receiver(LINES[0]))
    }

    fn links(&self, network: &Network, host: &Host) -> SubscriberBuilder {
        let mut builder = Subscriber::builder().clock(network.clock()).latency(false);
        if self.has_line_b {
            builder = builder.line_b_over(host.receiver(LINES[1]));
        }
        if self.has_recovery {
            builder = builder.recovery_over(host.dial(LINES[0])).recovery_over(host.dial(LINES[1]));
        }
        builder
    }

    /// `left_off` is where a subscriber that was killed had got to.
    pub(super) fn listener(
        &self,
        network: &Network,
        number: usize,
        left_off: Option<Start>,
    ) -> Result<Listener, Error> {
        let (start, delivery) = if self.has_archive {
            let time = Time::from_nanos(network.random(0..=network.now().as_nanos()));
            let starts =
                [Start::Live, Start::Beginning, Start::Time(network.clock().timestamp(time))];
            (left_off.unwrap_or(pick(network, &starts)), Delivery::InOrder)
        } else {
            let starts = [Start::Live, Start::Beginning, Start::Snapshot];
            let start = pick(network, &starts[..2 + usize::from(self.has_recovery)]);
            (start, pick(network, &[Delivery::InOrder, Delivery::NewestFirst]))
        };
        let (start, delivery) = (self.start.unwrap_or(start), self.delivery.unwrap_or(delivery));
        let (millis, messages, bytes) = if self.is_lossless {
            (10_000, 4096, self.ample_bytes())
        } else {
            (
                pick(network, &[0, 3, 50]),
                pick(network, &[3, 40, 1000]),
                pick(network, &[500, 50_000]),
            )
        };
        let host = network.host();
        let mut builder = self.links(network, &host).start(start).delivery(delivery);
        builder = builder.hold_time(Duration::from_millis(millis)).hold_size(messages, bytes);
        let keys: Option<BTreeSet<_>> = (self.is_generated && network.chance(0.25))
            .then(|| (0..KEYS).filter(|_| network.chance(0.3)).collect());
        if let Some(keys) = &keys {
            builder = builder.keys(keys.iter().copied());
        }
        if self.has_archive {
            let wait = Duration::from_millis(pick(network, &[20, 200]));
            builder = builder.archive_over(host.dial(ARCHIVE)).archive_wait(wait);
        }
        let subscriber = builder.over(host.receiver(LINES[0]))?;
        let (health, limit) = (subscriber.health(), pick(network, &[1, 3, 64]));
        // The time that a packet takes at its quickest cannot be seen from either end.
        let transit = Duration::from_millis(MAX_DELAY + MAX_JITTER).max(self.lag);
        let mut checker = Checker::new(delivery, keys, network.now(), 5 * HEARTBEAT + transit);
        if self.has_archive {
            checker.expect_past(start);
        }
        if self.is_lossless {
            checker.safe_from = 1;
        }
        Ok(Listener { number, host, subscriber, health, start, limit, checker })
    }
}
