//! Reads an ExecutionReport, in either version.

use quickfix_tokio::{Message, Tag};
use tickwire::market::{Account, ExchangeOrderId, Instrument, Price, Side, TradeId};
use tickwire::order::Fill;
use twox_hash::XxHash3_64;

use crate::outbound::{ACCOUNT, CL_ORD_ID, ClOrdId, ORDER_ID, ORIG_CL_ORD_ID, SIDE, SYMBOL};

const CUM_QTY: Tag = 14;
const EXEC_ID: Tag = 17;
const EXEC_REF_ID: Tag = 19;
const EXEC_TRANS_TYPE: Tag = 20;
const LAST_PX: Tag = 31;
const LAST_QTY: Tag = 32;
const EXEC_TYPE: Tag = 150;
const MULTI_LEG_REPORTING_TYPE: Tag = 442;

/// What an ExecutionReport says has happened.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum News {
    New,
    Rejected,
    Cancelled,
    Expired,
    Replaced,
    Trade,
    Bust,
    Correction,
    /// Something that changes nothing here, such as a pending cancel.
    Other,
}

/// A message's fields, as text.
#[derive(Clone, Copy)]
pub(crate) struct Fields<'a>(pub(crate) &'a Message);

impl<'a> Fields<'a> {
    /// A field, or an empty string if it is absent or is not UTF-8.
    pub(crate) fn text(self, tag: Tag) -> &'a str {
        self.0.body.get_raw(tag).and_then(|it| str::from_utf8(it).ok()).unwrap_or_default()
    }

    pub(crate) fn news(self) -> News {
        match (self.text(EXEC_TRANS_TYPE), self.text(EXEC_TYPE)) {
            // A spread's position is that of its legs, which have reports of their own.
            (_, "1" | "2" | "F" | "G" | "H") if self.text(MULTI_LEG_REPORTING_TYPE) == "3" => {
                News::Other
            }
            ("1", _) | (_, "H") => News::Bust,
            ("2", _) | (_, "G") => News::Correction,
            ("3", _) => News::Other,
            (_, "0") => News::New,
            (_, "1" | "2" | "F") => News::Trade,
            (_, "4") => News::Cancelled,
            (_, "5") => News::Replaced,
            (_, "8") => News::Rejected,
            (_, "C") => News::Expired,
            _ => News::Other,
        }
    }

    /// The request that it answers, if the gateway sent that.
    pub(crate) fn request(self) -> Option<ClOrdId> {
        ClOrdId::parse(self.text(CL_ORD_ID))
    }

    /// The ClOrdID that its order had, if the gateway sent that.
    pub(crate) fn order(self) -> Option<ClOrdId> {
        ClOrdId::parse(self.text(ORIG_CL_ORD_ID)).or(self.request())
    }

    /// Its order's reference. One that was placed some other way gets a number that none of ours has.
    pub(crate) fn reference(self) -> u128 {
        let foreign = || 1 << 127 | u128::from(XxHash3_64::oneshot(self.text(ORDER_ID).as_bytes()));
        self.order().map_or_else(foreign, |id| id.reference)
    }

    /// The OrderID, or an empty one if it is too long to keep.
    pub(crate) fn order_id(self) -> ExchangeOrderId {
        self.text(ORDER_ID).parse().unwrap_or_default()
    }

    pub(crate) fn cum_qty(self) -> u32 {
        self.lots(CUM_QTY).unwrap_or(0)
    }

    fn lots(self, tag: Tag) -> Option<u32> {
        let (whole, fraction) = self.text(tag).split_once('.').unwrap_or((self.text(tag), ""));
        whole.parse().ok().filter(|_| fraction.bytes().all(|digit| digit == b'0'))
    }

    /// An id that is too long to keep stands as its hash.
    fn trade_id(self, tag: Tag) -> Result<TradeId, Tag> {
        let raw = self.0.body.get_raw(tag).filter(|it| !it.is_empty()).ok_or(tag)?;
        Ok(self.text(tag).parse().unwrap_or_else(|_| XxHash3_64::oneshot(raw).into()))
    }

    /// The trade that a bust or a correction is about.
    pub(crate) fn original(self) -> Result<TradeId, Tag> {
        self.trade_id(EXEC_REF_ID)
    }

    /// The trade, with its order's account and instrument where they are known.
    ///
    /// # Errors
    /// The tag that is missing or cannot be read.
    pub(crate) fn fill(
        self,
        account: Option<Account>,
        instrument: Option<Instrument>,
    ) -> Result<Fill, Tag> {
        let account = account.or(self.text(ACCOUNT).parse().ok()).ok_or(ACCOUNT)?;
        let instrument = instrument.filter(|_| self.text(MULTI_LEG_REPORTING_TYPE) != "2");
        let instrument = instrument.or(self.text(SYMBOL).parse().ok()).ok_or(SYMBOL)?;
        let side = match self.text(SIDE) {
            "1" | "3" => Side::BUY,
            "2" | "4" | "5" | "6" => Side::SELL,
            _ => return Err(SIDE),
        };
        let price = self.text(LAST_PX);
        let rounded = || price.parse().map_or(Price::ABSENT, Price::from_f64);
        let (price, lots) = (price.parse().unwrap_or_else(|_| rounded()), self.lots(LAST_QTY));
        let (id, lots) = match self.news() {
            News::Bust => (self.original()?, lots.unwrap_or(0)),
            _ => (self.trade_id(EXEC_ID)?, lots.ok_or(LAST_QTY)?),
        };
        Ok(Fill::new(id, account, instrument, side, lots, price))
    }
}
