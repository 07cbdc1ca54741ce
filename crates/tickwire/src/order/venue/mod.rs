//! What a team implements for its exchange.

mod answer;
mod paper;

pub(crate) use answer::What;
pub use answer::{Answer, Fill};
pub use paper::PaperVenue;

use crate::market::{ExchangeOrderId, NewOrder, Request};
use crate::order::Answers;

/// The adapter between a [`Gateway`](crate::order::Gateway) and an exchange or broker.
///
/// Its methods run on the gateway's thread and must not block. It answers through [`Answers`],
/// at once in [`submit`](Self::submit) or later in [`poll`](Self::poll). An [`Answer`] can be made
/// on any thread, such as a broker library's, and passed over a channel.
///
/// A gateway starts with its venue down, and holds new orders. After each login to the exchange,
/// give it every missed fill, working order and position, in any order, and then
/// [`Answer::ready`]. Give [`Answer::down`] when the connection is lost.
///
/// ```
/// use std::sync::mpsc::{Receiver, SyncSender};
/// use tickwire::market::Instruction;
/// use tickwire::order::{Answer, Answers, Submission, Venue};
///
/// struct Broker {
///     to_broker: SyncSender<(u128, Instruction)>,
///     from_broker: Receiver<Answer<'static>>,
/// }
///
/// impl Venue for Broker {
///     fn submit(&mut self, job: &Submission<'_>, answers: &mut Answers<'_>) {
///         if self.to_broker.try_send((job.reference, job.request.instruction)).is_err() {
///             answers.give(job.refusal(0, "the broker's queue is full"));
///         }
///     }
///
///     fn poll(&mut self, answers: &mut Answers<'_>) {
///         self.from_broker.try_iter().take(64).for_each(|answer| answers.give(answer));
///     }
/// }
/// ```
pub trait Venue {
    /// The adapter's own reference for the next new order, such as CTP's front, session and
    /// `OrderRef` packed together. It is journalled before the order leaves, and names the order
    /// in every answer, also after a restart.
    ///
    /// The default is `unique`, a rising number that this journal never gives twice.
    #[inline]
    fn reference(&mut self, unique: u64) -> u128 {
        unique.into()
    }

    /// Sends a request that is in the journal and has passed the risk gate. It is never submitted
    /// again. Cancels are submitted even while the venue is down: refuse what cannot be sent.
    fn submit(&mut self, job: &Submission<'_>, answers: &mut Answers<'_>);

    /// Gives what the exchange has said since the last call. It is called in every poll.
    fn poll(&mut self, answers: &mut Answers<'_>);
}

/// An order, cancel or replace for a [`Venue`] to send.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Submission<'a> {
    /// The adapter's reference for the order that this places, cancels or replaces.
    pub reference: u128,
    /// The request's sequence in the journal, for an exchange that wants an id for each cancel.
    pub sequence: u64,
    /// The session that sent it.
    pub session: &'a str,
    /// The session's id for it, or 0 for a cancel of the gateway's own.
    pub id: u64,
    /// What is asked.
    pub request: &'a Request<'a>,
    /// The order: the new one, or the one to cancel or replace, as it is now.
    pub order: &'a NewOrder,
    /// The exchange's id for that order, if it has one yet.
    pub exchange_order_id: ExchangeOrderId,
}

/// An order that a gateway holds to be open.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct OpenOrder<'a> {
    /// The adapter's reference for it.
    pub reference: u128,
    /// The session that sent it, or an empty string if it was placed some other way.
    pub session: &'a str,
    /// That session's id for it.
    pub id: u64,
    /// Its terms now.
    pub order: &'a NewOrder,
    /// Lots filled.
    pub filled: u32,
    /// The exchange's id for it, if it has one yet.
    pub exchange_order_id: ExchangeOrderId,
    /// Whether it is not known if it reached the exchange. It counts against the limits, across
    /// days, until an answer about it settles that.
    pub in_doubt: bool,
}
