//! The recovery service: it takes subscribers' connections, and gives each its turn.

use std::collections::VecDeque;
use std::sync::Arc;

use super::history::History;
use super::rate::Cap;
use super::session::Session;
use super::shelf::Shelf;
use crate::clock::Time;
use crate::feed::wire::Stamp;
use crate::feed::{MAX_MESSAGE_LEN, opaque_debug};
use crate::link::{Connector, Disconnect};
use crate::stats::Counter;

/// The most subscribers that are connected at once.
const MAX_SESSIONS: usize = 1024;
/// The most turns that each subscriber has in one poll.
const ROUNDS: usize = 8;

/// The publisher's counters that the service writes.
#[derive(Debug)]
pub(in crate::feed) struct ServiceCounters {
    pub(in crate::feed) subscribers: Counter,
    pub(in crate::feed) refused: Counter,
    pub(in crate::feed) repaired: Counter,
    pub(in crate::feed) gone: Counter,
    pub(in crate::feed) snapshots: Counter,
    pub(in crate::feed) bytes: Counter,
}

/// What all sessions share.
#[derive(Debug)]
pub(in crate::feed) struct Desk {
    pub(super) stamp: Stamp,
    pub(super) history: Arc<History>,
    pub(super) shelf: Shelf,
    pub(super) rate_each: u64,
    pub(super) cap: Cap,
    /// Holds a request, or a message from the history.
    pub(super) buffer: Vec<u8>,
    pub(super) counters: ServiceCounters,
}

/// A service on any kind of link.
pub(in crate::feed) trait Serve: Send {
    /// Does a bounded amount of work, and returns how many packets it sent.
    fn poll(&mut self, desk: &mut Desk, now: Time) -> usize;
}

opaque_debug!(dyn Serve);

struct Service<C: Connector> {
    /// The front one is the next to be served.
    sessions: VecDeque<Session<C::Connection>>,
    connector: C,
}

pub(in crate::feed) fn serve<C>(connector: C) -> Box<dyn Serve>
where
    C: Connector<Connection: Send> + Send + 'static,
{
    Box::new(Service { sessions: VecDeque::new(), connector })
}

impl<C: Connector<Connection: Send> + Send> Serve for Service<C> {
    fn poll(&mut self, desk: &mut Desk, now: Time) -> usize {
        desk.buffer.resize(self.connector.max_len().max(MAX_MESSAGE_LEN), 0);
        desk.shelf.poll(now);
        self.accept(desk, now);
        self.listen(desk, now);
        desk.counters.subscribers.set(self.sessions.len() as u64);
        let rounds = std::iter::repeat_with(|| self.round(desk, now)).take(ROUNDS);
        rounds.take_while(|&sent| sent > 0).sum()
    }
}

impl<C: Connector> Service<C> {
    fn accept(&mut self, desk: &mut Desk, now: Time) {
        for _ in 0..ROUNDS {
            let Some(Ok(connection)) = self.connector.poll() else { return };
            if self.sessions.len() < MAX_SESSIONS {
                self.sessions.push_back(Session::new(connection, desk, now));
            } else {
                desk.counters.refused.add(1);
                self.connector.retire(connection);
            }
        }
    }

    fn listen(&mut self, desk: &mut Desk, now: Time) {
        for at in (0..self.sessions.len()).rev() {
            if let Err(cause) = self.sessions[at].listen(desk, now)
                && let Some(session) = self.sessions.remove(at)
            {
                tracing::debug!("a subscriber left the recovery service: {cause}");
                desk.counters.refused.add(matches!(cause, Disconnect::Protocol(_)).into());
                self.connector.retire(session.connection);
            }
        }
    }

    /// Stops where the shared cap runs out, so that the next round begins with whoever went short.
    fn round(&mut self, desk: &mut Desk, now: Time) -> usize {
        let mut sent = 0;
        for _ in 0..self.sessions.len() {
            if !desk.cap.allows(now) {
                break;
            }
            sent += self.sessions[0].serve(desk, now);
            self.sessions.rotate_left(1);
        }
        sent
    }
}
