//! Orders, reports and positions.

use std::ffi::c_char;

use tickwire::market::{
    Execution, Hedge, NewOrder, Offset, OrderType, Price, ReplaceOrder, Side, TimeInForce,
};
use tickwire::order::Position;

use super::decimal::{price_in, price_out, tw_price};
use super::fields::{code, exchange_in, name_in, name_out};
use crate::boundary::{Failed, Growing, tw_bytes, tw_text};

/// An order's terms. With zero in the fields after `side`, it is a limit order for the day.
#[repr(C)]
pub struct tw_order {
    size: usize,
    /// Up to 16 characters.
    account: [c_char; 24],
    /// Up to 44 bytes.
    instrument: [c_char; 48],
    /// The worst price to trade at. A market or stop order has 0 or `TW_PRICE_ABSENT`.
    price: tw_price,
    /// Lots.
    quantity: u32,
    /// A `TW_SIDE_` code.
    side: u8,
    /// A `TW_EXCHANGE_` code, or one of your own from 128 up.
    exchange: u8,
    /// A `TW_OFFSET_` code.
    offset: u8,
    /// A `TW_HEDGE_` code.
    hedge: u8,
    /// The price that sets off a stop order. Any other has 0 or `TW_PRICE_ABSENT`.
    stop_price: tw_price,
    /// Microseconds after it is sent at which a gateway rejects it as stale, or 0 for never.
    time_to_live_us: u32,
    /// A `TW_ORDER_TYPE_` code.
    order_type: u8,
    /// A `TW_TIME_IN_FORCE_` code.
    time_in_force: u8,
}

// SAFETY: it starts with its size, and holds only integers.
unsafe impl Growing for tw_order {}

impl tw_order {
    #[inline(always)]
    pub(crate) fn of(order: &NewOrder) -> Self {
        Self {
            size: size_of::<Self>(),
            account: name_out(&order.account),
            instrument: name_out(&order.instrument),
            price: price_out(order.price),
            quantity: order.quantity,
            side: order.side.code(),
            exchange: order.exchange.code(),
            offset: order.offset.code(),
            hedge: order.hedge.code(),
            stop_price: price_out(order.stop_price),
            time_to_live_us: order.time_to_live_us,
            order_type: order.order_type.code(),
            time_in_force: order.time_in_force.code(),
        }
    }

    /// The price and the stop price. A 0 in one that this type of order lacks means none.
    #[inline(always)]
    fn prices(&self) -> Result<(Price, Price), Failed> {
        let kind = code!(OrderType, self.order_type)?;
        let price =
            |price, is_used| if is_used || price != 0 { price_in(price) } else { Price::ABSENT };
        Ok((
            price(self.price, matches!(kind, OrderType::LIMIT | OrderType::STOP_LIMIT)),
            price(self.stop_price, matches!(kind, OrderType::STOP | OrderType::STOP_LIMIT)),
        ))
    }

    #[inline(always)]
    pub(crate) fn get(&self) -> Result<NewOrder, Failed> {
        let (account, side) = (name_in(&self.account, "account")?, code!(Side, self.side)?);
        let (instrument, (price, stop_price)) =
            (name_in(&self.instrument, "instrument")?, self.prices()?);
        let mut order = NewOrder::limit(account, instrument, side, self.quantity, price);
        order.stop_price = stop_price;
        order.time_to_live_us = self.time_to_live_us;
        order.exchange = exchange_in(self.exchange)?;
        order.order_type = OrderType::from_code(self.order_type);
        order.time_in_force = code!(TimeInForce, self.time_in_force)?;
        order.offset = code!(Offset, self.offset)?;
        order.hedge = code!(Hedge, self.hedge)?;
        Ok(order)
    }

    /// The replace that gives an order these terms.
    #[inline(always)]
    pub(crate) fn replacing(&self, order_id: u64) -> Result<ReplaceOrder, Failed> {
        let (price, stop_price) = self.prices()?;
        let mut replace = ReplaceOrder::new(order_id, self.quantity, price);
        replace.stop_price = stop_price;
        replace.time_to_live_us = self.time_to_live_us;
        Ok(replace)
    }
}

/// One change to an order. It describes the order too, so it can be read with no earlier report.
#[repr(C)]
pub struct tw_report {
    /// The id that the order was sent with, or 0 for an order that was placed some other way.
    order_id: u64,
    /// The id of the order, cancel or replace that this is the first answer to, or 0.
    request_id: u64,
    /// When it happened, in nanoseconds since 1970 in UTC.
    time_ns: i64,
    /// The order's price.
    price: tw_price,
    /// The price of this fill.
    fill_price: tw_price,
    /// Lots in this fill.
    fill_quantity: u32,
    /// The order's total, in lots.
    quantity: u32,
    /// Lots filled so far. An order's end may count lots whose fills are still to be reported.
    filled: u32,
    /// Lots that may still fill. It is 0 once the order has ended.
    open: u32,
    /// The venue's own code for a rejection, or 0.
    venue_code: i32,
    /// A `TW_REPORT_` code.
    kind: u8,
    /// The `TW_RULE_` code of a rejection.
    rule: u8,
    exchange: u8,
    side: u8,
    offset: u8,
    hedge: u8,
    /// Whether this fill or bust may have been reported before, with the same trade id.
    is_possible_duplicate: bool,
    account: [c_char; 24],
    /// For a spread's fill, the leg's instrument. `side` is then the leg's too.
    instrument: [c_char; 48],
    exchange_order_id: [c_char; 32],
    trade_id: [c_char; 48],
    /// Why, in the words of the exchange or of the rule.
    reason: tw_text,
    /// Bytes from the venue's adapter.
    venue_bytes: tw_bytes,
}

impl tw_report {
    #[inline(always)]
    pub(crate) fn lend(execution: &Execution<'_>) -> Self {
        let report = &execution.report;
        Self {
            order_id: report.order_id,
            request_id: report.request_id,
            time_ns: report.time_ns,
            price: price_out(report.price),
            fill_price: price_out(report.fill_price),
            fill_quantity: report.fill_quantity,
            quantity: report.quantity,
            filled: report.filled,
            open: report.open,
            venue_code: report.venue_code,
            kind: report.kind.code(),
            rule: report.rule.code(),
            exchange: report.exchange.code(),
            side: report.side.code(),
            offset: report.offset.code(),
            hedge: report.hedge.code(),
            is_possible_duplicate: report.is_possible_duplicate(),
            account: name_out(&report.account),
            instrument: name_out(&report.instrument),
            exchange_order_id: name_out(&report.exchange_order_id),
            trade_id: name_out(&report.trade_id),
            reason: tw_text::lend(execution.reason),
            venue_bytes: tw_bytes::lend(execution.venue_bytes),
        }
    }
}

/// The lots that an account holds in an instrument. A venue that nets positions uses one side.
#[repr(C)]
pub struct tw_position {
    size: usize,
    account: [c_char; 24],
    instrument: [c_char; 48],
    long_today: u32,
    long_yesterday: u32,
    short_today: u32,
    short_yesterday: u32,
}

// SAFETY: it starts with its size, and holds only integers.
unsafe impl Growing for tw_position {}

impl tw_position {
    pub(crate) fn of(position: &Position) -> Self {
        Self {
            size: size_of::<Self>(),
            account: name_out(&position.account),
            instrument: name_out(&position.instrument),
            long_today: position.long_today,
            long_yesterday: position.long_yesterday,
            short_today: position.short_today,
            short_yesterday: position.short_yesterday,
        }
    }

    pub(crate) fn get(&self) -> Result<Position, Failed> {
        let account = name_in(&self.account, "account")?;
        let mut position = Position::new(account, name_in(&self.instrument, "instrument")?);
        position.long_today = self.long_today;
        position.long_yesterday = self.long_yesterday;
        position.short_today = self.short_today;
        position.short_yesterday = self.short_yesterday;
        Ok(position)
    }
}
