//! The way of a request: through the risk gate and the journal to the venue, or to its refusal.

use super::answers::Answers;
use super::server::Desk;
use crate::clock::Time;
use crate::link::Connector;
use crate::market::{
    CancelOrder, ExchangeOrderId, Instruction, Instrument, NewOrder, OrderType, ReplaceOrder,
    Request, Rule,
};
use crate::order::book::{Book, Holding, Kept, Status};
use crate::order::journal::{Head, Room, flag, kind};
use crate::order::risk::Rejection;
use crate::order::{Submission, Venue};

pub(super) const UNKNOWN_ORDER: Rejection =
    (Rule::UNKNOWN_ORDER, "the session has no open order with that id");
const MALFORMED: Rejection =
    (Rule::MALFORMED, "a field is missing, out of range or of an unknown kind");
pub(super) const STALE: Rejection = (Rule::STALE, "its time to live ran out");

/// A request in hand.
#[derive(Clone, Copy)]
pub(super) struct Asked<'a> {
    pub(super) session: u16,
    pub(super) id: u64,
    pub(super) expiry: Time,
    pub(super) bytes: &'a [u8],
    /// Whether it is in the journal already, having been held.
    pub(super) is_kept: bool,
}

impl<'a> Asked<'a> {
    pub(super) fn held(kept: &'a Kept) -> Self {
        let Kept { session, id, expiry, .. } = *kept;
        Self { session, id, expiry, bytes: kept.bytes(), is_kept: true }
    }
}

#[inline(always)]
fn is_well_formed(order: &NewOrder) -> bool {
    let priced = matches!(order.order_type, OrderType::LIMIT | OrderType::STOP_LIMIT);
    let stops = matches!(order.order_type, OrderType::STOP | OrderType::STOP_LIMIT);
    let names = [order.side.name(), order.order_type.name(), order.time_in_force.name()];
    names.iter().chain(&[order.offset.name(), order.hedge.name()]).all(Option::is_some)
        && order.quantity > 0
        && order.price.is_absent() != priced
        && order.stop_price.is_absent() != stops
}

impl<V: Venue, L: Connector> Desk<V, L> {
    /// Deals with a request that has just arrived, or whose turn has come.
    #[inline(always)]
    pub(super) fn take(&mut self, asked: Asked<'_>) -> Option<()> {
        let Ok(Some(request)) = Request::decode(asked.bytes) else {
            return self.refuse(asked, MALFORMED);
        };
        let must_wait =
            !asked.is_kept && (!self.ledger.book.kept.is_empty() || !self.venue_has_room());
        let sent = match &request.instruction {
            Instruction::Cancel(cancel) => self.cancel(asked, &request, cancel)?,
            _ if self.ledger.now > asked.expiry => Err(STALE),
            _ if self.ledger.journal.is_low() => {
                Err((Rule::JOURNAL_FULL, "the journal's disk is full"))
            }
            _ if must_wait => self.hold(asked)?,
            Instruction::New(order) => self.place(asked, &request, order)?,
            Instruction::Replace(replace) => self.replace(asked, &request, replace)?,
        };
        sent.map_or_else(|rejection| self.refuse(asked, rejection), Some)
    }

    #[inline(always)]
    pub(super) fn venue_has_room(&mut self) -> bool {
        self.ledger.venue_ready
            && self.ledger.book.at_venue < self.venue_window
            && self.ledger.journal.room() != Room::Awaited
    }

    #[inline(always)]
    fn place(
        &mut self,
        asked: Asked<'_>,
        request: &Request<'_>,
        order: &NewOrder,
    ) -> Option<Result<(), Rejection>> {
        let holding = match self.vet(asked.session, order) {
            Ok(holding) => holding,
            Err(rejection) => return Some(Err(rejection)),
        };
        let reference = self.venue.reference(self.ledger.journal.sequence() + 1);
        if self.ledger.book.orders.by_reference(reference).is_some() {
            return Some(Err((Rule::VENUE, "the adapter gave it the reference of an open order")));
        }
        let sequence = self.journal(asked, flag::SENT, reference)?;
        let slot = self.ledger.book.open(asked.session, asked.id, reference, order, holding);
        self.ledger.book.orders[slot].asked_at = self.ledger.now;
        self.submit(asked, request, sequence, (reference, order, ExchangeOrderId::default()));
        Some(Ok(()))
    }

    /// Checks a new order, and returns its holding.
    #[inline(always)]
    fn vet(&mut self, session: u16, order: &NewOrder) -> Result<u32, Rejection> {
        let Book { sessions, orders, holdings, fills, capacity, .. } = &mut self.ledger.book;
        if !is_well_formed(order) {
            return Err(MALFORMED);
        }
        if orders.len() >= capacity.orders || fills.len() >= capacity.fills {
            let full = orders.len() >= capacity.orders;
            return Err((Rule::CAPACITY, if full { "max_open_orders" } else { "max_fills" }));
        }
        let proposal = (&*sessions[usize::from(session)].label, order, None);
        if let Some(at) = holdings.find(&order.account, &order.instrument) {
            return self
                .gate
                .check(proposal, &mut holdings[at], orders, self.ledger.now)
                .map(|()| at);
        }
        // Two spellings of one name would each have limits of their own.
        if Instrument::new(order.instrument.as_str()).ok() != Some(order.instrument) {
            return Err(MALFORMED);
        }
        if holdings.len() >= capacity.holdings {
            return Err((Rule::CAPACITY, "the table of accounts' instruments"));
        }
        let mut empty = Holding::new(order.account, order.instrument);
        self.gate.check(proposal, &mut empty, orders, self.ledger.now)?;
        Ok(holdings.find_or_add(&order.account, &order.instrument))
    }

    fn replace(
        &mut self,
        asked: Asked<'_>,
        request: &Request<'_>,
        replace: &ReplaceOrder,
    ) -> Option<Result<(), Rejection>> {
        let slot = match self.vet_replace(asked.session, replace) {
            Ok(slot) => slot,
            Err(rejection) => return Some(Err(rejection)),
        };
        let sequence = self.journal(asked, flag::SENT, self.ledger.book.orders[slot].reference)?;
        self.ledger.book.ask_replace(slot, asked.id, replace);
        self.submit_about(slot, asked, request, sequence);
        Some(Ok(()))
    }

    fn vet_replace(&mut self, session: u16, replace: &ReplaceOrder) -> Result<u32, Rejection> {
        let Book { sessions, orders, holdings, .. } = &mut self.ledger.book;
        let slot = orders.by_id(session, replace.order_id).ok_or(UNKNOWN_ORDER)?;
        let order = &orders[slot];
        if order.status != Status::Working
            || order.replace.is_some()
            || order.cancel.is_some()
            || order.doomed
        {
            return Err((Rule::PENDING, "an earlier request about the order is not settled"));
        }
        let mut terms = order.terms;
        (terms.quantity, terms.price) = (replace.quantity, replace.price);
        terms.stop_price =
            if replace.stop_price.is_absent() { terms.stop_price } else { replace.stop_price };
        if !is_well_formed(&terms) || terms.quantity <= order.filled {
            return Err(MALFORMED);
        }
        let proposal = (&*sessions[usize::from(session)].label, &terms, Some(order));
        self.gate
            .check(proposal, &mut holdings[order.holding], orders, self.ledger.now)
            .map(|()| slot)
    }

    /// No limit, kill switch, queue or full disk is in a cancel's way.
    fn cancel(
        &mut self,
        asked: Asked<'_>,
        request: &Request<'_>,
        cancel: &CancelOrder,
    ) -> Option<Result<(), Rejection>> {
        let book = &self.ledger.book;
        match book.orders.by_id(asked.session, cancel.order_id) {
            Some(slot) if book.orders[slot].cancel.is_some() => {
                Some(Err((Rule::PENDING, "a cancel of the order is on its way already")))
            }
            Some(slot) => self.send_cancel(slot, asked, request).map(Ok),
            None => self.cancel_held(asked, cancel.order_id),
        }
    }

    pub(super) fn send_cancel(
        &mut self,
        slot: u32,
        asked: Asked<'_>,
        request: &Request<'_>,
    ) -> Option<()> {
        let sequence = self.journal(asked, flag::SENT, self.ledger.book.orders[slot].reference)?;
        self.ledger.book.ask_cancel(slot, asked.id);
        self.submit_about(slot, asked, request, sequence);
        Some(())
    }

    /// Journals a request, and returns its sequence.
    #[inline(always)]
    pub(super) fn journal(&mut self, asked: Asked<'_>, flags: u8, reference: u128) -> Option<u64> {
        let Asked { session, id, bytes, .. } = asked;
        if id > self.ledger.book.sessions[usize::from(session)].last_id + 1 {
            self.ledger.void(&mut self.delivery, session, id - 1)?;
        }
        let head = Head::new(kind::REQUEST, flags, session, id, reference);
        let copy = |buffer: &mut [u8]| buffer.copy_from_slice(bytes);
        Some(self.ledger.journal.append(head, self.ledger.time_ns, bytes.len(), copy)?.0)
    }

    fn submit_about(&mut self, slot: u32, asked: Asked<'_>, request: &Request<'_>, sequence: u64) {
        let order = &mut self.ledger.book.orders[slot];
        order.asked_at = self.ledger.now;
        let (reference, terms, exchange_order_id) =
            (order.reference, order.terms, order.exchange_order_id);
        self.submit(asked, request, sequence, (reference, &terms, exchange_order_id));
    }

    #[inline(always)]
    fn submit(
        &mut self,
        Asked { session, id, .. }: Asked<'_>,
        request: &Request<'_>,
        sequence: u64,
        (reference, order, exchange_order_id): (u128, &NewOrder, ExchangeOrderId),
    ) {
        let session = &*self.names[usize::from(session)];
        let job =
            Submission { reference, sequence, session, id, request, order, exchange_order_id };
        let mut answers =
            Answers { ledger: &mut self.ledger, outlet: &mut self.delivery, has_time: true };
        self.venue.submit(&job, &mut answers);
        self.ledger.counters.submitted.add(1);
    }
}
