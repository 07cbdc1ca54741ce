//! A gateway's open orders and positions, as its owner and its venue see them.
//!
//! They are copied before they are visited, so that a visitor may give answers or cancel orders.

use std::ffi::{c_char, c_void};

use tickwire::order::{OpenOrder, Position, WorkingOrder};

use crate::boundary::{Failed, given};
use crate::market::{name_out, tw_order, tw_position};

/// An adapter's 128-bit name for an order, such as CTP's front, session and `OrderRef` together.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct tw_reference {
    low: u64,
    high: u64,
}

impl From<u128> for tw_reference {
    #[inline(always)]
    fn from(reference: u128) -> Self {
        Self { low: reference as u64, high: (reference >> 64) as u64 }
    }
}

impl From<tw_reference> for u128 {
    #[inline(always)]
    fn from(reference: tw_reference) -> Self {
        Self::from(reference.high) << 64 | Self::from(reference.low)
    }
}

/// An order that a gateway holds to be open.
#[repr(C)]
pub struct tw_open_order {
    reference: tw_reference,
    /// Its terms now.
    order: *const tw_order,
    /// The session that sent it, or an empty string if it was placed some other way.
    session: [c_char; 40],
    exchange_order_id: [c_char; 32],
    /// That session's id for it.
    id: u64,
    /// The sequence of the request that gave it its terms: itself, or its last replace.
    sequence: u64,
    /// The sequence of a cancel that awaits its answer, or 0.
    pending_cancel: u64,
    /// The sequence of a replace that awaits its answer or is in doubt, or 0.
    pending_replace: u64,
    /// Lots filled.
    filled: u32,
    /// Whether it is not known if it reached the exchange.
    in_doubt: bool,
    /// Whether the gateway will go on cancelling it until it has ended.
    cancel_requested: bool,
    /// In a session's state, whether it waits in the gateway and has yet to pass the risk gate.
    is_held: bool,
}

/// Takes one open order.
pub type tw_order_visitor = Option<extern "C" fn(context: *mut c_void, order: &tw_open_order)>;

/// Takes one position.
pub type tw_position_visitor = Option<extern "C" fn(context: *mut c_void, position: &tw_position)>;

/// An open order that borrows nothing from its gateway.
pub(super) struct OrderCopy(tw_open_order, tw_order);

fn session_out(name: &str) -> [c_char; 40] {
    let mut padded = [0; 32];
    padded[..name.len()].copy_from_slice(name.as_bytes());
    name_out::<[u8; 32], 40>(&padded)
}

impl OrderCopy {
    pub(super) fn of(open: OpenOrder<'_>) -> Self {
        let head = tw_open_order {
            reference: open.reference.into(),
            order: std::ptr::null(),
            session: session_out(open.session),
            exchange_order_id: name_out(&open.exchange_order_id),
            id: open.id,
            sequence: open.sequence,
            pending_cancel: open.pending_cancel.unwrap_or(0),
            pending_replace: open.pending_replace.unwrap_or(0),
            filled: open.filled,
            in_doubt: open.in_doubt,
            cancel_requested: open.cancel_requested,
            is_held: false,
        };
        Self(head, tw_order::of(open.order))
    }

    pub(super) fn of_working(it: &WorkingOrder) -> Self {
        let head = tw_open_order {
            reference: it.reference.into(),
            order: std::ptr::null(),
            session: session_out(it.session()),
            exchange_order_id: name_out(&it.exchange_order_id),
            id: it.id,
            sequence: 0,
            pending_cancel: 0,
            pending_replace: 0,
            filled: it.filled,
            in_doubt: it.in_doubt,
            cancel_requested: it.cancel_requested,
            is_held: it.is_held,
        };
        Self(head, tw_order::of(&it.order))
    }
}

pub(super) fn visit_orders(
    orders: impl IntoIterator<Item = OrderCopy>,
    visitor: tw_order_visitor,
    context: *mut c_void,
) -> Result<(), Failed> {
    let visitor = given(visitor, "visitor")?;
    for OrderCopy(head, order) in orders {
        visitor(context, &tw_open_order { order: &order, ..head });
    }
    Ok(())
}

pub(super) fn visit_positions(
    positions: Vec<Position>,
    visitor: tw_position_visitor,
    context: *mut c_void,
) -> Result<(), Failed> {
    let visitor = given(visitor, "visitor")?;
    positions.iter().for_each(|position| visitor(context, &tw_position::of(position)));
    Ok(())
}
