//! The messages that the adapter sends.

use quickfix_tokio::{Message, Tag, UtcTimestamp};
use tickwire::market::{ExchangeOrderId, NewOrder, Offset, OrderType, Side, TimeInForce};

use crate::FixSettings;
use crate::cl_ord_id::ClOrdId;
use crate::saved::{Pending, step};

pub(crate) const ACCOUNT: Tag = 1;
pub(crate) const CL_ORD_ID: Tag = 11;
const HANDL_INST: Tag = 21;
pub(crate) const ORDER_ID: Tag = 37;
pub(crate) const ORDER_QTY: Tag = 38;
pub(crate) const ORD_TYPE: Tag = 40;
pub(crate) const ORIG_CL_ORD_ID: Tag = 41;
pub(crate) const PRICE: Tag = 44;
pub(crate) const SIDE: Tag = 54;
pub(crate) const SYMBOL: Tag = 55;
pub(crate) const TIME_IN_FORCE: Tag = 59;
const TRANSACT_TIME: Tag = 60;
const POSITION_EFFECT: Tag = 77;
const RAW_DATA_LENGTH: Tag = 95;
const RAW_DATA: Tag = 96;
pub(crate) const STOP_PX: Tag = 99;
const USERNAME: Tag = 553;
const PASSWORD: Tag = 554;
pub(crate) const STATUS_REQUEST: &str = "H";

/// An order as the counterpart knows it.
pub(crate) struct Placed<'a> {
    pub(crate) order: &'a NewOrder,
    pub(crate) cl_ord_id: String,
    pub(crate) id: ExchangeOrderId,
}

/// A message with the fields that name an order's account, instrument and side.
fn about(msg_type: &str, placed: &Placed<'_>) -> Message {
    let (mut message, order) = (Message::with_type(msg_type), placed.order);
    if msg_type != "D" && !placed.id.is_empty() {
        message.set(ORDER_ID, placed.id.as_str());
    }
    message.set(ACCOUNT, order.account.as_str());
    message.set(SYMBOL, order.instrument.as_str());
    message.set(SIDE, if order.side == Side::BUY { '1' } else { '2' });
    message
}

pub(crate) fn status_request(placed: &Placed<'_>) -> Message {
    let mut message = about(STATUS_REQUEST, placed);
    message.set(CL_ORD_ID, placed.cl_ord_id.as_str());
    message
}

/// The message for a request about `placed`.
pub(crate) fn request(pending: &Pending, placed: &Placed<'_>) -> Message {
    let order = placed.order;
    let msg_type = match pending.step {
        step::NEW | step::NEW_TO_REPLACE => "D",
        step::REPLACE => "G",
        _ => "F",
    };
    let (mut message, is_first_half) =
        (about(msg_type, placed), pending.step == step::CANCEL_TO_REPLACE);
    message.set(CL_ORD_ID, ClOrdId { is_first_half, ..pending.id() }.to_string());
    if msg_type != "D" {
        message.set(ORIG_CL_ORD_ID, placed.cl_ord_id.as_str());
    }
    message.set(TRANSACT_TIME, UtcTimestamp::now());
    message.set(ORDER_QTY, if msg_type == "F" { order.quantity } else { pending.quantity });
    if msg_type != "F" {
        add_terms(&mut message, pending, order);
    }
    message
}

fn add_terms(message: &mut Message, pending: &Pending, order: &NewOrder) {
    message.set(HANDL_INST, '1');
    let order_type = match order.order_type {
        OrderType::MARKET => '1',
        OrderType::STOP => '3',
        OrderType::STOP_LIMIT => '4',
        _ => '2',
    };
    message.set(ORD_TYPE, order_type);
    let time_in_force = match order.time_in_force {
        TimeInForce::GOOD_TILL_CANCEL => '1',
        TimeInForce::IMMEDIATE_OR_CANCEL => '3',
        TimeInForce::FILL_OR_KILL => '4',
        _ => '0',
    };
    message.set(TIME_IN_FORCE, time_in_force);
    for (tag, price) in [(PRICE, pending.price), (STOP_PX, pending.stop_price)] {
        if !price.is_absent() {
            message.set(tag, price.to_string());
        }
    }
    if order.offset != Offset::NET {
        message.set(POSITION_EFFECT, if order.offset == Offset::OPEN { 'O' } else { 'C' });
    }
}

/// Adds the user's name and password to a Logon. FIX 4.2 has only RawData for a password.
pub(crate) fn log_in(logon: &mut Message, settings: &FixSettings) {
    if let Some(username) = &settings.username {
        logon.set(USERNAME, username.as_str());
    }
    match &settings.password {
        Some(password) if settings.is_4_2 && settings.username.is_none() => {
            logon.set(RAW_DATA_LENGTH, password.len());
            logon.set(RAW_DATA, password.as_str());
        }
        Some(password) => logon.set(PASSWORD, password.as_str()),
        None => {}
    }
}
