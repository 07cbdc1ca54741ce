//! Applies any record to the book.

use zerocopy::FromBytes;

use super::{About, Book, MAX_SESSIONS, Position, SessionState, Settles, Status};
use crate::market::{Execution, Instruction, Request, TimeInForce, TradingDay};
use crate::order::journal::{Head, NO_SESSION, Record, flag, kind};
use crate::order::protocol::Name;

const UNREADABLE: &str = "a record has a right checksum, but its contents make no sense";

impl Book {
    /// # Errors
    /// What is wrong with a record that no gateway would have written here.
    pub(crate) fn apply(
        &mut self,
        Record { head, payload }: Record<'_>,
    ) -> Result<(), &'static str> {
        let session = head.session.get();
        if head.kind == kind::LOGIN {
            self.log_in(head, payload).ok_or(UNREADABLE)?;
        }
        if session != NO_SESSION && usize::from(session) >= self.sessions.len() {
            return Err("a record is about a session that never logged in");
        }
        let applied = match head.kind {
            kind::REQUEST => self.apply_request(head, payload),
            kind::REPORT => self.apply_report(head, payload),
            kind::LOGIN | kind::VOID | kind::ACK | kind::LOGOUT => self.apply_to_session(head),
            kind::POSITION => Position::read_from_bytes(payload).ok().map(|position| {
                let holding = self.holdings.find_or_add(&position.account, &position.instrument);
                self.holdings[holding].position = position;
            }),
            kind::ROLL => TradingDay::from_yyyymmdd(head.id.get() as u32).map(|day| self.roll(day)),
            kind::KILL_SWITCH => {
                self.tripped = head.has(flag::TRIPPED);
                Some(())
            }
            kind::START => {
                self.start(head);
                Some(())
            }
            kind::STOP | kind::SEAL => Some(()),
            _ => return Err("a record is of a kind that this build does not know"),
        };
        applied.ok_or(UNREADABLE)
    }

    fn log_in(&mut self, head: &Head, payload: &[u8]) -> Option<()> {
        let (name, instance) = Name::read_from_prefix(payload).ok()?;
        let at = usize::from(head.session.get());
        if at == self.sessions.len() && at < MAX_SESSIONS {
            let label = name.as_str().into();
            self.sessions.push(SessionState { name, label, ..SessionState::default() });
        }
        let session = self.sessions.get_mut(at)?;
        (session.login, session.instance) = (head.sequence.get(), *instance.first_chunk()?);
        session.cancel_on_disconnect = head.has(flag::CANCEL_ON_DISCONNECT);
        Some(())
    }

    fn apply_to_session(&mut self, head: &Head) -> Option<()> {
        let session = self.sessions.get_mut(usize::from(head.session.get()))?;
        match head.kind {
            kind::ACK => session.acknowledged = head.id.get(),
            kind::LOGOUT => {
                if std::mem::take(&mut session.cancel_on_disconnect) {
                    self.doom(|_, number| number == head.session.get());
                }
            }
            _ => (session.last_id, session.last_report) = (head.id.get(), head.sequence.get()),
        }
        Some(())
    }

    fn apply_request(&mut self, head: &Head, payload: &[u8]) -> Option<()> {
        let (session, id, reference) = (head.session.get(), head.id.get(), head.reference.get());
        if !head.has(flag::SENT) {
            self.keep(session, id, payload);
            return Some(());
        }
        match (Request::decode(payload).ok()??.instruction, self.orders.by_reference(reference)) {
            (Instruction::New(terms), None) => {
                let holding = self.holdings.find_or_add(&terms.account, &terms.instrument);
                self.open(session, id, reference, &terms, holding);
            }
            (Instruction::Cancel(_), Some(slot)) => self.ask_cancel(slot, id),
            (Instruction::Replace(terms), Some(slot)) => self.ask_replace(slot, id, &terms),
            _ => return None,
        }
        Some(())
    }

    fn apply_report(&mut self, head: &Head, payload: &[u8]) -> Option<()> {
        use Settles::{Cancel, Kept, Nothing, Order, Replace};
        let settles = *[Nothing, Kept, Order, Cancel, Replace].get(usize::from(head.flags))?;
        let (session, reference) = (head.session.get(), head.reference.get());
        let about =
            About { session, reference, slot: self.orders.by_reference(reference), settles };
        self.report(about, head.sequence.get(), &Execution::decode(payload).ok()??.report);
        Some(())
    }

    /// Every connection has ended.
    pub(crate) fn start(&mut self, head: &Head) {
        self.doom(|session, _| session.cancel_on_disconnect);
        self.sessions.iter_mut().for_each(|session| session.cancel_on_disconnect = false);
        if head.has(flag::DOUBT) {
            self.lossy_start = head.sequence.get();
            self.kept.iter_mut().for_each(|kept| kept.in_doubt = true);
        }
    }

    /// The reports that expire the day's orders follow, in records of their own.
    fn roll(&mut self, day: TradingDay) {
        self.day = day;
        self.holdings.roll();
        self.fills.roll();
        for order in self.orders.iter_mut() {
            let lasts = order.terms.time_in_force == TimeInForce::GOOD_TILL_CANCEL;
            order.expiring = order.status == Status::Working && !lasts;
        }
    }
}
