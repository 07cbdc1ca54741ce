//! The execution report: what became of an order.

use std::mem::offset_of;

use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::envelope::{Envelope, REPORT};
use super::{Account, ExchangeOrderId, Hedge, NewOrder, Offset, ReportKind, Rule, Side, TradeId};
use crate::market::{Exchange, Instrument, MarketError, Price};

/// One change to an order. It describes the order too, so it can be read with no earlier report.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
#[non_exhaustive]
pub struct Report {
    /// The id that the order was sent with, or 0 for an order that was placed some other way.
    pub order_id: u64,
    /// The id of the order, cancel or replace that this is the first answer to, or 0.
    pub request_id: u64,
    /// When it happened, in nanoseconds since 1970 in UTC.
    pub time_ns: i64,
    /// The order's price.
    pub price: Price,
    /// The order's total, in lots.
    pub quantity: u32,
    /// Lots filled so far. An order's end may count lots whose fills are still to be reported.
    pub filled: u32,
    /// Lots that may still fill. It is 0 once the order has ended.
    pub open: u32,
    /// The venue's own code for a rejection, or 0.
    pub venue_code: i32,
    /// What happened.
    pub kind: ReportKind,
    /// The rule behind a rejection.
    pub rule: Rule,
    /// Where the order trades.
    pub exchange: Exchange,
    /// Buy or sell.
    pub side: Side,
    /// Whether the order opens or closes a position.
    pub offset: Offset,
    /// The order's declared purpose.
    pub hedge: Hedge,
    flags: u8,
    reserved: u8,
    /// Whose order it is.
    pub account: Account,
    /// What it trades.
    pub instrument: Instrument,
    /// The exchange's id for the order, once it has one.
    pub exchange_order_id: ExchangeOrderId,
    /// Lots in this fill.
    pub fill_quantity: u32,
    /// The price of this fill.
    pub fill_price: Price,
    /// The exchange's id for this fill.
    pub trade_id: TradeId,
}

const POSSIBLE_DUPLICATE: u8 = 1;

/// A report with no fill ends here on the wire.
const SHORT_LEN: usize = offset_of!(Report, fill_quantity);

impl Report {
    /// A report about an order of which nothing has filled.
    #[inline]
    pub fn new(kind: ReportKind, order_id: u64, order: &NewOrder) -> Self {
        let ended = matches!(
            kind,
            ReportKind::REJECTED
                | ReportKind::CANCELLED
                | ReportKind::EXPIRED
                | ReportKind::NOT_APPLIED
        );
        Self {
            order_id,
            kind,
            price: order.price,
            quantity: order.quantity,
            open: if ended { 0 } else { order.quantity },
            exchange: order.exchange,
            side: order.side,
            offset: order.offset,
            hedge: order.hedge,
            account: order.account,
            instrument: order.instrument,
            ..Self::default()
        }
    }

    /// Whether this fill or bust may have been reported before, under another sequence, because the
    /// gateway's journal has lost records. If so, it has the same trade id, side and instrument.
    #[inline]
    pub fn is_possible_duplicate(&self) -> bool {
        self.flags & POSSIBLE_DUPLICATE != 0
    }

    #[inline]
    #[cfg(feature = "gateway")]
    pub(crate) fn set_possible_duplicate(&mut self, is: bool) {
        self.flags = self.flags & !POSSIBLE_DUPLICATE | if is { POSSIBLE_DUPLICATE } else { 0 };
    }

    #[inline]
    fn has_fill(&self) -> bool {
        self.fill_quantity != 0 || !self.fill_price.is_absent() || !self.trade_id.is_empty()
    }
}

/// A report as it travels, with the reason in words and any bytes of the venue's own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Execution<'a> {
    /// What happened.
    pub report: Report,
    /// Why, in the words of the exchange or of the rule. The wire carries its first 255 bytes.
    pub reason: &'a str,
    /// Bytes from the venue's adapter.
    pub venue_bytes: &'a [u8],
}

impl<'a> Execution<'a> {
    /// The same report with this reason.
    #[inline]
    #[must_use]
    pub const fn with_reason(self, reason: &'a str) -> Self {
        Self { reason, ..self }
    }

    /// The same report with these bytes from the venue.
    #[inline]
    #[must_use]
    pub const fn with_venue_bytes(self, venue_bytes: &'a [u8]) -> Self {
        Self { venue_bytes, ..self }
    }

    /// Its size on the wire, in bytes.
    #[inline]
    pub fn encoded_len(&self) -> usize {
        self.envelope(if self.report.has_fill() { size_of::<Report>() } else { SHORT_LEN }).len()
    }

    /// Writes it at the start of `buffer`, and returns its size.
    ///
    /// # Panics
    /// If `buffer` is shorter than [`encoded_len`](Self::encoded_len).
    #[inline]
    pub fn encode(&self, buffer: &mut [u8]) -> usize {
        if self.report.has_fill() {
            self.envelope(size_of::<Report>()).write(buffer)
        } else {
            self.envelope(SHORT_LEN).write(buffer)
        }
    }

    /// The report in `bytes`, or `None` for a kind of payload that this build does not know.
    /// A newer sender's fields are ignored, and a reason ends before any byte that is not UTF-8.
    ///
    /// # Errors
    /// If `bytes` is cut short.
    #[inline(always)]
    pub fn decode(bytes: &'a [u8]) -> Result<Option<Self>, MarketError> {
        let envelope = Envelope::read(bytes, "a report")?;
        let mut report = Report::default();
        match (envelope.kind, envelope.fields.len()) {
            (REPORT, SHORT_LEN) => {
                report.as_mut_bytes()[..SHORT_LEN].copy_from_slice(envelope.fields);
            }
            (REPORT, _) => report = envelope.fields("a report")?,
            _ => return Ok(None),
        }
        let reason = match envelope.reason {
            [] => "",
            text => text.utf8_chunks().next().map_or("", |chunk| chunk.valid()),
        };
        Ok(Some(Self { report, reason, venue_bytes: envelope.venue }))
    }

    #[inline(always)]
    fn envelope(&self, fields_len: usize) -> Envelope<'_> {
        let reason = self.reason.as_bytes();
        Envelope {
            kind: REPORT,
            fields: &self.report.as_bytes()[..fields_len],
            reason: &reason[..reason.len().min(u8::MAX.into())],
            venue: self.venue_bytes,
        }
    }
}

impl From<Report> for Execution<'_> {
    #[inline]
    fn from(report: Report) -> Self {
        Self { report, reason: "", venue_bytes: &[] }
    }
}
