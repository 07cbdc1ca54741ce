//! What a gateway counts.

use crate::stats::counters;

counters! {
    /// What a [`Gateway`](crate::order::Gateway) has done since it started.
    pub struct GatewayCounters, Cells {
        /// Orders, cancels and replaces received.
        requests,
        /// Requests handed to the venue.
        submitted,
        /// Requests that the gateway refused.
        rejected,
        /// Requests that ended in doubt.
        in_doubt,
        /// Fills counted.
        fills,
        /// Trades that were busted or corrected.
        busts,
        /// Fills and busts that were ignored as repeats.
        repeated_fills,
        /// Other answers about an order that is not open, or that asked for no such answer.
        stray_answers,
        /// Connections that ended before they had logged in.
        refused,
        /// Sessions logged in now.
        sessions: gauge,
        /// Orders open now.
        open_orders: gauge,
        /// Open orders that the gateway is to cancel.
        cancels_left: gauge,
        /// Positions that may or may not include a fill.
        uncertain_positions: gauge,
        /// Requests that wait for the venue now.
        held: gauge,
        /// 1 while the venue is ready.
        venue_ready: gauge,
        /// 1 while the kill switch is tripped.
        tripped: gauge,
        /// 1 while the journal is too full for new orders.
        journal_full: gauge,
    }
}
