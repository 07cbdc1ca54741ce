//! What a gateway knows: sessions, open orders and positions.
//!
//! It changes only by records, through the same functions while trading and at start-up, so a
//! restart rebuilds exactly what was there.

mod fills;
mod holdings;
mod lookup;
mod orders;
mod replay;

use std::collections::VecDeque;

pub(crate) use fills::Fills;
use hashbrown::HashTable;
pub use holdings::Position;
pub(crate) use holdings::{Holding, Holdings};
pub(crate) use orders::{Amendment, Order, Orders, Status, keenness, rests};

use crate::clock::Time;
use crate::market::{Instruction, NewOrder, ReplaceOrder, Report, ReportKind, Request, TradingDay};
use crate::order::protocol::MAX_REQUEST_LEN;
use crate::order::protocol::Name;

pub(crate) const MAX_SESSIONS: usize = 1024;

/// Which request a report is the first answer to. It is the flags of the report's record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Settles {
    Nothing = 0,
    /// One that never went to the venue.
    Kept = 1,
    Order = 2,
    Cancel = 3,
    Replace = 4,
}

/// How much is reserved at start-up. New orders are refused beyond it, but what the venue reports
/// is always taken.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Capacity {
    pub(crate) orders: usize,
    pub(crate) fills: usize,
    pub(crate) holdings: usize,
    pub(crate) held: usize,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct SessionState {
    pub(crate) name: Name,
    /// The name as text, so that the hot path need not check it.
    pub(crate) label: Box<str>,
    /// Every id up to this has a request or is void.
    pub(crate) last_id: u64,
    /// The sequence of the last record that is for the client.
    pub(crate) last_report: u64,
    pub(crate) acknowledged: u64,
    /// The sequence of the last login, and the client that made it.
    pub(crate) login: u64,
    pub(crate) instance: [u8; 16],
    /// Whether it is logged in and its orders are to be cancelled when that ends.
    pub(crate) cancel_on_disconnect: bool,
}

/// A request that is journalled and has been neither sent nor answered.
#[derive(Clone, Debug)]
pub(crate) struct Kept {
    pub(crate) session: u16,
    pub(crate) id: u64,
    /// Whether a record that sent it may have been lost.
    pub(crate) in_doubt: bool,
    pub(crate) since: Time,
    pub(crate) expiry: Time,
    len: usize,
    bytes: [u8; MAX_REQUEST_LEN],
}

impl Kept {
    pub(crate) fn bytes(&self) -> &[u8] {
        &self.bytes[..self.len]
    }

    pub(crate) fn instruction(&self) -> Option<Instruction> {
        Some(Request::decode(self.bytes()).ok()??.instruction)
    }
}

/// Maps every page of an empty table, by writing an entry in each part of it.
fn touch<T: Copy>(table: &mut HashTable<T>, filler: T) {
    for position in (0..table.capacity() as u64 * 8 / 7).step_by(64) {
        table.insert_unique(position, filler, |_| 0);
    }
    table.clear();
}

#[derive(Debug)]
pub(crate) struct Book {
    pub(crate) capacity: Capacity,
    pub(crate) sessions: Vec<SessionState>,
    pub(crate) orders: Orders,
    pub(crate) holdings: Holdings,
    pub(crate) fills: Fills,
    /// Oldest first.
    pub(crate) kept: VecDeque<Kept>,
    /// Orders and replaces that await the venue's answer.
    pub(crate) at_venue: usize,
    pub(crate) day: TradingDay,
    pub(crate) tripped: bool,
    /// The sequence of the last start that may have lost records, or 0. A session that has not
    /// logged in since then may have used ids that the journal lacks, but none as high as this.
    pub(crate) lossy_start: u64,
    /// Whether some order has been marked for cancelling since the gateway last looked.
    pub(crate) newly_doomed: bool,
}

impl Book {
    pub(crate) fn new(capacity: Capacity) -> Self {
        Self {
            capacity,
            sessions: Vec::with_capacity(MAX_SESSIONS),
            orders: Orders::new(capacity.orders),
            holdings: Holdings::new(capacity.holdings),
            fills: Fills::new(capacity.fills),
            // One more, for a request that is refused because the queue is full.
            kept: VecDeque::with_capacity(capacity.held + 1),
            at_venue: 0,
            day: TradingDay::UNKNOWN,
            tripped: false,
            lossy_start: 0,
            newly_doomed: false,
        }
    }

    pub(crate) fn session_named(&self, name: &Name) -> Option<u16> {
        self.sessions.iter().position(|session| session.name == *name).map(|at| at as u16)
    }

    /// The session's name, or an empty one for an order that was placed some other way.
    #[inline]
    pub(crate) fn label(&self, session: u16) -> &str {
        self.sessions.get(usize::from(session)).map_or("", |session| &session.label)
    }

    /// Notes a request that is not going to the venue now.
    pub(crate) fn keep(&mut self, session: u16, id: u64, request: &[u8]) -> &mut Kept {
        let (len, mut bytes) = (request.len().min(MAX_REQUEST_LEN), [0; MAX_REQUEST_LEN]);
        bytes[..len].copy_from_slice(&request[..len]);
        self.note_id(session, id);
        let (since, expiry) = (Time::ZERO, Time::NEVER);
        self.kept.push_back(Kept { session, id, in_doubt: false, since, expiry, len, bytes });
        let last = self.kept.len() - 1;
        &mut self.kept[last]
    }

    #[inline]
    fn note_id(&mut self, session: u16, id: u64) {
        match self.sessions.get_mut(usize::from(session)) {
            Some(state) if id > state.last_id => state.last_id = id,
            _ => self.release(session, id),
        }
    }

    /// It is nearly always the first, which was held, or the last, which is being refused.
    #[cold]
    fn release(&mut self, session: u16, id: u64) {
        let is_it = |kept: &Kept| (kept.session, kept.id) == (session, id);
        if self.kept.back().is_some_and(is_it) {
            self.kept.pop_back();
        } else if let Some(at) = self.kept.iter().position(is_it) {
            self.kept.remove(at);
        }
    }

    /// Notes a new order that is going to the venue, and returns its slot.
    #[inline(always)]
    pub(crate) fn open(
        &mut self,
        session: u16,
        id: u64,
        reference: u128,
        terms: &NewOrder,
        holding: u32,
    ) -> u32 {
        self.note_id(session, id);
        self.at_venue += 1;
        self.orders
            .insert(Order::new(session, id, reference, terms, holding), &mut self.holdings[holding])
    }

    /// Notes a cancel that is going to the venue.
    pub(crate) fn ask_cancel(&mut self, slot: u32, id: u64) {
        self.note_id(self.orders[slot].session, id);
        self.orders[slot].cancel = Some(id);
    }

    /// Notes a replace that is going to the venue.
    pub(crate) fn ask_replace(&mut self, slot: u32, id: u64, terms: &ReplaceOrder) {
        self.note_id(self.orders[slot].session, id);
        self.at_venue += 1;
        self.change(slot, |order, _| {
            order.replace = Some(Amendment { id: Some(id), terms: *terms })
        });
    }

    /// Changes an order, keeps its holding's totals right, and forgets it if it has ended.
    #[inline(always)]
    fn change(&mut self, slot: u32, change: impl FnOnce(&mut Order, &mut Holding)) {
        let order = &mut self.orders[slot];
        let holding = &mut self.holdings[order.holding];
        holding.withdraw(order);
        change(order, holding);
        if order.is_finished() {
            self.orders.remove(slot, holding);
        } else {
            holding.count(order);
        }
    }

    /// Applies a report. `slot` is its order's, if that is open.
    #[inline]
    pub(crate) fn report(&mut self, about: About, sequence: u64, report: &Report) {
        if let Some(session) = self.sessions.get_mut(usize::from(about.session)) {
            session.last_report = sequence;
        }
        if about.settles == Settles::Kept {
            return self.release(about.session, report.request_id);
        }
        if report.kind == ReportKind::FILL {
            self.fill(about, report);
        }
        let Some(slot) = about.slot else { return };
        let answered = self.orders[slot].unanswered(about.settles).is_some();
        self.at_venue -= usize::from(answered && about.settles != Settles::Cancel);
        self.change(slot, |order, holding| {
            holding.cancels += u32::from(order.counts_as_cancel(report.kind));
            order.apply(about.settles, report);
        });
    }

    fn fill(&mut self, about: About, report: &Report) {
        self.fills.insert(about.reference, &report.trade_id);
        let holding = self.holdings.find_or_add(&report.account, &report.instrument);
        self.holdings[holding].position.trade(report.side, report.offset, report.fill_quantity);
        if about.slot.is_none()
            && let Some(ended) = self.orders.ended(about.reference)
        {
            ended.filled = report.filled;
        }
    }

    /// Marks for cancelling the open orders of each session for which `chosen` is true.
    pub(crate) fn doom(&mut self, chosen: impl Fn(&SessionState, u16) -> bool) {
        for order in self.orders.iter_mut() {
            let session = self.sessions.get(usize::from(order.session));
            if session.is_some_and(|session| chosen(session, order.session)) {
                (order.doomed, order.cancels_tried, self.newly_doomed) = (true, 0, true);
            }
        }
    }
}

/// What a report's record says beside the report.
#[derive(Clone, Copy, Debug)]
pub(crate) struct About {
    pub(crate) session: u16,
    pub(crate) reference: u128,
    pub(crate) slot: Option<u32>,
    pub(crate) settles: Settles,
}
