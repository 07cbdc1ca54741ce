//! What a gateway does between requests: held orders, time limits and its own cancels.

use std::time::Duration;

use super::intake::{Asked, STALE};
use super::server::Desk;
use crate::clock::Time;
use crate::link::Connector;
use crate::market::{CancelOrder, Request, Rule};
use crate::order::Venue;
use crate::order::book::Status;
use crate::order::journal::{Head, flag, kind};

const RELEASES_PER_POLL: usize = 16;
/// How many orders each tick looks at for an overdue answer.
const SWEEP: u32 = 64;
/// The gateway's own cancel is tried this many times for each login of the venue, this far apart.
const CANCEL_TRIES: u8 = 3;
const CANCEL_RETRY: Duration = Duration::from_secs(1);
const TELL_TIME_EVERY: Duration = Duration::from_millis(100);

impl<V: Venue, L: Connector> Desk<V, L> {
    /// Sends on the held requests that the venue has room for, and refuses those that are too old.
    #[cold]
    pub(super) fn release(&mut self) -> Option<()> {
        for _ in 0..RELEASES_PER_POLL {
            self.ledger.read_clock();
            let (Some(first), now) = (self.ledger.book.kept.front(), self.ledger.now) else {
                break;
            };
            let overdue = now.since(first.since) > self.max_hold;
            let first = first.clone();
            if !(overdue || now > first.expiry || self.venue_has_room()) {
                break;
            }
            match Asked::held(&first) {
                asked if now > asked.expiry => self.refuse(asked, STALE),
                asked if overdue => {
                    self.refuse(asked, (Rule::VENUE_NOT_READY, "it waited too long for the venue"))
                }
                asked => self.take(asked),
            }?;
        }
        Some(())
    }

    #[cold]
    pub(super) fn tick(&mut self) -> Option<()> {
        self.ledger.read_clock();
        let now = self.ledger.now;
        self.ledger.journal.tick(now);
        self.record_kill_switch()?;
        if now >= self.tell_time_at {
            self.tell_time_at = now + TELL_TIME_EVERY;
            self.delivery.tell_time(self.names.len(), || self.ledger.clock.now().as_nanos());
        }
        let slots = self.ledger.book.orders.slot_count();
        let all = self.ledger.venue_ready && std::mem::take(&mut self.ledger.book.newly_doomed);
        for _ in 0..if all { slots } else { SWEEP.min(slots) } {
            self.swept = (self.swept + 1) % slots;
            self.look_after(self.swept, now)?;
        }
        self.set_gauges();
        Some(())
    }

    pub(super) fn record_kill_switch(&mut self) -> Option<()> {
        let tripped = self.gate.control.is_tripped();
        if tripped != self.ledger.book.tripped {
            let flags = if tripped { flag::TRIPPED } else { 0 };
            self.ledger.record(Head::bare(kind::KILL_SWITCH, flags, 0), &[])?;
            self.ledger.journal.sync_soon();
        }
        Some(())
    }

    fn look_after(&mut self, slot: u32, now: Time) -> Option<()> {
        let order = &mut self.ledger.book.orders[slot];
        let waited = now.since(order.asked_at);
        if order.status == Status::Vacant {
            return Some(());
        }
        if order.awaits_answer() && waited > self.answer_timeout {
            return self.ledger.doubt(&mut self.delivery, slot, "the venue did not answer in time");
        }
        let is_due = order.cancels_tried == 0
            || (order.cancels_tried < CANCEL_TRIES && waited >= CANCEL_RETRY);
        if order.doomed && order.cancel.is_none() && is_due && self.ledger.venue_ready {
            order.cancels_tried += 1;
            let (request, mut buffer) = (Request::from(CancelOrder::new(order.id)), [0; 16]);
            let len = request.encode(&mut buffer);
            let (session, bytes) = (order.session, &buffer[..len]);
            self.send_cancel(
                slot,
                Asked { session, id: 0, expiry: Time::NEVER, bytes, is_kept: false },
                &request,
            )?;
        }
        Some(())
    }

    fn set_gauges(&mut self) {
        let journal_full = self.ledger.journal.is_low();
        let (book, counters) = (&self.ledger.book, &mut self.ledger.counters);
        let lines = &self.delivery.lines[..book.sessions.len()];
        counters.sessions.set(lines.iter().filter(|line| line.client.is_some()).count() as u64);
        counters.refused.set(self.delivery.listen.refused());
        counters.open_orders.set(book.orders.len() as u64);
        counters.held.set(book.kept.len() as u64);
        counters.venue_ready.set(self.ledger.venue_ready.into());
        counters.tripped.set(book.tripped.into());
        counters.journal_full.set(journal_full.into());
    }
}
