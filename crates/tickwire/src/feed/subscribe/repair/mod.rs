//! The subscriber's side of recovery: it keeps a connection to each service, and uses the right one.

mod exchange;
mod link;

use std::time::Duration;

use exchange::Exchange;
pub(super) use exchange::{IDLE_READ, SILENCE_LIMIT};
pub(super) use link::{RecoveryLink, dial};
use zerocopy::little_endian::U64;

use super::SubscriberEvent;
use super::follower::Follower;
use super::report::Handler;
use super::runs::Phase;
use crate::Error;
use crate::clock::Time;
use crate::feed::FeedError;
use crate::feed::wire::{Packet, Refusal, VERSION};
use crate::memory::touched;

/// How long to leave an endpoint alone after it turned out to be the wrong one.
pub(super) const PAUSE: Duration = Duration::from_secs(1);
/// How long a service may be of another run than the live one, as it is around a restart.
const HANDOVER: Duration = Duration::from_secs(1);

#[derive(Debug)]
struct Service {
    name: String,
    link: Box<dyn RecoveryLink>,
    buffer: Box<[u8]>,
    exchange: Option<Exchange>,
    dial_at: Time,
}

#[derive(Debug)]
pub(super) struct Repair {
    services: Vec<Service>,
    /// The filter's keys, as they are sent.
    keys: Box<[U64]>,
    /// The time of the last tick.
    now: Time,
    /// What the caller was last told: `None` if nothing yet.
    is_up: Option<bool>,
    /// When a service of another run counts as the wrong one, or `NEVER` once that has been said.
    wrong_at: Time,
    pub(super) error: Option<Error>,
}

impl Repair {
    pub(super) fn new(links: Vec<(String, Box<dyn RecoveryLink>)>, mut keys: Vec<u64>) -> Self {
        let service = |(name, link): (String, Box<dyn RecoveryLink>)| Service {
            name,
            buffer: touched(link.max_len()),
            link,
            exchange: None,
            dial_at: Time::ZERO,
        };
        keys.sort_unstable();
        let (services, keys) = (links.into_iter().map(service), keys.into_iter().map(U64::new));
        Self {
            services: services.collect(),
            keys: keys.collect(),
            now: Time::ZERO,
            is_up: None,
            wrong_at: Time::NEVER,
            error: None,
        }
    }

    #[inline]
    pub(super) fn should_read(&self) -> bool {
        self.services
            .iter()
            .any(|service| service.exchange.as_ref().is_some_and(Exchange::should_read))
    }

    /// Takes in one packet, and returns whether there was one. The sequencer must be ready for it.
    #[inline]
    pub(super) fn read(&mut self, follower: &mut Follower, out: &mut Handler<'_>) -> bool {
        for service in &mut self.services {
            match service.read(follower, out, self.now) {
                Ok(false) => {}
                Ok(true) => return true,
                Err(error) => {
                    if !matches!(error, Error::Disconnected(_)) {
                        service.dial_at = self.now + PAUSE;
                    }
                    service.hang_up(follower);
                    self.error = Some(error);
                    return true;
                }
            }
        }
        false
    }

    #[inline]
    pub(super) fn ask(&mut self, follower: &mut Follower) {
        for Service { link, exchange, .. } in &mut self.services {
            if let Some(exchange) = exchange.as_mut().filter(|exchange| exchange.serves(follower)) {
                exchange.ask(&mut **link, follower, &self.keys, self.now);
                return self.tell(true, follower);
            }
        }
    }

    pub(super) fn tick(&mut self, follower: &mut Follower) {
        let now = follower.now;
        self.now = now;
        for service in &mut self.services {
            if let Err(error) = service.tick(follower, now) {
                self.error = Some(error);
            }
        }
        let exchanges = self.services.iter().filter_map(|service| service.exchange.as_ref());
        let is_up = { exchanges }.any(|exchange| exchange.serves(follower));
        self.look_for_stranger(!is_up && follower.runs.phase == Phase::Live);
        self.tell(is_up, follower);
    }

    /// Tells the caller when the followed run's service comes or goes.
    #[inline]
    fn tell(&mut self, is_up: bool, follower: &mut Follower) {
        follower.is_served = is_up;
        // A service that is not there yet is no news, and nor is one that left after its feed.
        let is_wrong =
            self.error.as_ref().is_some_and(|error| !matches!(error, Error::Unreachable { .. }));
        let is_news = is_up || self.is_up.is_some() || is_wrong;
        if is_news && self.is_up != Some(is_up) && follower.runs.phase != Phase::Ended {
            self.is_up = Some(is_up);
            follower.notify(if is_up {
                SubscriberEvent::RecoveryUp
            } else {
                SubscriberEvent::RecoveryDown
            });
        }
        if is_up {
            self.error = None;
        }
    }

    /// Names a service that stays with another run while the live one `is_unserved`. It is kept
    /// connected, since it may be a standby's.
    fn look_for_stranger(&mut self, is_unserved: bool) {
        let has_spoken =
            |service: &&Service| service.exchange.as_ref().is_some_and(Exchange::has_spoken);
        match self.services.iter().find(has_spoken).filter(|_| is_unserved) {
            None => self.wrong_at = self.now + HANDOVER,
            Some(Service { name, .. }) if self.now >= self.wrong_at => {
                self.error = Some(FeedError::OtherPublisher { endpoint: name.clone() }.into());
                self.wrong_at = Time::NEVER;
            }
            Some(_) => {}
        }
    }
}

impl Service {
    #[inline]
    fn read(
        &mut self,
        follower: &mut Follower,
        out: &mut Handler<'_>,
        now: Time,
    ) -> Result<bool, Error> {
        let Some(exchange) = self.exchange.as_mut().filter(|exchange| exchange.should_read())
        else {
            return Ok(false);
        };
        if exchange.is_obsolete(follower) {
            self.hang_up(follower);
            return Ok(false);
        }
        let Some(len) = self.link.recv(&mut self.buffer).map_err(Error::Disconnected)? else {
            return exchange.found_nothing(now).map(|()| false).map_err(Error::Disconnected);
        };
        let (bytes, stream) = (&self.buffer[..len], follower.stamp().stream);
        let packet = Packet::decode(bytes, stream)
            .map_err(|it| explain(it, &self.name, stream, "recovery service"))?;
        if let Some(via) = exchange.hear(&packet, follower).map_err(Error::Disconnected)? {
            follower.offer(bytes, via, None, out);
        }
        Ok(true)
    }

    fn tick(&mut self, follower: &mut Follower, now: Time) -> Result<(), Error> {
        if self.exchange.is_none()
            && now >= self.dial_at
            && self.link.connect().transpose()?.is_some()
        {
            self.exchange = Some(Exchange::new(now));
        }
        match &mut self.exchange {
            Some(exchange) if exchange.is_obsolete(follower) => self.hang_up(follower),
            Some(exchange) => exchange.tick(&mut *self.link, follower, now),
            None => {}
        }
        Ok(())
    }

    #[cold]
    fn hang_up(&mut self, follower: &mut Follower) {
        self.link.hang_up();
        if self.exchange.take().is_some_and(|exchange| exchange.has_snapshot(follower)) {
            follower.sequencer.fail_snapshot();
        }
    }
}

#[cold]
pub(super) fn explain(
    refusal: Refusal,
    endpoint: &str,
    stream: u16,
    expected: &'static str,
) -> Error {
    let peer = endpoint.to_owned();
    match refusal {
        Refusal::Version(theirs) => {
            Error::WireVersion { peer, ours: VERSION.into(), theirs: theirs.into() }
        }
        Refusal::OtherStream => FeedError::OtherStream { endpoint: peer, stream }.into(),
        Refusal::Foreign | Refusal::Malformed => Error::NotTickwire { peer, expected },
    }
}
