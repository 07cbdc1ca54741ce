//! What a gateway asks of its venue.

use std::borrow::Cow;

use super::Answer;
use crate::market::{ExchangeOrderId, Instruction, NewOrder, Request};

/// An order, cancel or replace for a [`Venue`](super::Venue) to send.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Submission<'a> {
    /// The adapter's reference for the order that this places, cancels or replaces.
    pub reference: u128,
    /// The request's sequence in the journal, which no other request has.
    pub sequence: u64,
    /// The session that sent it.
    pub session: &'a str,
    /// The session's id for it, or 0 for a cancel of the gateway's own.
    pub id: u64,
    /// What is asked.
    pub request: &'a Request<'a>,
    /// The order: the new one, or the one to cancel or replace, as it is now.
    pub order: &'a NewOrder,
    /// The sequence of the request that gave that order its terms: itself, or its last replace.
    pub order_sequence: u64,
    /// The lots of that order that have filled.
    pub filled: u32,
    /// The exchange's id for that order, if it has one yet.
    pub exchange_order_id: ExchangeOrderId,
}

impl Submission<'_> {
    /// The answer that refuses this request, whichever kind it is.
    pub fn refusal<'a>(&self, code: i32, reason: impl Into<Cow<'a, str>>) -> Answer<'a> {
        let answer = match self.request.instruction {
            Instruction::New(_) => Answer::rejected(self.reference, code, reason),
            Instruction::Cancel(_) => Answer::cancel_rejected(self.reference, code, reason),
            Instruction::Replace(_) => Answer::replace_rejected(self.reference, code, reason),
        };
        answer.for_request(self.sequence)
    }

    /// The answer that puts this request off. See [`Answer::later`].
    pub fn later(&self) -> Answer<'static> {
        Answer::later(self.reference, self.sequence)
    }
}
