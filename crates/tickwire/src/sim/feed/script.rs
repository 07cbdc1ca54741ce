//! The course of a scenario: a storm of faults, catching up, a calm spell and the end.

use std::collections::VecDeque;
use std::time::Duration;

use super::cast::{KEYS, LINES, Listener, Plan};
use super::checker::{Run, Truth};
use super::{FeedScenario, Payloads};
use crate::SendError;
use crate::clock::Time;
use crate::feed::{Fault, Publisher, Start, SubscriberEvent, Tag};
use crate::sim::{Faults, Host, Network, SimSender};

const STEP: Duration = Duration::from_millis(1);
const STORM_STEPS: usize = 400;
const CALM_STEPS: usize = 20;
/// Long enough for any hold time in a scenario that may lose messages to run out.
const REST_STEPS: usize = 60;
/// How long subscribers have to catch up, and later to end.
const PATIENCE_STEPS: usize = 30_000;
const SUBSCRIBERS: usize = 3;
/// The longest payload that a scenario's buffers are sized for.
const MAX_LEN: usize = 4096;
const MAX_JITTER: u64 = 4;

type Outcome = Result<(), String>;

struct Script<'a, 'h> {
    network: Network,
    began: Time,
    plan: Plan,
    payloads: Option<Payloads<'a>>,
    handler: &'h mut dyn FnMut(usize, SubscriberEvent<'_>),
    truth: Truth,
    host: Host,
    /// `None` from a crash until `restart_at`.
    publisher: Option<Publisher<SimSender>>,
    restart_at: Time,
    epoch: u64,
    /// Messages that the publisher has had no room for yet.
    backlog: VecDeque<(Tag, Vec<u8>)>,
    listeners: Vec<Listener>,
    listeners_made: usize,
}

pub(super) fn run(
    scenario: FeedScenario<'_>,
    handler: &mut dyn FnMut(usize, SubscriberEvent<'_>),
) -> Outcome {
    let network = Network::new(scenario.seed);
    let mut script = Script {
        began: network.now(),
        plan: Plan::draw(&network, &scenario),
        payloads: scenario.payloads,
        handler,
        truth: Truth::new(),
        host: network.host(),
        publisher: None,
        restart_at: network.now() + Duration::from_millis(network.random(0..=5)),
        epoch: 1000,
        backlog: VecDeque::new(),
        listeners: Vec::new(),
        listeners_made: 0,
        network,
    };
    let outcome = script.storm().and_then(|()| script.calm());
    outcome.map_err(|problem| {
        format!("after {:?}, {problem}", script.network.now().since(script.began))
    })
}

impl Script<'_, '_> {
    fn millis(&self, most: u64) -> Duration {
        Duration::from_millis(self.network.random(0..=most))
    }

    fn storm(&mut self) -> Outcome {
        for step in 0..STORM_STEPS {
            if step % 80 == 0 {
                self.change_weather();
            }
            if self.listeners.len() < SUBSCRIBERS && (step == 0 || self.network.chance(0.02)) {
                self.add_listener()?;
            }
            if self.network.chance(0.02) {
                self.strike();
            }
            let is_quiet_spell = step % 100 > 75;
            self.step(if is_quiet_spell { 0 } else { self.network.random(0..=4) })?;
        }
        Ok(())
    }

    fn change_weather(&self) {
        let network = &self.network;
        let some =
            |most: u64| network.random(0..=1) as f64 * network.random(0..=most) as f64 / 100.0;
        let draw = || {
            let faults = Faults::NONE.loss(some(30)).duplication(some(20)).back_pressure(some(20));
            let faults = faults.bursts(some(3), network.random(2..=40) as u32);
            faults.delay(self.millis(2)).jitter(self.millis(MAX_JITTER))
        };
        network.set_faults(draw());
        let line = LINES[network.random(0..=1) as usize];
        match network.random(0..=9) {
            0 => network.set_group_faults(line, Faults::NONE.loss(1.0)),
            1 => network.set_group_faults(line, Faults::NONE.back_pressure(1.0)),
            2..=5 => network.set_group_faults(line, draw()),
            _ => {}
        }
    }

    /// Does one thing to one host.
    fn strike(&mut self) {
        let victim = self.network.random(0..=self.listeners.len() as u64) as usize;
        let host = self.listeners.get(victim).map_or(&self.host, |listener| &listener.host);
        match self.network.random(0..=6) {
            0 | 1 => host.cut(self.millis(100)),
            2 => host.cut(self.millis(700)),
            3 | 4 => host.stall(self.millis(150)),
            5 => host.break_connections(),
            _ if victim < self.listeners.len() => self.listeners.remove(victim).host.kill(),
            _ => {}
        }
        if !self.plan.is_lossless && self.publisher.is_some() && self.network.chance(0.12) {
            self.crash();
        }
    }

    fn crash(&mut self) {
        self.host.kill();
        self.publisher = None;
        self.backlog.clear();
        self.restart_at = self.network.now() + self.millis(3) * self.network.random(1..=20) as u32;
        let (lowest, highest) = (self.truth.keys().next(), self.truth.keys().next_back());
        // Whoever hears a higher epoch after a lower one leaves the lower for good, by design. So a
        // lower one takes over only where no old packet can come after its first.
        if !self.plan.has_line_b && self.network.chance(0.3) {
            self.restart_at += Duration::from_millis(2 * MAX_JITTER);
            self.epoch = lowest.map_or(self.epoch, |epoch| epoch - 1);
        } else {
            self.epoch = highest.map_or(self.epoch, |epoch| epoch + 1);
        }
    }

    fn add_listener(&mut self) -> Outcome {
        let listener = self.plan.listener(&self.network, self.listeners_made);
        let mut listener = listener.map_err(|error| error.to_string())?;
        listener.checker.safe_from = self.plan.is_lossless.then_some((self.epoch, 1));
        self.listeners.push(listener);
        self.listeners_made += 1;
        Ok(())
    }

    fn calm(&mut self) -> Outcome {
        self.network.set_faults(Faults::NONE);
        for host in self.listeners.iter().map(|listener| &listener.host).chain([&self.host]) {
            host.cut(Duration::ZERO);
            host.stall(Duration::ZERO);
        }
        (0..REST_STEPS).try_for_each(|_| self.step(0))?;
        self.await_all("caught up", |listener, epoch, run| {
            let is_healed = listener.start != Start::Snapshot || listener.health.fault().is_none();
            is_healed && listener.checker.has_caught_up(epoch, run)
        })?;
        let safe_from = self.truth.get(&self.epoch).map(|run| (self.epoch, run.next()));
        for listener in &mut self.listeners {
            listener.checker.safe_from = listener.checker.safe_from.or(safe_from);
        }
        (0..CALM_STEPS).try_for_each(|_| self.step(2))?;
        self.publisher.iter_mut().for_each(Publisher::end);
        self.truth.entry(self.epoch).and_modify(|run| run.has_ended = true);
        self.await_all("seen the end", |listener, _, _| listener.checker.has_ended)
    }

    fn await_all(&mut self, what: &str, is_done: fn(&Listener, u64, &Run) -> bool) -> Outcome {
        let mut laggard = 0;
        for _ in 0..PATIENCE_STEPS {
            self.step(0)?;
            let run = self.truth.get(&self.epoch).filter(|_| self.backlog.is_empty());
            let Some(run) = run else { continue };
            match self.listeners.iter().find(|listener| !is_done(listener, self.epoch, run)) {
                Some(listener) => laggard = listener.number,
                None => return Ok(()),
            }
        }
        Err(format!("subscriber {laggard} has not {what}, long after the last fault"))
    }

    /// Lets one step of time pass, in which `messages` more are published.
    fn step(&mut self, messages: u64) -> Outcome {
        self.network.advance(STEP);
        if self.publisher.is_none() && self.network.now() >= self.restart_at {
            let is_high = !self.plan.is_lossless && self.network.chance(0.2);
            let first = if is_high { (1 << 32) - self.network.random(1..=300) } else { 1 };
            let run = (self.truth.len(), self.epoch, first);
            let publisher = self.plan.publisher(&self.network, &self.host, run);
            self.publisher = Some(publisher.map_err(|error| error.to_string())?);
            self.truth.insert(self.epoch, Run { first, messages: Vec::new(), has_ended: false });
        }
        if !self.host.is_stalled() {
            self.publish(messages)?;
        }
        let Self { listeners, truth, handler, .. } = self;
        let mut awake = listeners.iter_mut().filter(|listener| !listener.host.is_stalled());
        awake.try_for_each(|listener| poll(listener, truth, handler))
    }

    fn publish(&mut self, count: u64) -> Outcome {
        let (Some(publisher), Some(run)) = (&mut self.publisher, self.truth.get_mut(&self.epoch))
        else {
            return Ok(());
        };
        for _ in 0..count {
            let (sequence, mut payload) = (run.next() + self.backlog.len() as u64, Vec::new());
            let tag = match &mut self.payloads {
                Some(write) => write(sequence, &mut payload),
                None => generate(&self.network, sequence, &mut payload),
            };
            if payload.len() > MAX_LEN {
                return Err(format!("a payload has {} bytes: keep to {MAX_LEN}", payload.len()));
            }
            self.backlog.push_back((tag, payload));
        }
        while let Some((tag, payload)) = self.backlog.front() {
            let taken = if self.network.chance(0.3) {
                publisher.try_publish_batch(self.backlog.iter().map(|(tag, data)| (*tag, data)))
            } else {
                publisher.try_publish(*tag, payload).map(|_| 1)
            };
            let taken = match taken {
                Err(SendError::Full) => break,
                other => self.backlog.drain(..other.map_err(|error| error.to_string())?),
            };
            run.messages.extend(taken.map(|(tag, data)| (tag.key, tag.payload_type, data)));
        }
        publisher.poll(8, |_| {}).map(drop).map_err(|error| error.to_string())
    }
}

/// Mostly short payloads, and a few that have to be split.
fn generate(network: &Network, sequence: u64, payload: &mut Vec<u8>) -> Tag {
    let len = network.random(if network.chance(0.04) { 900..=3500 } else { 0..=40 });
    payload.extend((0..len).map(|at| (sequence + at * at / 7) as u8));
    Tag::new(256, network.random(0..=KEYS - 1))
}

/// Polls a few times, so that a subscriber with a small limit sometimes falls behind.
fn poll(
    listener: &mut Listener,
    truth: &Truth,
    handler: &mut dyn FnMut(usize, SubscriberEvent<'_>),
) -> Outcome {
    let Listener { number, subscriber, checker, health, limit, .. } = listener;
    for _ in 0..6 {
        let (mut outcome, mut seen) = (Ok(()), 0);
        let count = subscriber.poll(*limit, |event| {
            seen += 1;
            let is_sound = checker.observe(&event, truth).and_then(|()| {
                let is_hidden = checker.has_lost && health.fault() != Some(Fault::Gap);
                if is_hidden { Err("its health hides a gap".to_owned()) } else { Ok(()) }
            });
            match (is_sound, &outcome) {
                (Err(problem), Ok(())) => {
                    outcome = Err(format!("got {}, but {problem}", brief(event)))
                }
                _ => handler(*number, event),
            }
        });
        let count = outcome.and(count.map_err(|error| format!("failed: {error}")));
        match count.map_err(|problem| format!("subscriber {number} {problem}"))? {
            count if count != seen || count > *limit => {
                return Err(format!(
                    "subscriber {number} got {seen} events from a poll for {limit}"
                ));
            }
            count if count < *limit => break,
            _ => {}
        }
    }
    Ok(())
}

fn brief(event: SubscriberEvent<'_>) -> String {
    match event {
        SubscriberEvent::Message(message) => {
            format!("message {} ({:?})", message.sequence, message.origin)
        }
        other => format!("{other:?}"),
    }
}
