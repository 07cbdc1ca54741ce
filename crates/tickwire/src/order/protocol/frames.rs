//! The sizes and payloads of a session's frames, which both its ends share.

use zerocopy::little_endian::{I64, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::market::{ExchangeOrderId, NewOrder, Report, ReportKind};

/// The largest request in bytes, with its venue bytes.
pub(crate) const MAX_REQUEST_LEN: usize = 512;
/// An order frame's payload starts with the time at which it goes stale, on the gateway's clock.
pub(crate) const EXPIRY_LEN: usize = 8;
/// The most requests that a client leaves unanswered. A gateway skips ids by this at each login.
pub(crate) const WINDOW: usize = 1024;

/// The payload of a void frame: ids for which the journal has no request.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct Void {
    pub(crate) first: U64,
    pub(crate) last: U64,
    pub(crate) in_doubt: u8,
}

/// The payload of an accepted frame: what an order's first report adds to the order itself.
/// It fits one cache line, where the report takes three.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct Acceptance {
    pub(crate) id: U64,
    pub(crate) time_ns: I64,
    pub(crate) exchange_order_id: ExchangeOrderId,
}

impl Acceptance {
    /// The report that the gateway journals and the client delivers.
    #[inline(always)]
    pub(crate) fn report(&self, order: &NewOrder) -> Report {
        let mut report = Report::new(ReportKind::ACCEPTED, self.id.get(), order);
        (report.request_id, report.time_ns) = (self.id.get(), self.time_ns.get());
        report.exchange_order_id = self.exchange_order_id;
        report
    }
}
