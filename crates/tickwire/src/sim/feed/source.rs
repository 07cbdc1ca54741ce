//! One run of a scenario's publisher, and the messages that it is given.

use std::collections::VecDeque;

use super::Payloads;
use super::cast::{INBOX_MAX_LEN, KEYS};
use super::truth::{Run, Sent};
use crate::SendError;
use crate::feed::{Publisher, Tag};
use crate::sim::{Host, Network, SimSender};

/// The longest payload that a scenario's buffers are sized for.
const MAX_LEN: usize = 4096;

#[derive(Debug)]
pub(super) struct Source {
    pub(super) id: u64,
    /// Which of the two recovery endpoints it serves.
    pub(super) endpoint: usize,
    pub(super) host: Host,
    pub(super) publisher: Publisher<SimSender>,
    /// Messages that the publisher has had no room for yet.
    pub(super) backlog: VecDeque<(Tag, Vec<u8>)>,
}

impl Source {
    /// Publishes `count` more messages as far as there is room, and polls.
    pub(super) fn step(
        &mut self,
        count: u64,
        run: &mut Run,
        network: &Network,
        payloads: &mut Option<Payloads<'_>>,
    ) -> Result<(), String> {
        for _ in 0..if run.has_ended { 0 } else { count } {
            let (sequence, mut payload) = (run.next() + self.backlog.len() as u64, Vec::new());
            let tag = match payloads {
                Some(write) => write(sequence, &mut payload),
                None => generate(network, sequence, &mut payload),
            };
            if payload.len() > MAX_LEN {
                return Err(format!("a payload has {} bytes: keep to {MAX_LEN}", payload.len()));
            }
            self.backlog.push_back((tag, payload));
        }
        let at = network.now();
        while let Some((tag, payload)) = self.backlog.front() {
            let taken = if network.chance(0.3) {
                self.publisher
                    .try_publish_batch(self.backlog.iter().map(|(tag, data)| (*tag, data)))
            } else {
                self.publisher.try_publish(*tag, payload).map(|_| 1)
            };
            let taken = match taken {
                Err(SendError::Full) => break,
                other => self.backlog.drain(..other.map_err(|error| error.to_string())?),
            };
            let sent =
                |(Tag { key, payload_type, .. }, payload)| Sent { key, payload_type, payload, at };
            run.messages.extend(taken.map(sent));
        }
        if !run.has_ended {
            run.alive_at = at;
        }
        self.publisher.poll(8, |_| {}).map(drop).map_err(|error| error.to_string())
    }

    /// Gives the inbox a message that it cannot take.
    pub(super) fn overflow(&mut self, run: &mut Run, network: &Network) {
        let outcome = self.publisher.inbox().try_publish(Tag::RAW, &[0; INBOX_MAX_LEN + 1]);
        if matches!(outcome, Err(SendError::TooLarge { .. })) {
            run.refusals.push(network.now());
        }
    }

    pub(super) fn end(&mut self, run: &mut Run) {
        self.backlog.clear();
        self.publisher.end();
        run.has_ended = true;
    }
}

/// Mostly short payloads, and a few that have to be split.
fn generate(network: &Network, sequence: u64, payload: &mut Vec<u8>) -> Tag {
    let len = network.random(if network.chance(0.04) { 900..=3500 } else { 0..=40 });
    payload.extend((0..len).map(|at| (sequence + at * at / 7) as u8));
    Tag::new(256, network.random(0..=KEYS - 1))
}
