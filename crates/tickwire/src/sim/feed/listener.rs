//! One subscriber of a scenario, with the checker that watches it.

use super::checker::Checker;
use super::truth::Truth;
use crate::feed::{Health, Start, Subscriber, SubscriberEvent};
use crate::sim::{Host, Network, SimReceiver};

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

impl Listener {
    /// Polls a few times unless it is stalled, so that a subscriber with a small limit sometimes
    /// falls behind. Its health is checked either way.
    pub(super) fn step(
        &mut self,
        network: &Network,
        truth: &Truth,
        handler: &mut dyn FnMut(usize, SubscriberEvent<'_>),
    ) -> Result<(), String> {
        for _ in 0..if self.host.is_stalled() { 0 } else { 6 } {
            if self.poll(truth, handler)? < self.limit {
                break;
            }
        }
        match self.health.fault() {
            Some(_) => Ok(()),
            None => {
                let verdict = self.checker.may_be_green(truth, network.now());
                verdict.map_err(|problem| format!("shows no fault, but {problem}"))
            }
        }
    }

    pub(super) fn clear_gaps(&mut self, network: &Network) {
        self.subscriber.clear_gaps();
        self.checker.clear_gaps(network.now());
    }

    fn poll(
        &mut self,
        truth: &Truth,
        handler: &mut dyn FnMut(usize, SubscriberEvent<'_>),
    ) -> Result<usize, String> {
        let Self { number, subscriber, checker, health, limit, .. } = self;
        let (mut outcome, mut seen) = (Ok(()), 0);
        let count = subscriber.poll(*limit, |event| {
            seen += 1;
            let is_sound = checker.observe(&event, truth).and_then(|()| {
                let is_hidden = checker.has_lost && health.fault().is_none();
                if is_hidden { Err("its health hides a gap".to_owned()) } else { Ok(()) }
            });
            match (is_sound, &outcome) {
                (Err(problem), Ok(())) => {
                    outcome = Err(format!("got {}, but {problem}", brief(event)))
                }
                _ => handler(*number, event),
            }
        });
        let count = outcome.and(count.map_err(|error| format!("failed: {error}")))?;
        if count != seen || count > *limit {
            return Err(format!("got {seen} events from a poll for {limit}"));
        }
        Ok(count)
    }
}

fn brief(event: SubscriberEvent<'_>) -> String {
    match event {
        SubscriberEvent::Message(message) => {
            format!("message {} ({:?})", message.sequence, message.origin)
        }
        other => format!("{other:?}"),
    }
}
