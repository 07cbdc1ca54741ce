//! A venue's login, its loss and the day roll: where the venue's word replaces the gateway's.

use zerocopy::IntoBytes;

use super::answers::amend;
use super::ledger::{Ledger, Outlet};
use crate::market::{ExchangeOrderId, NewOrder, ReportKind, Request, TradingDay};
use crate::order::Position;
use crate::order::book::{Capacity, Settles, Status};
use crate::order::journal::{Head, NO_SESSION, flag, kind};

/// An order's reference, terms, filled lots and id at the exchange.
type Working = (u128, NewOrder, u32, ExchangeOrderId);

/// What a venue has listed since it logged in. It takes effect when the venue is ready, after the
/// missed fills, which its figures already include.
#[derive(Debug)]
pub(super) struct Listing {
    orders: Vec<Working>,
    positions: Vec<Position>,
}

impl Listing {
    pub(super) fn new(capacity: Capacity) -> Self {
        let positions = Vec::with_capacity(capacity.holdings);
        Self { orders: Vec::with_capacity(capacity.orders), positions }
    }

    /// Drops an order that has ended since it was listed.
    pub(super) fn forget(&mut self, reference: u128) {
        self.orders.retain(|order| order.0 != reference);
    }
}

impl Ledger {
    pub(super) fn working(&mut self, outlet: &mut dyn Outlet, listed: Working) -> Option<()> {
        if self.venue_ready {
            return self.take_working(outlet, listed, false);
        }
        self.listing.orders.push(listed);
        Some(())
    }

    /// `after_fills` is true when every fill that the venue's figure includes has been given.
    fn take_working(
        &mut self,
        outlet: &mut dyn Outlet,
        listed: Working,
        after_fills: bool,
    ) -> Option<()> {
        let (reference, terms, filled, exchange_order_id) = listed;
        let slot = match self.book.orders.by_reference(reference) {
            Some(slot) => slot,
            None if filled >= terms.quantity => return Some(()),
            None if self
                .book
                .orders
                .ended(reference)
                .is_some_and(|it| it.filled >= terms.quantity) =>
            {
                return Some(());
            }
            None => self.adopt(reference, terms)?,
        };
        let order = &mut self.book.orders[slot];
        order.listed = true;
        let is_foreign = order.session == NO_SESSION;
        if order.is_unconfirmed() || (is_foreign && after_fills && order.filled != filled) {
            self.report_on(outlet, (slot, ReportKind::ACCEPTED, Settles::Order), |execution| {
                let report = &mut execution.report;
                report.exchange_order_id = exchange_order_id;
                // A session's order counts only the fills that the session has been told of.
                if is_foreign {
                    report.filled = filled;
                    amend(report, terms.quantity, terms.price);
                }
            })?;
        }
        self.match_terms(outlet, slot, &terms)
    }

    /// Journals an order that was placed some other way.
    fn adopt(&mut self, reference: u128, terms: NewOrder) -> Option<u32> {
        let mut buffer = [0; 128];
        let len = Request::from(terms).encode(&mut buffer);
        let head = Head::new(kind::REQUEST, flag::SENT | flag::FOREIGN, NO_SESSION, 0, reference);
        self.record(head, &buffer[..len])?;
        self.book.orders.by_reference(reference)
    }

    /// Takes the venue's terms for an order, which also settles a replace that is in doubt.
    fn match_terms(&mut self, outlet: &mut dyn Outlet, slot: u32, terms: &NewOrder) -> Option<()> {
        let order = &self.book.orders[slot];
        let changed = (order.terms.quantity, order.terms.price) != (terms.quantity, terms.price);
        let stop_moved =
            !terms.stop_price.is_absent() && terms.stop_price != order.terms.stop_price;
        let (kind, settles) = match order.replace {
            _ if order.status == Status::Vacant => return Some(()),
            // The answer to a replace is on its way.
            Some(amendment) if amendment.id.is_some() => return Some(()),
            Some(_) if changed || stop_moved => (ReportKind::REPLACED, Settles::Replace),
            Some(_) => (ReportKind::REPLACE_REJECTED, Settles::Replace),
            None if changed => (ReportKind::REPLACED, Settles::Nothing),
            None => return Some(()),
        };
        self.report_on(outlet, (slot, kind, settles), |it| {
            amend(&mut it.report, terms.quantity, terms.price)
        })?;
        self.refuse_leftovers(outlet, slot)
    }

    pub(super) fn position(&mut self, position: Position) -> Option<()> {
        if !self.venue_ready {
            self.listing.positions.push(position);
            return Some(());
        }
        let held = self.book.holdings.find(&position.account, &position.instrument);
        if held.map_or(position.is_flat(), |at| self.book.holdings[at].position == position) {
            return Some(());
        }
        self.record(Head::bare(kind::POSITION, 0, 0), position.as_bytes()).map(drop)
    }

    pub(super) fn ready(&mut self, outlet: &mut dyn Outlet) -> Option<()> {
        if std::mem::replace(&mut self.venue_ready, true) {
            return Some(());
        }
        for order in self.book.orders.iter_mut() {
            (order.listed, order.cancels_tried) = (false, 0);
        }
        for at in 0..self.listing.orders.len() {
            self.take_working(outlet, self.listing.orders[at], true)?;
        }
        for slot in 0..self.book.orders.slot_count() {
            let order = &self.book.orders[slot];
            let is_foreign = order.session == NO_SESSION && order.status == Status::InDoubt;
            if (order.status == Status::Working || is_foreign) && !order.listed {
                self.end(outlet, slot, ReportKind::CANCELLED, |it| {
                    it.reason = "the venue no longer has it"
                })?;
            }
        }
        let key = |position: &Position| (position.account, position.instrument);
        self.listing.positions.sort_by_key(key);
        for at in 0..self.book.holdings.all().len() {
            let (account, instrument) = key(&self.book.holdings.all()[at].position);
            let is_flat = self.book.holdings.all()[at].position.is_flat();
            if !is_flat
                && self.listing.positions.binary_search_by_key(&(account, instrument), key).is_err()
            {
                self.position(Position::new(account, instrument))?;
            }
        }
        for at in 0..self.listing.positions.len() {
            self.position(self.listing.positions[at])?;
        }
        self.clear_listing();
        self.book.newly_doomed = true;
        Some(())
    }

    fn clear_listing(&mut self) {
        self.listing.orders.clear();
        self.listing.positions.clear();
    }

    pub(super) fn down(&mut self, outlet: &mut dyn Outlet) -> Option<()> {
        self.venue_ready = false;
        self.clear_listing();
        self.doubt_all(outlet, "the venue's connection was lost")
    }

    pub(super) fn doubt_all(&mut self, outlet: &mut dyn Outlet, reason: &str) -> Option<()> {
        (0..self.book.orders.slot_count()).try_for_each(|slot| self.doubt(outlet, slot, reason))
    }

    /// Answers as in doubt each request about an order that awaits the venue.
    pub(super) fn doubt(&mut self, outlet: &mut dyn Outlet, slot: u32, reason: &str) -> Option<()> {
        for settles in [Settles::Order, Settles::Replace, Settles::Cancel] {
            let order = &self.book.orders[slot];
            if order.status != Status::Vacant && order.unanswered(settles).is_some() {
                self.report_on(outlet, (slot, ReportKind::IN_DOUBT, settles), |it| {
                    it.reason = reason
                })?;
            }
        }
        Some(())
    }

    pub(super) fn roll(&mut self, outlet: &mut dyn Outlet, day: TradingDay) -> Option<()> {
        self.record(Head::bare(kind::ROLL, 0, day.yyyymmdd().into()), &[])?;
        self.expire(outlet)
    }

    pub(super) fn expire(&mut self, outlet: &mut dyn Outlet) -> Option<()> {
        for slot in 0..self.book.orders.slot_count() {
            let order = &self.book.orders[slot];
            if order.expiring && order.status == Status::Working {
                // The venue has not spoken, so a replace on its way may have been applied.
                let reason = "the trading day ended";
                self.doubt(outlet, slot, reason)?;
                if self.book.orders[slot].status == Status::Working {
                    self.end(outlet, slot, ReportKind::EXPIRED, |it| it.reason = reason)?;
                }
            }
        }
        Some(())
    }
}
