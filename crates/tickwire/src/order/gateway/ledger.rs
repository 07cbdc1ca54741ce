//! The journal and the book together: nothing changes or leaves until its record is written.
//!
//! A function here that returns `None` has found that the journal takes nothing more. Its caller
//! stops too, and the gateway's `poll` returns the error.

use std::path::Path;

use zerocopy::IntoBytes;

use super::events::{Cells, Recovery};
use super::venue_login::Listing;
use crate::Error;
use crate::clock::{Clock, Time};
use crate::market::{Execution, ReportKind};
use crate::order::book::{About, Book, Capacity, Settles};
use crate::order::journal::{self, Head, Journal, Opened, Place, Record, flag, kind};
use crate::order::protocol::{Acceptance, Void};
use crate::order::transport::{Header, kind as frame};

/// Where frames for sessions go.
pub(super) trait Outlet {
    /// Sends a session the frame for the record at or just after `place`, now or later.
    fn deliver(&mut self, session: u16, header: Header, payload: &[u8], place: Place);

    /// Sends a session an acceptance now, in place of its report. Returns whether it could.
    fn try_accept(&mut self, session: u16, sequence: u64, acceptance: &Acceptance) -> bool;
}

/// The outlet before any session has logged in.
pub(super) struct Nowhere;

impl Outlet for Nowhere {
    fn deliver(&mut self, _: u16, _: Header, _: &[u8], _: Place) {}

    fn try_accept(&mut self, _: u16, _: u64, _: &Acceptance) -> bool {
        false
    }
}

pub(super) struct Ledger {
    pub(super) journal: Journal,
    pub(super) book: Book,
    pub(super) clock: Clock,
    /// When the request or answer in hand arrived.
    pub(super) now: Time,
    pub(super) time_ns: i64,
    pub(super) venue_ready: bool,
    pub(super) listing: Listing,
    pub(super) counters: Cells,
}

/// The payload of the frame for a login or void record.
pub(super) fn void_of(head: &Head) -> Void {
    let first = (head.reference.get() as u64).into();
    Void { first, last: head.id, in_doubt: head.has(flag::DOUBT).into() }
}

impl Ledger {
    /// Replays the journal, and answers whatever the last run left unanswered.
    pub(super) fn open(
        folder: &Path,
        options: &journal::Options,
        capacity: Capacity,
        clock: Clock,
        counters: Cells,
    ) -> Result<(Self, Recovery), Error> {
        let mut book = Book::new(capacity);
        let time_ns = clock.timestamp(clock.now()).as_nanos();
        let Opened { journal, start, records, was_clean, torn_tail } =
            journal::open(folder, options, time_ns, |record| book.apply(record))?;
        book.start(&start);
        let (now, listing) = (clock.now(), Listing::new(capacity));
        let mut ledger =
            Self { journal, book, clock, now, time_ns, venue_ready: false, listing, counters };
        ledger.give_up(&mut Nowhere, "the gateway restarted");
        ledger.journal.check()?;
        let (records_lost, in_doubt) = (start.has(flag::DOUBT), ledger.counters.in_doubt.get());
        Ok((ledger, Recovery { records, was_clean, records_lost, in_doubt, torn_tail }))
    }

    /// Gives every unanswered request its outcome, and finishes a day roll that was cut short.
    pub(super) fn give_up(&mut self, outlet: &mut dyn Outlet, reason: &str) -> Option<()> {
        self.drop_kept(outlet, |_| true, reason)?;
        self.doubt_all(outlet, reason)?;
        self.expire(outlet)
    }

    #[inline(always)]
    pub(super) fn read_clock(&mut self) {
        self.now = self.clock.now();
        self.time_ns = self.clock.timestamp(self.now).as_nanos();
    }

    /// Journals and applies a record of any kind. The common kinds have quicker ways.
    #[cold]
    pub(super) fn record(&mut self, mut head: Head, payload: &[u8]) -> Option<u64> {
        let copy = |buffer: &mut [u8]| buffer.copy_from_slice(payload);
        let (sequence, _) = self.journal.append(head, self.time_ns, payload.len(), copy)?;
        head.sequence = sequence.into();
        let applied = self.book.apply(Record { head: &head, payload });
        debug_assert_eq!(applied, Ok(()));
        Some(sequence)
    }

    /// Journals that the ids after a session's last, up to `last`, were not applied.
    #[cold]
    pub(super) fn void(&mut self, outlet: &mut dyn Outlet, session: u16, last: u64) -> Option<()> {
        let first = self.book.sessions[usize::from(session)].last_id + 1;
        let (head, place) =
            (Head::new(kind::VOID, 0, session, last, first.into()), self.journal.end());
        let header = Header::new(frame::VOID, self.record(head, &[])?);
        outlet.deliver(session, header, void_of(&head).as_bytes(), place);
        Some(())
    }

    /// Journals a report, sends it, and then applies it.
    #[inline(always)]
    pub(super) fn report(
        &mut self,
        outlet: &mut dyn Outlet,
        about: About,
        execution: &Execution<'_>,
    ) -> Option<()> {
        self.report_as(outlet, about, execution, None)
    }

    /// Reports that the order in `slot`, which has had no answer, was accepted.
    #[inline(always)]
    pub(super) fn accept(
        &mut self,
        outlet: &mut dyn Outlet,
        slot: u32,
        acceptance: &Acceptance,
    ) -> Option<()> {
        let order = &self.book.orders[slot];
        let (about, report) = (order.about(slot, Settles::Order), acceptance.report(&order.terms));
        self.report_as(outlet, about, &report.into(), Some(acceptance))
    }

    #[inline(always)]
    fn report_as(
        &mut self,
        outlet: &mut dyn Outlet,
        about: About,
        execution: &Execution<'_>,
        short: Option<&Acceptance>,
    ) -> Option<()> {
        let head = Head::new(kind::REPORT, about.settles as u8, about.session, 0, about.reference);
        let place = self.journal.end();
        let encode = |buffer: &mut [u8]| _ = execution.encode(buffer);
        let (sequence, payload) =
            self.journal.append(head, self.time_ns, execution.encoded_len(), encode)?;
        if !short.is_some_and(|short| outlet.try_accept(about.session, sequence, short)) {
            outlet.deliver(about.session, Header::new(frame::REPORT, sequence), payload, place);
        }
        self.book.report(about, sequence, &execution.report);
        if execution.report.kind == ReportKind::IN_DOUBT {
            self.counters.in_doubt.add(1);
        }
        Some(())
    }

    /// Reports on the open order in `slot`. `edit` may change anything but the request's id, which
    /// is that of the request that `settles` names, if it still awaits its outcome.
    #[inline(always)]
    pub(super) fn report_on<'a>(
        &mut self,
        outlet: &mut dyn Outlet,
        (slot, kind, settles): (u32, ReportKind, Settles),
        edit: impl FnOnce(&mut Execution<'a>),
    ) -> Option<()> {
        let order = &self.book.orders[slot];
        let mut execution = Execution::from(order.report(kind));
        execution.report.request_id = order.unanswered(settles).unwrap_or(0);
        execution.report.time_ns = self.time_ns;
        let about = order.about(slot, settles);
        edit(&mut execution);
        self.report(outlet, about, &execution)
    }
}
