//! A session's positions and orders, as its gateway states them.

use std::ffi::c_void;

use tickwire::order::TradingState;

use super::listing::{
    OrderCopy, tw_order_visitor, tw_position_visitor, visit_orders, visit_positions,
};
use crate::boundary::{call, given, tw_status};

/// The positions and orders in a `TW_SESSION_STATE` event. It lasts until the handler returns.
pub struct tw_trading_state(pub(super) TradingState);

/// Visits the positions that are not flat, in every account that is open to the session.
#[unsafe(no_mangle)]
pub extern "C" fn tw_trading_state_positions(
    state: Option<&tw_trading_state>,
    visitor: tw_position_visitor,
    context: *mut c_void,
) -> tw_status {
    call(|| visit_positions(given(state, "state")?.0.positions.clone(), visitor, context))
}

/// Visits the positions in those accounts that may lack a fill, or count one that they should not.
#[unsafe(no_mangle)]
pub extern "C" fn tw_trading_state_uncertain_positions(
    state: Option<&tw_trading_state>,
    visitor: tw_position_visitor,
    context: *mut c_void,
) -> tw_status {
    call(|| visit_positions(given(state, "state")?.0.uncertain_positions.clone(), visitor, context))
}

/// Visits the session's own orders, in order of id. Their three sequences are 0.
#[unsafe(no_mangle)]
pub extern "C" fn tw_trading_state_orders(
    state: Option<&tw_trading_state>,
    visitor: tw_order_visitor,
    context: *mut c_void,
) -> tw_status {
    call(|| {
        let orders = given(state, "state")?.0.orders.iter().map(OrderCopy::of_working);
        visit_orders(orders, visitor, context)
    })
}
