//! Turns a venue's answers into reports.

use std::fmt;

use super::ledger::{Ledger, Outlet};
use crate::clock::Timestamp;
use crate::market::{
    ExchangeOrderId, Execution, NewOrder, Offset, Price, Report, ReportKind, Rule, TradingDay,
};
use crate::order::book::{About, Book, Order, Settles, Status};
use crate::order::journal::NO_SESSION;
use crate::order::protocol::Acceptance;
use crate::order::venue::What;
use crate::order::{Answer, Fill, OpenOrder, Position};

const MAX_VENUE_BYTES: usize = 256;

/// Where a [`Venue`](crate::order::Venue) gives its answers, and sees what the gateway knows.
pub struct Answers<'a> {
    pub(super) ledger: &'a mut Ledger,
    pub(super) outlet: &'a mut dyn Outlet,
    /// Whether the ledger's time is recent enough for an answer.
    pub(super) has_time: bool,
}

impl Answers<'_> {
    /// Journals an answer, sends its report to the order's session, and updates the risk gate.
    #[inline(always)]
    pub fn give(&mut self, answer: Answer<'_>) {
        if !std::mem::replace(&mut self.has_time, true) {
            self.ledger.read_clock();
        }
        match &answer.what {
            What::Accepted(id) => self.ledger.acknowledge(self.outlet, &answer, id),
            _ => self.ledger.answer(self.outlet, &answer),
        };
    }

    /// The orders that the gateway holds to be open, with those in doubt.
    pub fn open_orders(&self) -> impl Iterator<Item = OpenOrder<'_>> {
        self.ledger.book.open_orders()
    }

    /// The open order with this reference.
    pub fn open_order(&self, reference: u128) -> Option<OpenOrder<'_>> {
        let book = &self.ledger.book;
        book.orders.by_reference(reference).map(|slot| book.describe(&book.orders[slot]))
    }

    /// The positions that are not flat.
    pub fn positions(&self) -> impl Iterator<Item = Position> {
        self.ledger.book.positions()
    }

    /// The trading day, which is unknown until the first roll.
    pub fn trading_day(&self) -> TradingDay {
        self.ledger.book.day
    }
}

impl fmt::Debug for Answers<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Answers").finish_non_exhaustive()
    }
}

impl Book {
    fn describe<'a>(&'a self, order: &'a Order) -> OpenOrder<'a> {
        OpenOrder {
            reference: order.reference,
            session: self.label(order.session),
            id: order.id,
            order: &order.terms,
            filled: order.filled,
            exchange_order_id: order.exchange_order_id,
            in_doubt: order.status == Status::InDoubt,
        }
    }

    pub(super) fn open_orders(&self) -> impl Iterator<Item = OpenOrder<'_>> {
        self.orders.iter().map(|order| self.describe(order))
    }

    pub(super) fn positions(&self) -> impl Iterator<Item = Position> {
        self.holdings.all().iter().map(|holding| holding.position).filter(|held| !held.is_flat())
    }
}

/// Puts what the venue said into a report.
#[inline(always)]
fn quote<'a>(answer: &'a Answer<'_>, execution: &mut Execution<'a>) {
    execution.reason = &answer.reason;
    execution.venue_bytes = &answer.venue_bytes[..answer.venue_bytes.len().min(MAX_VENUE_BYTES)];
    execution.report.venue_code = answer.code;
    if let Some(time) = answer.time {
        execution.report.time_ns = time.as_nanos();
    }
    if matches!(answer.what, What::Rejected | What::CancelRejected | What::ReplaceRejected) {
        execution.report.rule = Rule::VENUE;
    }
}

impl Ledger {
    fn acknowledge(
        &mut self,
        outlet: &mut dyn Outlet,
        answer: &Answer<'_>,
        id: &ExchangeOrderId,
    ) -> Option<()> {
        let Some(slot) = self.book.orders.by_reference(answer.reference) else {
            return self.stray();
        };
        let order = &self.book.orders[slot];
        if order.status == Status::Sent && answer.reason.is_empty() && answer.venue_bytes.is_empty()
        {
            let time_ns = answer.time.map_or(self.time_ns, Timestamp::as_nanos).into();
            let acceptance = Acceptance { id: order.id.into(), time_ns, exchange_order_id: *id };
            return self.accept(outlet, slot, &acceptance);
        }
        // A broker may accept an order first, and give the exchange's id for it afterwards.
        if !order.is_unconfirmed() && (id.is_empty() || *id == order.exchange_order_id) {
            return self.stray();
        }
        self.report_on(outlet, (slot, ReportKind::ACCEPTED, Settles::Order), |execution| {
            execution.report.exchange_order_id = *id;
            quote(answer, execution);
        })
    }

    fn answer(&mut self, outlet: &mut dyn Outlet, answer: &Answer<'_>) -> Option<()> {
        let slot = self.book.orders.by_reference(answer.reference);
        match answer.what {
            What::Fill(fill) => return self.fill(outlet, slot, &fill, answer),
            What::Working(terms, filled, id) => {
                return self.working(outlet, (answer.reference, terms, filled, id));
            }
            What::Position(position) => return self.position(position),
            What::NewDay(day) => {
                return if day > self.book.day { self.roll(outlet, day) } else { Some(()) };
            }
            What::Ready => return self.ready(outlet),
            What::Down => return self.down(outlet),
            What::Cancelled | What::Expired | What::Rejected => {
                self.listing.forget(answer.reference)
            }
            _ => {}
        }
        let Some(slot) = slot else { return self.stray() };
        let order = &self.book.orders[slot];
        let say = |execution: &mut _| quote(answer, execution);
        match (answer.what, order.replace) {
            (What::Rejected, _) => self.end(outlet, slot, ReportKind::REJECTED, say),
            (What::NotReceived, _) if order.is_unconfirmed() => {
                self.end(outlet, slot, ReportKind::NOT_APPLIED, say)
            }
            (What::Cancelled, _) => self.end(outlet, slot, ReportKind::CANCELLED, say),
            (What::Expired, _) => self.end(outlet, slot, ReportKind::EXPIRED, say),
            (What::CancelRejected, _) if order.cancel.is_some() => {
                self.report_on(outlet, (slot, ReportKind::CANCEL_REJECTED, Settles::Cancel), say)
            }
            (What::ReplaceRejected, Some(_)) => {
                self.report_on(
                    outlet,
                    (slot, ReportKind::REPLACE_REJECTED, Settles::Replace),
                    say,
                )?;
                self.refuse_leftovers(outlet, slot)
            }
            (What::Replaced, Some(amendment)) => {
                self.report_on(
                    outlet,
                    (slot, ReportKind::REPLACED, Settles::Replace),
                    |execution| {
                        amend(
                            &mut execution.report,
                            amendment.terms.quantity,
                            amendment.terms.price,
                        );
                        quote(answer, execution);
                    },
                )?;
                self.refuse_leftovers(outlet, slot)
            }
            _ => self.stray(),
        }
    }

    fn stray(&mut self) -> Option<()> {
        self.counters.stray_answers.add(1);
        Some(())
    }

    /// Accepts an order that the venue has shown that it has, without having said so.
    pub(super) fn confirm(&mut self, outlet: &mut dyn Outlet, slot: u32) -> Option<()> {
        if !self.book.orders[slot].is_unconfirmed() {
            return Some(());
        }
        self.report_on(outlet, (slot, ReportKind::ACCEPTED, Settles::Order), |_| ())
    }

    /// Ends an order, and answers every request about it.
    pub(super) fn end<'a>(
        &mut self,
        outlet: &mut dyn Outlet,
        slot: u32,
        kind: ReportKind,
        edit: impl FnOnce(&mut Execution<'a>),
    ) -> Option<()> {
        let never_worked = matches!(kind, ReportKind::REJECTED | ReportKind::NOT_APPLIED);
        if !never_worked {
            self.confirm(outlet, slot)?;
        }
        let settles = match self.book.orders[slot].cancel {
            _ if never_worked => Settles::Order,
            Some(_) if kind == ReportKind::CANCELLED => Settles::Cancel,
            _ => Settles::Nothing,
        };
        self.report_on(outlet, (slot, kind, settles), edit)?;
        self.refuse_leftovers(outlet, slot)
    }

    /// Refuses the cancel and the replace of an order that has nothing left to work.
    pub(super) fn refuse_leftovers(&mut self, outlet: &mut dyn Outlet, slot: u32) -> Option<()> {
        let refusals = [
            (ReportKind::REPLACE_REJECTED, Settles::Replace),
            (ReportKind::CANCEL_REJECTED, Settles::Cancel),
        ];
        for (kind, settles) in refusals {
            let order = &self.book.orders[slot];
            if order.status != Status::Vacant
                && order.exposure() == 0
                && order.unanswered(settles).is_some()
            {
                self.report_on(outlet, (slot, kind, settles), |execution| {
                    (execution.report.rule, execution.reason) =
                        (Rule::UNKNOWN_ORDER, "the order has ended");
                })?;
            }
        }
        Some(())
    }

    fn fill(
        &mut self,
        outlet: &mut dyn Outlet,
        slot: Option<u32>,
        fill: &Fill,
        answer: &Answer<'_>,
    ) -> Option<()> {
        if self.book.fills.contains(answer.reference, &fill.trade_id) {
            self.counters.repeated_fills.add(1);
            return Some(());
        }
        self.counters.fills.add(1);
        let add_fill = |report: &mut Report| {
            (report.fill_quantity, report.fill_price) = (fill.quantity, fill.price);
            report.trade_id = fill.trade_id;
            report.filled = report.filled.saturating_add(fill.quantity);
            report.open = report.open.saturating_sub(fill.quantity);
            report.offset = if fill.offset == Offset::NET { report.offset } else { fill.offset };
        };
        if let Some(slot) = slot {
            self.confirm(outlet, slot)?;
            self.report_on(outlet, (slot, ReportKind::FILL, Settles::Nothing), |execution| {
                add_fill(&mut execution.report);
                quote(answer, execution);
            })?;
            return self.refuse_leftovers(outlet, slot);
        }
        // The order has ended already, or was never the gateway's.
        let mut terms =
            NewOrder::limit(fill.account, fill.instrument, fill.side, fill.quantity, fill.price);
        terms.exchange = fill.exchange;
        let mut execution = Execution::from(Report::new(ReportKind::FILL, 0, &terms));
        let (report, mut session) = (&mut execution.report, NO_SESSION);
        if let Some(ended) = self.book.orders.ended(answer.reference) {
            (session, report.order_id, report.filled) = (ended.session, ended.id, ended.filled);
            (report.quantity, report.price, report.offset) =
                (ended.quantity, ended.price, ended.offset);
        }
        report.time_ns = self.time_ns;
        add_fill(report);
        quote(answer, &mut execution);
        let about =
            About { session, reference: answer.reference, slot: None, settles: Settles::Nothing };
        self.report(outlet, about, &execution)
    }
}

/// Gives a report an order's new terms.
pub(super) fn amend(report: &mut Report, quantity: u32, price: Price) {
    (report.quantity, report.price) = (quantity, price);
    report.open = quantity.saturating_sub(report.filled);
}
