//! The endpoints of a scenario, with options drawn from its seed.

use std::collections::BTreeSet;
use std::time::Duration;

use super::checker::Checker;
use crate::Error;
use crate::feed::{Delivery, Health, Publisher, Snapshots, Start, Subscriber};
use crate::sim::{Host, Network, SimReceiver, SimSender};

pub(super) const LINES: [&str; 2] = ["a", "b"];
/// Generated messages have keys below this.
pub(super) const KEYS: u64 = 12;

/// What holds for a whole scenario.
#[derive(Debug)]
pub(super) struct Plan {
    pub(super) has_line_b: bool,
    has_recovery: bool,
    /// Buffers and waits are ample and the publisher never dies, so nothing may be lost.
    pub(super) is_lossless: bool,
    pub(super) start: Option<Start>,
    pub(super) delivery: Option<Delivery>,
    may_filter: bool,
}

#[derive(Debug)]
pub(super) struct Listener {
    pub(super) number: usize,
    pub(super) host: Host,
    pub(super) subscriber: Subscriber<SimReceiver>,
    pub(super) health: Health,
    pub(super) start: Start,
    /// The most events that it takes in one poll.
    pub(super) limit: usize,
    pub(super) checker: Checker,
}

fn pick<T: Copy>(network: &Network, choices: &[T]) -> T {
    choices[network.random(0..=choices.len() as u64 - 1) as usize]
}

impl Plan {
    pub(super) fn draw(network: &Network, scenario: &super::FeedScenario<'_>) -> Self {
        let has_recovery = network.chance(0.8) || scenario.start == Some(Start::Snapshot);
        Self {
            has_line_b: network.chance(0.4),
            has_recovery,
            is_lossless: has_recovery && network.chance(0.3),
            start: scenario.start,
            delivery: scenario.delivery,
            may_filter: scenario.payloads.is_none(),
        }
    }

    /// Runs take turns at two recovery endpoints, as a publisher and its standby would.
    pub(super) fn publisher(
        &self,
        network: &Network,
        host: &Host,
        (run, epoch, first): (usize, u64, u64),
    ) -> Result<Publisher<SimSender>, Error> {
        let mut builder = Publisher::builder().clock(network.clock()).epoch(epoch);
        builder = builder.first_sequence(first).heartbeat(Duration::from_millis(10));
        if self.has_line_b {
            builder = builder.line_b_over(host.sender(LINES[1]));
        }
        if self.has_recovery {
            let (history, bytes, rate) = if self.is_lossless {
                (4096, 16 << 20, 1 << 30)
            } else {
                (pick(network, &[16, 128, 4096]), 128 << 10, pick(network, &[200_000, 1 << 30]))
            };
            let bytes = if self.may_filter { bytes.min(1 << 20) } else { bytes };
            builder =
                builder.recovery_over(host.listen(LINES[run % 2])).history_size(history, bytes);
            builder = builder.recovery_rate(rate, 2 * rate).snapshots(Snapshots::LastOfEachKey);
            builder = builder.snapshot_size(4096, if self.may_filter { 1 << 18 } else { 16 << 20 });
        }
        builder.linger(Duration::from_secs(60)).over(host.sender(LINES[0]))
    }

    pub(super) fn listener(&self, network: &Network, number: usize) -> Result<Listener, Error> {
        let starts = [Start::Live, Start::Beginning, Start::Snapshot];
        let start =
            self.start.unwrap_or(pick(network, &starts[..2 + usize::from(self.has_recovery)]));
        let delivery =
            self.delivery.unwrap_or(pick(network, &[Delivery::InOrder, Delivery::NewestFirst]));
        let (millis, messages, bytes) = if self.is_lossless {
            (10_000, 4096, if self.may_filter { 1 << 20 } else { 16 << 20 })
        } else {
            (
                pick(network, &[0, 3, 50]),
                pick(network, &[3, 40, 1000]),
                pick(network, &[500, 50_000]),
            )
        };
        let host = network.host();
        let mut builder = Subscriber::builder().clock(network.clock()).latency(false);
        builder = builder.start(start).delivery(delivery);
        builder = builder.hold_time(Duration::from_millis(millis)).hold_size(messages, bytes);
        let keys: Option<BTreeSet<_>> = (self.may_filter && network.chance(0.25))
            .then(|| (0..KEYS).filter(|_| network.chance(0.3)).collect());
        if let Some(keys) = &keys {
            builder = builder.keys(keys.iter().copied());
        }
        if self.has_line_b {
            builder = builder.line_b_over(host.receiver(LINES[1]));
        }
        if self.has_recovery {
            builder = builder.recovery_over(host.dial(LINES[0])).recovery_over(host.dial(LINES[1]));
        }
        let subscriber = builder.over(host.receiver(LINES[0]))?;
        let (health, limit) = (subscriber.health(), pick(network, &[1, 3, 64]));
        let checker = Checker::new(delivery, keys);
        Ok(Listener { number, host, subscriber, health, start, limit, checker })
    }
}
