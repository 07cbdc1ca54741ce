//! What a strategy asks for: a new order, a cancel or a replace.

use std::time::Duration;

use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::envelope::{CANCEL, Envelope, NEW, REPLACE};
use super::{Account, Hedge, Offset, OrderType, Side, TimeInForce};
use crate::market::{Exchange, Instrument, MarketError, Price};

/// A new order. Start from [`limit`](Self::limit) or [`market`](Self::market), then set fields.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
#[non_exhaustive]
pub struct NewOrder {
    /// The worst price to trade at. It is absent in a market or stop order.
    pub price: Price,
    /// The price that sets off a stop order. It is absent in any other.
    pub stop_price: Price,
    /// Lots.
    pub quantity: u32,
    /// Microseconds after it is sent at which a gateway rejects it as stale, or 0 for never.
    pub time_to_live_us: u32,
    /// Whose order it is.
    pub account: Account,
    /// What to trade.
    pub instrument: Instrument,
    /// Where to trade it.
    pub exchange: Exchange,
    /// Buy or sell.
    pub side: Side,
    /// How it is priced.
    pub order_type: OrderType,
    /// How long it works.
    pub time_in_force: TimeInForce,
    /// Whether it opens or closes a position.
    pub offset: Offset,
    /// Its declared purpose.
    pub hedge: Hedge,
    reserved: [u8; 2],
}

impl NewOrder {
    /// A limit order for the day.
    #[inline]
    pub fn limit(
        account: Account,
        instrument: Instrument,
        side: Side,
        quantity: u32,
        price: Price,
    ) -> Self {
        Self { account, instrument, side, quantity, price, ..Self::default() }
    }

    /// A market order that fills what it can at once.
    #[inline]
    pub fn market(account: Account, instrument: Instrument, side: Side, quantity: u32) -> Self {
        Self {
            order_type: OrderType::MARKET,
            time_in_force: TimeInForce::IMMEDIATE_OR_CANCEL,
            ..Self::limit(account, instrument, side, quantity, Price::ABSENT)
        }
    }

    /// Whether it stays in the book if it cannot trade at once.
    #[inline(always)]
    #[cfg(feature = "gateway")]
    pub(crate) fn rests(&self) -> bool {
        matches!(self.time_in_force, TimeInForce::DAY | TimeInForce::GOOD_TILL_CANCEL)
    }

    /// The same order with a time to live, held to between a microsecond and 71 minutes.
    #[inline]
    #[must_use]
    pub fn with_time_to_live(self, time: Duration) -> Self {
        Self { time_to_live_us: time.as_micros().clamp(1, u32::MAX.into()) as u32, ..self }
    }
}

/// Cancels what is left of an order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
#[non_exhaustive]
pub struct CancelOrder {
    /// The id that the order was sent with.
    pub order_id: u64,
}

impl CancelOrder {
    /// Cancels the order with this id.
    #[inline]
    pub const fn new(order_id: u64) -> Self {
        Self { order_id }
    }
}

/// Changes an order's price and quantity. It keeps its id, its account and its other terms.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
#[non_exhaustive]
pub struct ReplaceOrder {
    /// The id that the order was sent with.
    pub order_id: u64,
    /// The new price.
    pub price: Price,
    /// The new stop price, or absent to keep the old one.
    pub stop_price: Price,
    /// The new total in lots, with those already filled.
    pub quantity: u32,
    /// Microseconds after it is sent at which a gateway rejects it as stale, or 0 for never.
    pub time_to_live_us: u32,
}

impl ReplaceOrder {
    /// Gives the order with this id a new total quantity and price.
    #[inline]
    pub const fn new(order_id: u64, quantity: u32, price: Price) -> Self {
        Self { order_id, price, stop_price: Price::ABSENT, quantity, time_to_live_us: 0 }
    }
}

/// One of the things that can be asked of a venue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Instruction {
    /// Place an order.
    New(NewOrder),
    /// Cancel one.
    Cancel(CancelOrder),
    /// Change one.
    Replace(ReplaceOrder),
}

/// An order, cancel or replace as it travels, with any bytes that are meant for the venue alone.
///
/// ```
/// use tickwire::market::{NewOrder, Request, Side};
///
/// let order = NewOrder::limit("8001".parse()?, "ru1901".parse()?, Side::BUY, 2, "12295".parse()?);
/// let request = Request::from(order).with_venue_bytes(b"desk=7");
/// let mut buffer = [0; 256];
/// let len = request.encode(&mut buffer);
/// assert_eq!(Request::decode(&buffer[..len])?, Some(request));
/// # Ok::<(), tickwire::market::MarketError>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Request<'a> {
    /// What is asked.
    pub instruction: Instruction,
    /// Bytes that only the venue's adapter reads.
    pub venue_bytes: &'a [u8],
}

impl<'a> Request<'a> {
    /// The same instruction with these bytes for the venue.
    #[inline]
    #[must_use]
    pub const fn with_venue_bytes(self, venue_bytes: &[u8]) -> Request<'_> {
        Request { instruction: self.instruction, venue_bytes }
    }

    /// Its size on the wire, in bytes.
    #[inline]
    pub fn encoded_len(&self) -> usize {
        self.with_envelope(|envelope| envelope.len())
    }

    /// Writes it at the start of `buffer`, and returns its size.
    ///
    /// # Panics
    /// If `buffer` is shorter than [`encoded_len`](Self::encoded_len).
    #[inline(always)]
    pub fn encode(&self, buffer: &mut [u8]) -> usize {
        self.with_envelope(
            #[inline(always)]
            |envelope| envelope.write(buffer),
        )
    }

    /// The request in `bytes`, or `None` for a kind that this build does not know.
    /// A newer sender's fields are ignored.
    ///
    /// # Errors
    /// If `bytes` is cut short.
    #[inline(always)]
    pub fn decode(bytes: &'a [u8]) -> Result<Option<Self>, MarketError> {
        let envelope = Envelope::read(bytes, "an order")?;
        let instruction = match envelope.kind {
            NEW => Instruction::New(envelope.fields("a new order")?),
            CANCEL => Instruction::Cancel(envelope.fields("a cancel")?),
            REPLACE => Instruction::Replace(envelope.fields("a replace")?),
            _ => return Ok(None),
        };
        Ok(Some(Self { instruction, venue_bytes: envelope.venue }))
    }

    #[inline(always)]
    fn with_envelope<T>(&self, then: impl FnOnce(Envelope<'_>) -> T) -> T {
        let wrap = |kind, fields| Envelope { kind, fields, reason: &[], venue: self.venue_bytes };
        match &self.instruction {
            Instruction::New(order) => then(wrap(NEW, order.as_bytes())),
            Instruction::Cancel(cancel) => then(wrap(CANCEL, cancel.as_bytes())),
            Instruction::Replace(replace) => then(wrap(REPLACE, replace.as_bytes())),
        }
    }
}

macro_rules! request_from {
    ($($variant:ident($type:ty)),+) => {$(
        impl From<$type> for Request<'_> {
            #[inline]
            fn from(fields: $type) -> Self {
                Self { instruction: Instruction::$variant(fields), venue_bytes: &[] }
            }
        }
    )+};
}

request_from!(New(NewOrder), Cancel(CancelOrder), Replace(ReplaceOrder));
