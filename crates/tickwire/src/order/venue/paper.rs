//! A venue with no exchange behind it.

use super::{Answer, Answers, Fill, Submission, Venue};
use crate::market::{Instruction, NewOrder, Price, Side, TimeInForce};

/// A pretend exchange for trials and tests, which answers at once. No order goes anywhere.
///
/// Every instrument is offered at one price and bid at another, for a fixed number of lots each
/// time. An order that reaches that price fills there, in part if it is larger. The rest works
/// until it is cancelled, unless its time in force says otherwise. A working order never fills.
///
/// It keeps nothing itself. After a restart it agrees with the gateway's journal, and says that the
/// orders in doubt have expired, and so has any open order whose time in force lets nothing rest.
#[derive(Clone, Debug)]
pub struct PaperVenue {
    bid: Price,
    ask: Price,
    depth: u32,
    is_ready: bool,
}

impl PaperVenue {
    /// A market that bids and offers `depth` lots at these prices. Either may be absent.
    pub fn new(bid: Price, ask: Price, depth: u32) -> Self {
        Self { bid, ask, depth, is_ready: false }
    }

    /// Trades what it can of the `open` lots of an order.
    #[inline]
    fn trade(&self, job: &Submission<'_>, order: &NewOrder, open: u32, answers: &mut Answers<'_>) {
        let (price, reaches) = match order.side {
            Side::BUY => (self.ask, order.price >= self.ask),
            _ => (self.bid, order.price <= self.bid),
        };
        let is_live = order.stop_price.is_absent() && !price.is_absent();
        let fits = order.time_in_force != TimeInForce::FILL_OR_KILL || open <= self.depth;
        let trades = is_live && fits && (reaches || order.price.is_absent());
        let lots = if trades { open.min(self.depth) } else { 0 };
        if lots > 0 {
            answers.give(Answer::fill(
                job.reference,
                Fill::of(order, job.sequence.into(), lots, price),
            ));
        }
        if lots < open && !order.rests() {
            answers.give(Answer::cancelled(job.reference));
        }
    }

    #[cold]
    fn log_in(&mut self, answers: &mut Answers<'_>) {
        // A kill can fall between the acceptance of an order that cannot rest and its end.
        let orders = answers.open_orders().map(|open| match open.in_doubt || !open.order.rests() {
            true => Answer::expired(open.reference).with_reason("the paper venue restarted"),
            false => {
                Answer::working(open.reference, *open.order, open.filled, open.exchange_order_id)
            }
        });
        let known: Vec<_> = orders.chain(answers.positions().map(Answer::position)).collect();
        known.into_iter().chain([Answer::ready()]).for_each(|answer| answers.give(answer));
        self.is_ready = true;
    }
}

/// A market that bids 99 and offers 101, for 5 lots.
impl Default for PaperVenue {
    fn default() -> Self {
        Self::new(Price::from_int(99), Price::from_int(101), 5)
    }
}

impl Venue for PaperVenue {
    #[inline]
    fn submit(&mut self, job: &Submission<'_>, answers: &mut Answers<'_>) {
        match &job.request.instruction {
            Instruction::New(order) => {
                answers.give(Answer::accepted(job.reference, job.sequence.into()));
                self.trade(job, order, order.quantity, answers);
            }
            Instruction::Cancel(_) => answers.give(Answer::cancelled(job.reference)),
            Instruction::Replace(_) => {
                answers.give(Answer::replaced(job.reference));
                if let Some(open) = answers.open_order(job.reference) {
                    let (order, lots) = (*open.order, open.order.quantity - open.filled);
                    self.trade(job, &order, lots, answers);
                }
            }
        }
    }

    #[inline]
    fn poll(&mut self, answers: &mut Answers<'_>) {
        if !self.is_ready {
            self.log_in(answers);
        }
    }
}
