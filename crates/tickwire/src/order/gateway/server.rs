//! The gateway's public face and its loop.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use super::answers::Answers;
use super::delivery::Delivery;
use super::intake::Asked;
use super::ledger::Ledger;
use super::{GatewayBuilder, GatewayCounters, GatewayEvent, Recovery};
use crate::Error;
use crate::clock::Time;
use crate::link::{AnyConnector, Connection, Connector, Disconnect};
use crate::market::TradingDay;
use crate::order::drop_copy::Running;
use crate::order::protocol::Authenticator;
use crate::order::protocol::{EXPIRY_LEN, MAX_REQUEST_LEN};
use crate::order::risk::Gate;
use crate::order::transport::{Header, kind};
use crate::order::{ClientId, Limits, OpenOrder, OrderError, Position, RiskControl, Venue};
use crate::stats::{Board, Monitor};

/// Serves [`Session`](crate::order::Session)s from one thread, and hands each of their requests
/// to a [`Venue`] at most once, after the risk gate and the journal.
///
/// ```no_run
/// use tickwire::order::{Bounds, Gateway, Limits, PaperVenue};
///
/// let limits = Limits::new().account("8001".parse()?, Bounds::new().max_order_size(10));
/// let mut gateway = Gateway::open("shm://gateway", "journal", limits, PaperVenue::default())?;
/// loop {
///     gateway.poll(64, |_| {})?;
/// }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Gateway<V: Venue, L: Connector = AnyConnector> {
    pub(super) desk: Desk<V, L>,
    pub(super) buffer: Box<[u8]>,
    /// Whether the caller was last told that the venue is ready, and that the journal is full.
    pub(super) told: (bool, bool),
    pub(super) recovery: Recovery,
    pub(super) board: Board<GatewayCounters>,
    pub(super) _drop_copy: Option<Running>,
}

/// All of a gateway but its receive buffer.
pub(super) struct Desk<V, L: Connector> {
    pub(super) ledger: Ledger,
    pub(super) delivery: Delivery<L>,
    pub(super) gate: Gate,
    pub(super) venue: V,
    pub(super) authenticator: Authenticator,
    /// Sessions' names, apart from the ledger, so that a venue can have both at once.
    pub(super) names: Vec<Box<str>>,
    pub(super) venue_window: usize,
    pub(super) max_hold: Duration,
    pub(super) answer_timeout: Duration,
    pub(super) cancel_on_disconnect: bool,
    pub(super) tell_time_at: Time,
    /// The slot of the order that was last looked after.
    pub(super) swept: u32,
}

impl<V: Venue> Gateway<V> {
    /// Recovers the journal in the folder `journal`, or starts one, and listens at `url`.
    ///
    /// # Errors
    /// As [`GatewayBuilder::open`].
    pub fn open(
        url: &str,
        journal: impl Into<PathBuf>,
        limits: Limits,
        venue: V,
    ) -> Result<Self, Error> {
        Self::builder(journal, limits, venue).open(url)
    }

    /// The default options, to change.
    pub fn builder(journal: impl Into<PathBuf>, limits: Limits, venue: V) -> GatewayBuilder<V> {
        GatewayBuilder::new(journal.into(), limits, venue)
    }
}

impl<V: Venue, L: Connector> Gateway<V, L> {
    /// Takes up to `limit` frames from the sessions and polls the venue. Returns how many events
    /// it delivered, which is at most `limit`. Call it all the time, also when nothing is expected.
    ///
    /// # Errors
    /// [`OrderError::JournalFailed`], after which the gateway does nothing more, or a fault of the
    /// listener, after which it still serves the sessions that it has.
    #[inline]
    pub fn poll(
        &mut self,
        limit: usize,
        mut handler: impl FnMut(GatewayEvent<'_>),
    ) -> Result<usize, Error> {
        let desk = &mut self.desk;
        desk.ledger.journal.check()?;
        desk.gate.take_updates();
        let mut delivered =
            if desk.delivery.listen.has_gone() { desk.see_off(limit, &mut handler) } else { 0 };
        let has_room = desk.ledger.journal.room() != crate::order::journal::Room::Exhausted;
        let turns = delivered..if has_room { limit } else { 0 };
        for _ in turns {
            let Some((slot, client, len)) = desk.delivery.listen.receive(&mut self.buffer) else {
                break;
            };
            let frame = &self.buffer[..len];
            desk.ledger.journal.check()?;
            desk.ledger.read_clock();
            if let Some(asked) = client.and_then(|client| desk.order_in(client, frame)) {
                desk.take(asked);
                desk.ledger.journal.prefetch();
                desk.ledger.counters.requests.add(1);
                handler(GatewayEvent::Request {
                    session: &desk.names[usize::from(asked.session)],
                    id: asked.id,
                });
                delivered += 1;
            } else if let Some(event) = desk.other_frame(slot, client, frame) {
                handler(event);
                delivered += 1;
            }
        }
        if has_room {
            desk.venue.poll(&mut Answers {
                ledger: &mut desk.ledger,
                outlet: &mut desk.delivery,
                has_time: false,
            });
        }
        if has_room && !desk.ledger.book.kept.is_empty() {
            desk.release();
        }
        if desk.delivery.is_behind() && desk.ledger.journal.check().is_ok() {
            desk.delivery.catch_up(&mut desk.ledger.journal);
        }
        let now = desk.ledger.clock.now();
        if desk.delivery.listen.is_due(now) {
            desk.tick();
            desk.delivery.listen.tick(now)?;
            if let Some(change) = (delivered < limit).then(|| self.change()).flatten() {
                handler(change);
                delivered += 1;
            }
        }
        Ok(delivered)
    }

    /// A change of state that the caller has not been told of.
    fn change(&mut self) -> Option<GatewayEvent<'static>> {
        let (ready, full) =
            (self.desk.ledger.venue_ready, self.desk.ledger.counters.journal_full.get() != 0);
        if std::mem::replace(&mut self.told.0, ready) != ready {
            return Some(if ready { GatewayEvent::VenueReady } else { GatewayEvent::VenueDown });
        }
        let changed = std::mem::replace(&mut self.told.1, full) != full;
        changed.then_some(if full { GatewayEvent::JournalFull } else { GatewayEvent::JournalFreed })
    }

    /// Starts a trading day: working day orders expire, counts of cancels start again, and today's
    /// positions become yesterday's. Unread reports and orders in doubt are kept.
    ///
    /// Nothing but this, or the venue's [`Answer::trading_day`](crate::order::Answer::trading_day),
    /// rolls the day. Giving the present day again does nothing, so it is safe after a crash.
    ///
    /// # Errors
    /// `day` is before the present one, or the journal has failed.
    pub fn roll_day(&mut self, day: TradingDay) -> Result<(), Error> {
        let Desk { ledger, delivery, .. } = &mut self.desk;
        if day < ledger.book.day || TradingDay::from_yyyymmdd(day.yyyymmdd()).is_none() {
            return Err(OrderError::EarlierDay { day, present: ledger.book.day }.into());
        }
        if day > ledger.book.day {
            ledger.read_clock();
            ledger.roll(delivery, day);
        }
        ledger.journal.check()
    }

    /// Cancels every session's open orders over the next polls, and drops those that are held.
    /// Trip the kill switch first, or new ones may follow.
    pub fn cancel_all(&mut self) {
        let Desk { ledger, delivery, .. } = &mut self.desk;
        ledger.read_clock();
        ledger.book.doom(|_, _| true);
        ledger.drop_kept(delivery, |_| true, "the gateway cancelled all orders");
    }

    /// The trading day, which is unknown until the first roll.
    pub fn trading_day(&self) -> TradingDay {
        self.desk.ledger.book.day
    }

    /// The positions that are not flat.
    pub fn positions(&self) -> impl Iterator<Item = Position> {
        self.desk.ledger.book.positions()
    }

    /// The open orders, with those in doubt.
    pub fn open_orders(&self) -> impl Iterator<Item = OpenOrder<'_>> {
        self.desk.ledger.book.open_orders()
    }

    /// The kill switch, and live changes to prices and limits, for any thread.
    pub fn control(&self) -> RiskControl {
        self.desk.gate.control.clone()
    }

    /// What the journal held when the gateway started.
    pub fn recovery(&self) -> &Recovery {
        &self.recovery
    }

    /// The venue.
    pub fn venue(&self) -> &V {
        &self.desk.venue
    }

    /// The venue, to change.
    pub fn venue_mut(&mut self) -> &mut V {
        &mut self.desk.venue
    }

    /// A handle to the counters, for any thread.
    pub fn monitor(&self) -> Monitor<GatewayCounters> {
        self.board.monitor()
    }

    /// Stops, as dropping does, and says whether the journal reached the disk. Requests that await
    /// the venue are in doubt, and those that are held are not applied.
    ///
    /// # Errors
    /// The journal has failed.
    pub fn close(mut self) -> Result<(), Error> {
        self.stop()
    }

    fn stop(&mut self) -> Result<(), Error> {
        let desk = &mut self.desk;
        desk.ledger.read_clock();
        // After a panic the book may be half changed. The next start rebuilds it from the records.
        if !std::thread::panicking() {
            desk.record_kill_switch();
            desk.ledger.give_up(&mut desk.delivery, "the gateway stopped");
        }
        desk.ledger.journal.stop(desk.ledger.time_ns)
    }

    /// The journal, for a simulation to break.
    #[cfg(test)]
    pub(crate) fn journal(&mut self) -> &mut crate::order::journal::Journal {
        &mut self.desk.ledger.journal
    }
}

impl<V: Venue, L: Connector> Desk<V, L> {
    /// The request in a frame, if it is the next one of a session that is logged in.
    #[inline(always)]
    fn order_in<'a>(&mut self, client: ClientId, frame: &'a [u8]) -> Option<Asked<'a>> {
        let (header, payload) = Header::split(frame)?;
        let seat = self.delivery.seats[client.index()].as_mut()?;
        let (expiry, bytes) = payload.split_first_chunk::<EXPIRY_LEN>()?;
        if header != Header::new(kind::ORDER, seat.next_id) || bytes.len() > MAX_REQUEST_LEN {
            return None;
        }
        seat.next_id += 1;
        let expiry = Time::from_nanos(u64::from_le_bytes(*expiry));
        Some(Asked { session: seat.session, id: header.number(), expiry, bytes, is_kept: false })
    }

    #[cold]
    fn other_frame(
        &mut self,
        slot: usize,
        client: Option<ClientId>,
        frame: &[u8],
    ) -> Option<GatewayEvent<'_>> {
        let listen = &mut self.delivery.listen;
        let Some(client) = client else {
            let (client, _) = listen.greet(slot, frame)?;
            self.delivery.seats[slot] = None;
            self.authenticator.challenge(listen, client);
            return None;
        };
        let kind =
            Header::split(frame).map(|(header, payload)| (header.kind(), header.number(), payload));
        match (self.delivery.seats[slot], kind) {
            (None, Some((kind::CLAIM, _, payload))) => {
                let peer = listen.channel(client).ok()?.connection.peer();
                let session = self.log_in(client, payload).map(|at| &*self.names[usize::from(at)]);
                let refused = GatewayEvent::LoginRefused { peer };
                return Some(
                    session.map_or(refused, |session| GatewayEvent::LoggedIn { session, peer }),
                );
            }
            (Some(seat), Some((kind::ACKNOWLEDGE, sequence, _))) => {
                self.acknowledge(seat.session, sequence)
            }
            (Some(_), Some((kind::ORDER, ..))) => {
                listen.close(client, Disconnect::Protocol("an order has a wrong size or id"));
            }
            (Some(_), _) | (None, Some((kind::KEEPALIVE, ..))) => {
                _ = listen.pass_over(client, frame)
            }
            (None, _) => listen.close(client, Disconnect::Protocol("it did not log in")),
        }
        None
    }

    /// Logs out the sessions whose connections have ended.
    #[cold]
    fn see_off(&mut self, limit: usize, handler: &mut impl FnMut(GatewayEvent<'_>)) -> usize {
        let mut told = 0;
        self.ledger.read_clock();
        while told < limit
            && let Some((client, cause)) = self.delivery.listen.take_gone()
        {
            let Some(seat) = self.delivery.seats[client.index()].take() else { continue };
            if self.delivery.lines[usize::from(seat.session)].client == Some(client) {
                self.log_out(seat.session);
            }
            handler(GatewayEvent::LoggedOut {
                session: &self.names[usize::from(seat.session)],
                cause,
            });
            told += 1;
        }
        told
    }
}

impl<V: Venue, L: Connector> Drop for Gateway<V, L> {
    fn drop(&mut self) {
        if self.desk.ledger.journal.check().is_ok()
            && let Err(error) = self.stop()
        {
            tracing::error!("the gateway did not stop cleanly: {error}");
        }
    }
}

impl<V: Venue, L: Connector> fmt::Debug for Gateway<V, L> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Gateway").field(&self.monitor().counters()).finish()
    }
}
