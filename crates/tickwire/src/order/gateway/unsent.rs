//! Requests that do not go to the venue now: held, refused or dropped.

use super::intake::{Asked, UNKNOWN_ORDER};
use super::ledger::{Ledger, Outlet};
use super::server::Desk;
use crate::link::Connector;
use crate::market::{Execution, Instruction, NewOrder, Report, ReportKind, Request, Rule};
use crate::order::Venue;
use crate::order::book::{About, Kept, Settles};
use crate::order::protocol::WINDOW;
use crate::order::risk::Rejection;
use crate::order::transport::{Header, kind as frame};

impl<V: Venue, L: Connector> Desk<V, L> {
    #[cold]
    pub(super) fn cancel_held(
        &mut self,
        asked: Asked<'_>,
        order_id: u64,
    ) -> Option<Result<(), Rejection>> {
        let is_it = |kept: &Kept| (kept.session, kept.id) == (asked.session, order_id);
        let held =
            self.ledger.book.kept.iter().find(|kept| is_it(kept)).and_then(Kept::instruction);
        let Some(Instruction::New(order)) = held else { return Some(Err(UNKNOWN_ORDER)) };
        self.keep(asked)?;
        self.ledger.drop_kept(
            &mut self.delivery,
            is_it,
            "it was cancelled while it waited for the venue",
        )?;
        let report = Report::new(ReportKind::CANCELLED, order_id, &order);
        self.ledger.answer_kept(&mut self.delivery, asked, report.into()).map(Ok)
    }

    #[cold]
    pub(super) fn hold(&mut self, asked: Asked<'_>) -> Option<Result<(), Rejection>> {
        // Otherwise an order that was sent while the switch was tripped would go after a reset.
        if let Err(rejection) = self.gate.check_switch() {
            return Some(Err(rejection));
        }
        if self.ledger.book.kept.len() >= self.ledger.book.capacity.held {
            return Some(Err((Rule::CAPACITY, "the queue of orders that wait for the venue")));
        }
        self.keep(asked).map(Ok)
    }

    fn keep(&mut self, asked: Asked<'_>) -> Option<()> {
        self.journal(asked, 0, 0)?;
        let kept = self.ledger.book.keep(asked.session, asked.id, asked.bytes);
        (kept.since, kept.expiry) = (self.ledger.now, asked.expiry);
        Some(())
    }

    #[cold]
    pub(super) fn refuse(&mut self, asked: Asked<'_>, (rule, reason): Rejection) -> Option<()> {
        self.ledger.counters.rejected.add(1);
        let mut report = self.ledger.report_of(asked, None);
        report.rule = rule;
        let execution = Execution::from(report).with_reason(reason);
        if !asked.is_kept {
            if self.ledger.journal.is_low() {
                return self.refuse_unrecorded(asked, &execution);
            }
            self.keep(asked)?;
        }
        self.ledger.answer_kept(&mut self.delivery, asked, execution)
    }

    /// Refuses a request without using up the journal's last room. If the client misses the
    /// report, a void record later tells it that the request was not applied.
    fn refuse_unrecorded(&mut self, asked: Asked<'_>, execution: &Execution<'_>) -> Option<()> {
        let mut buffer = [0; 512];
        let len = execution.encode(&mut buffer);
        let told =
            self.delivery.try_deliver(asked.session, Header::new(frame::REPORT, 0), &buffer[..len]);
        let unrecorded = asked.id - self.ledger.book.sessions[usize::from(asked.session)].last_id;
        if told.is_err() || unrecorded >= WINDOW as u64 {
            self.ledger.void(&mut self.delivery, asked.session, asked.id)?;
        }
        Some(())
    }
}

impl Ledger {
    /// A report about a request that was not sent: of `kind`, or else the request's rejection.
    fn report_of(&self, asked: Asked<'_>, kind: Option<ReportKind>) -> Report {
        let about = |order_id, refusal| {
            let kind = kind.unwrap_or(refusal);
            let slot = self.book.orders.by_id(asked.session, order_id);
            let unknown = || Report::new(kind, order_id, &NewOrder::default());
            // It says nothing new about the order, which is as open as it was.
            slot.map_or_else(unknown, |slot| self.book.orders[slot].report(refusal))
        };
        let request = Request::decode(asked.bytes).ok().flatten();
        let mut report = match request.map(|request| request.instruction) {
            Some(Instruction::Cancel(it)) => about(it.order_id, ReportKind::CANCEL_REJECTED),
            Some(Instruction::Replace(it)) => about(it.order_id, ReportKind::REPLACE_REJECTED),
            Some(Instruction::New(order)) => {
                Report::new(kind.unwrap_or(ReportKind::REJECTED), asked.id, &order)
            }
            None => Report::new(ReportKind::REJECTED, asked.id, &NewOrder::default()),
        };
        (report.kind, report.request_id) = (kind.unwrap_or(report.kind), asked.id);
        report.time_ns = self.time_ns;
        report
    }

    fn answer_kept(
        &mut self,
        outlet: &mut dyn Outlet,
        asked: Asked<'_>,
        mut execution: Execution<'_>,
    ) -> Option<()> {
        (execution.report.request_id, execution.report.time_ns) = (asked.id, self.time_ns);
        let about =
            About { session: asked.session, reference: 0, slot: None, settles: Settles::Kept };
        self.report(outlet, about, &execution)
    }

    /// Answers the chosen requests that were never sent as not applied.
    pub(super) fn drop_kept(
        &mut self,
        outlet: &mut dyn Outlet,
        chosen: impl Fn(&Kept) -> bool,
        reason: &str,
    ) -> Option<()> {
        while let Some(kept) = self.book.kept.iter().find(|kept| chosen(kept)).cloned() {
            let kind = if kept.in_doubt { ReportKind::IN_DOUBT } else { ReportKind::NOT_APPLIED };
            let report = self.report_of(Asked::held(&kept), Some(kind));
            self.answer_kept(
                outlet,
                Asked::held(&kept),
                Execution::from(report).with_reason(reason),
            )?;
        }
        Some(())
    }
}
