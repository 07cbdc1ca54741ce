//! A venue that is written in C.

use std::cell::OnceCell;
use std::ffi::{c_char, c_void};

use tickwire::market::Instruction;
use tickwire::order::{Answers, Submission, Venue};

use super::answers::tw_answers;
use super::listing::tw_reference;
use crate::boundary::{Failed, Growing, given, invalid, tw_bytes, tw_text};
use crate::market::{name_out, tw_order};

/// What a gateway asks of its venue.
#[repr(u32)]
pub enum tw_request_kind {
    /// Place `order`.
    TW_REQUEST_NEW = 1,
    /// Cancel what is left of `order`.
    TW_REQUEST_CANCEL = 2,
    /// Give `order` the terms of `replacement`.
    TW_REQUEST_REPLACE = 3,
}

/// An order, cancel or replace for a venue to send.
#[repr(C)]
pub struct tw_submission {
    kind: tw_request_kind,
    /// The lots of the order that have filled.
    filled: u32,
    /// The adapter's reference for the order.
    reference: tw_reference,
    /// The request's sequence in the journal, which no other request has.
    sequence: u64,
    /// The sequence of the request that gave the order its terms: itself, or its last replace.
    order_sequence: u64,
    /// The session's id for the request, or 0 for a cancel of the gateway's own.
    id: u64,
    session: tw_text,
    /// The new order, or the one to cancel or replace as it is now.
    order: *const tw_order,
    /// For a replace, the order as it is to be. Otherwise it is null.
    replacement: *const tw_order,
    /// Bytes that the session sent for the adapter.
    venue_bytes: tw_bytes,
    /// The exchange's id for the order, if it has one yet.
    exchange_order_id: [c_char; 32],
}

/// The adapter between a gateway and an exchange or broker. Its functions run inside
/// `tw_gateway_poll`, and must not block.
///
/// A gateway starts with its venue down. After each login to the exchange, give it every missed
/// fill, then the working orders and positions, and then `tw_answers_give_ready`.
#[repr(C)]
pub struct tw_venue {
    size: usize,
    /// The first argument of each function. It must outlive the gateway.
    context: *mut c_void,
    /// Sends a request that is in the journal and has passed the risk gate. Cancels come even while
    /// the venue is down: answer `TW_ANSWER_LATER` to what cannot be sent now.
    submit: Option<
        extern "C" fn(context: *mut c_void, job: &tw_submission, answers: &tw_answers<'_, '_>),
    >,
    /// Gives what the exchange has said since the last call.
    poll: Option<extern "C" fn(context: *mut c_void, answers: &tw_answers<'_, '_>)>,
    /// The adapter's own reference for the next new order. If this is null, it is `unique`: a rising
    /// number below 2^63 that a journal never gives twice.
    reference: Option<extern "C" fn(context: *mut c_void, unique: u64) -> tw_reference>,
}

// SAFETY: it starts with its size, and zero is null in every field.
unsafe impl Growing for tw_venue {}

pub(super) struct CVenue {
    context: *mut c_void,
    submit: extern "C" fn(*mut c_void, &tw_submission, &tw_answers<'_, '_>),
    poll: extern "C" fn(*mut c_void, &tw_answers<'_, '_>),
    reference: Option<extern "C" fn(*mut c_void, u64) -> tw_reference>,
    refusal: OnceCell<String>,
}

impl CVenue {
    pub(super) fn new(venue: &tw_venue) -> Result<Self, Failed> {
        let (submit, poll) = (given(venue.submit, "submit")?, given(venue.poll, "poll")?);
        let tw_venue { context, reference, .. } = *venue;
        Ok(Self { context, submit, poll, reference, refusal: OnceCell::new() })
    }

    /// Fails if an answer has been refused since the last check.
    #[inline(always)]
    pub(super) fn check(&mut self) -> Result<(), Failed> {
        let Some(refusal) = self.refusal.take() else { return Ok(()) };
        Err(invalid(format_args!("an answer of the venue's was refused: {refusal}")))
    }
}

impl Venue for CVenue {
    #[inline]
    fn reference(&mut self, unique: u64) -> u128 {
        self.reference.map_or(unique.into(), |reference| reference(self.context, unique).into())
    }

    #[inline]
    fn submit(&mut self, job: &Submission<'_>, answers: &mut Answers<'_>) {
        let (kind, replacement) = match job.request.instruction {
            Instruction::New(_) => (tw_request_kind::TW_REQUEST_NEW, None),
            Instruction::Cancel(_) => (tw_request_kind::TW_REQUEST_CANCEL, None),
            Instruction::Replace(replace) => {
                let mut order = *job.order;
                (order.price, order.quantity) = (replace.price, replace.quantity);
                if !replace.stop_price.is_absent() {
                    order.stop_price = replace.stop_price;
                }
                (tw_request_kind::TW_REQUEST_REPLACE, Some(tw_order::of(&order)))
            }
            _ => {
                return answers
                    .give(job.refusal(0, "a venue in C cannot take this kind of request"));
            }
        };
        let order = tw_order::of(job.order);
        let job = tw_submission {
            kind,
            filled: job.filled,
            reference: job.reference.into(),
            sequence: job.sequence,
            order_sequence: job.order_sequence,
            id: job.id,
            session: tw_text::lend(job.session),
            order: &order,
            replacement: replacement.as_ref().map_or(std::ptr::null(), |it| it),
            venue_bytes: tw_bytes::lend(job.request.venue_bytes),
            exchange_order_id: name_out(&job.exchange_order_id),
        };
        tw_answers::lend(answers, &self.refusal, |lent| (self.submit)(self.context, &job, lent));
    }

    #[inline]
    fn poll(&mut self, answers: &mut Answers<'_>) {
        tw_answers::lend(answers, &self.refusal, |lent| (self.poll)(self.context, lent));
    }
}
