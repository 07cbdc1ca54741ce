//! What a venue tells its gateway.

use std::borrow::Cow;

use super::Submission;
use crate::clock::Timestamp;
use crate::market::{
    Account, Exchange, ExchangeOrderId, Instruction, Instrument, NewOrder, Offset, Price, Side,
    TradeId, TradingDay,
};
use crate::order::Position;

/// One trade of one order, as the exchange reports it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Fill {
    /// The exchange's id for it. A fill with the reference and id of one from today or from the
    /// last trading day is a repeat, and is ignored. One with an empty id always counts.
    pub trade_id: TradeId,
    /// Whose it is.
    pub account: Account,
    /// What traded.
    pub instrument: Instrument,
    /// Where it traded.
    pub exchange: Exchange,
    /// Whether the account bought or sold.
    pub side: Side,
    /// Which position it changes. If this is left as `NET`, the order's own offset is used.
    pub offset: Offset,
    /// Lots.
    pub quantity: u32,
    /// The price.
    pub price: Price,
}

impl Fill {
    /// A fill whose exchange and offset are not given.
    #[inline]
    pub fn new(
        trade_id: TradeId,
        account: Account,
        instrument: Instrument,
        side: Side,
        quantity: u32,
        price: Price,
    ) -> Self {
        let (exchange, offset) = (Exchange::UNKNOWN, Offset::NET);
        Self { trade_id, account, instrument, exchange, side, offset, quantity, price }
    }

    /// A fill of `order`.
    #[inline]
    pub fn of(order: &NewOrder, trade_id: TradeId, quantity: u32, price: Price) -> Self {
        let NewOrder { account, instrument, exchange, side, offset, .. } = *order;
        Self { trade_id, account, instrument, exchange, side, offset, quantity, price }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum What {
    Accepted(ExchangeOrderId),
    Rejected,
    NotReceived,
    Fill(Fill),
    Cancelled,
    Expired,
    CancelRejected,
    Replaced,
    ReplaceRejected,
    Working(NewOrder, u32, ExchangeOrderId),
    Position(Position),
    NewDay(TradingDay),
    Ready,
    Down,
}

/// One thing that a [`Venue`](super::Venue) has to say. An order is named by its reference.
///
/// Repeats do no harm. A fill, a cancel or an expiry also accepts an order that has had no answer.
/// Any answer about an order that is in doubt settles it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Answer<'a> {
    pub(crate) reference: u128,
    pub(crate) what: What,
    pub(crate) code: i32,
    pub(crate) reason: Cow<'a, str>,
    pub(crate) venue_bytes: Cow<'a, [u8]>,
    pub(crate) time: Option<Timestamp>,
}

impl<'a> Answer<'a> {
    #[inline(always)]
    const fn new(reference: u128, what: What) -> Self {
        let (reason, venue_bytes) = (Cow::Borrowed(""), Cow::Borrowed([].as_slice()));
        Self { reference, what, code: 0, reason, venue_bytes, time: None }
    }

    fn refusal(reference: u128, what: What, code: i32, reason: Cow<'a, str>) -> Self {
        Self { code, reason, ..Self::new(reference, what) }
    }

    /// The exchange has the order.
    #[inline(always)]
    pub const fn accepted(reference: u128, exchange_order_id: ExchangeOrderId) -> Self {
        Self::new(reference, What::Accepted(exchange_order_id))
    }

    /// The order was refused, with the exchange's code and reason.
    pub fn rejected(reference: u128, code: i32, reason: impl Into<Cow<'a, str>>) -> Self {
        Self::refusal(reference, What::Rejected, code, reason.into())
    }

    /// An order that is in doubt never reached the exchange, and never will.
    pub const fn not_received(reference: u128) -> Self {
        Self::new(reference, What::NotReceived)
    }

    /// An order traded. It need not be one that the gateway sent.
    #[inline]
    pub const fn fill(reference: u128, fill: Fill) -> Self {
        Self::new(reference, What::Fill(fill))
    }

    /// What was left of the order has been cancelled, on request or not. Give its fills first
    /// where you can: until then the gateway counts too small a position.
    #[inline]
    pub const fn cancelled(reference: u128) -> Self {
        Self::new(reference, What::Cancelled)
    }

    /// What was left of the order has expired.
    pub const fn expired(reference: u128) -> Self {
        Self::new(reference, What::Expired)
    }

    /// A cancel of the order was refused.
    pub fn cancel_rejected(reference: u128, code: i32, reason: impl Into<Cow<'a, str>>) -> Self {
        Self::refusal(reference, What::CancelRejected, code, reason.into())
    }

    /// The order has the terms that its replace asked for.
    pub const fn replaced(reference: u128) -> Self {
        Self::new(reference, What::Replaced)
    }

    /// A replace of the order was refused.
    pub fn replace_rejected(reference: u128, code: i32, reason: impl Into<Cow<'a, str>>) -> Self {
        Self::refusal(reference, What::ReplaceRejected, code, reason.into())
    }

    /// The exchange has this order working, with `filled` lots done. One that the gateway does not
    /// know, such as one placed by hand, counts against the limits from then on.
    pub const fn working(
        reference: u128,
        order: NewOrder,
        filled: u32,
        id: ExchangeOrderId,
    ) -> Self {
        Self::new(reference, What::Working(order, filled, id))
    }

    /// The exchange's position. It includes every fill that is given before it takes effect, which
    /// is at [`ready`](Self::ready), or at once if the venue is ready.
    pub const fn position(position: Position) -> Self {
        Self::new(0, What::Position(position))
    }

    /// The trading day. A later day than the gateway's rolls it, as
    /// [`Gateway::roll_day`](crate::order::Gateway::roll_day) does. Give it before that day's fills.
    pub const fn trading_day(day: TradingDay) -> Self {
        Self::new(0, What::NewDay(day))
    }

    /// Everything since the login has been given, and orders may go. A position that was not given
    /// is flat, and a working order that was not given has been cancelled.
    pub const fn ready() -> Self {
        Self::new(0, What::Ready)
    }

    /// The connection to the exchange is lost. Every request that has had no answer is in doubt.
    pub const fn down() -> Self {
        Self::new(0, What::Down)
    }

    /// Gives the report a reason in words. Its first 255 bytes are kept.
    pub fn with_reason(self, reason: impl Into<Cow<'a, str>>) -> Self {
        Self { reason: reason.into(), ..self }
    }

    /// Gives the report bytes of the venue's own. The first 256 are kept.
    pub fn with_venue_bytes(self, bytes: impl Into<Cow<'a, [u8]>>) -> Self {
        Self { venue_bytes: bytes.into(), ..self }
    }

    /// Gives the report the exchange's time, in place of the gateway's.
    pub fn with_time(self, time: Timestamp) -> Self {
        Self { time: Some(time), ..self }
    }
}

impl Submission<'_> {
    /// The answer that refuses this request, whichever kind it is.
    pub fn refusal<'a>(&self, code: i32, reason: impl Into<Cow<'a, str>>) -> Answer<'a> {
        let what = match self.request.instruction {
            Instruction::New(_) => What::Rejected,
            Instruction::Cancel(_) => What::CancelRejected,
            Instruction::Replace(_) => What::ReplaceRejected,
        };
        Answer::refusal(self.reference, what, code, reason.into())
    }
}
