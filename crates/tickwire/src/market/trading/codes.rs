//! The one-byte codes in orders and reports.

use crate::market::codes::codes;

codes! {
    /// Whether an order buys or sells.
    Side, "a side" {
        /// Buys.
        BUY = 1, "buy";
        /// Sells.
        SELL = 2, "sell";
    }
}

codes! {
    /// How an order is priced.
    OrderType, "an order type" {
        /// At its price or better.
        LIMIT = 0, "limit";
        /// At any price. Its price is absent.
        MARKET = 1, "market";
        /// A market order that waits for its stop price.
        STOP = 2, "stop";
        /// A limit order that waits for its stop price.
        STOP_LIMIT = 3, "stop_limit";
    }
}

codes! {
    /// How long an order works.
    TimeInForce, "a time in force" {
        /// Until the trading day ends.
        DAY = 0, "day";
        /// Until it is cancelled.
        GOOD_TILL_CANCEL = 1, "gtc";
        /// It fills what it can at once, and the rest is cancelled. Also called fill and kill.
        IMMEDIATE_OR_CANCEL = 2, "ioc";
        /// It fills whole at once, or not at all.
        FILL_OR_KILL = 3, "fok";
    }
}

codes! {
    /// Which position a fill changes. Chinese exchanges hold long and short positions apart.
    Offset, "an offset" {
        /// It closes what it can and opens the rest, as on CME.
        NET = 0, "net";
        /// It opens a position.
        OPEN = 1, "open";
        /// It closes a position: today's lots first on CFFEX, and yesterday's elsewhere.
        CLOSE = 2, "close";
        /// It closes a position that was opened today.
        CLOSE_TODAY = 3, "close_today";
        /// It closes a position that was opened before today.
        CLOSE_YESTERDAY = 4, "close_yesterday";
    }
}

codes! {
    /// The purpose that an order declares to a Chinese exchange.
    Hedge, "a hedge flag" {
        /// Speculation, and every order on an exchange that has no such flag.
        SPECULATION = 0, "speculation";
        /// Arbitrage.
        ARBITRAGE = 1, "arbitrage";
        /// Hedging.
        HEDGE = 2, "hedge";
        /// Market making.
        MARKET_MAKER = 3, "market_maker";
    }
}

codes! {
    /// What a report says.
    ReportKind, "a kind of report" {
        /// The venue has the order.
        ACCEPTED = 1, "accepted";
        /// The order was refused, and never worked.
        REJECTED = 2, "rejected";
        /// Some or all of the order traded. For a spread, the report has one leg's instrument and side.
        FILL = 3, "fill";
        /// The rest of the order was cancelled.
        CANCELLED = 4, "cancelled";
        /// The order has its new price and quantity.
        REPLACED = 5, "replaced";
        /// The trading day ended, and the rest of the order with it.
        EXPIRED = 6, "expired";
        /// A cancel was refused. The order is as it was.
        CANCEL_REJECTED = 7, "cancel_rejected";
        /// A replace was refused. The order is as it was.
        REPLACE_REJECTED = 8, "replace_rejected";
        /// The request may have reached the venue, and no answer is known.
        IN_DOUBT = 9, "in_doubt";
        /// The request never reached the venue, and never will.
        NOT_APPLIED = 10, "not_applied";
        /// The exchange took back the fill that the report names. If it corrected it, a fill follows.
        BUSTED = 11, "busted";
    }
}

codes! {
    /// The rule that refused a request.
    Rule, "a rule" {
        /// Nothing was refused.
        NONE = 0, "none";
        /// The venue refused it. The report has the venue's code and reason.
        VENUE = 1, "venue";
        /// A field is missing, is out of range, or has a code that the gateway does not know.
        MALFORMED = 2, "malformed";
        /// Nothing limits how much the account can trade, or it is not open to this session.
        ACCOUNT = 3, "account";
        /// The kill switch is tripped.
        KILL_SWITCH = 4, "kill_switch";
        /// The quantity is above the limit.
        ORDER_SIZE = 5, "order_size";
        /// The order's value is above the limit.
        NOTIONAL = 6, "notional";
        /// The price is too far from the reference price.
        PRICE_BAND = 7, "price_band";
        /// The position would pass the limit if every open order on this side filled.
        POSITION = 8, "position";
        /// The account has sent too many orders in the last second.
        ORDER_RATE = 9, "order_rate";
        /// Cancelling this and the other open orders would pass the day's limit on cancels.
        CANCELS_PER_DAY = 10, "cancels_per_day";
        /// It could trade with an open order of the same account.
        SELF_TRADE = 11, "self_trade";
        /// A limit needs the instrument's multiplier, and none has been given.
        NO_MULTIPLIER = 12, "no_multiplier";
        /// A limit needs the instrument's reference price, and none has been given.
        NO_REFERENCE_PRICE = 13, "no_reference_price";
        /// One of the team's own rules, which the report's reason names.
        CUSTOM = 14, "custom";
        /// Its time to live ran out, or it waited through a stall of the gateway.
        STALE = 15, "stale";
        /// The journal's disk is full.
        JOURNAL_FULL = 16, "journal_full";
        /// It waited too long for the venue to be ready, or the adapter put it off.
        VENUE_NOT_READY = 17, "venue_not_ready";
        /// One of the gateway's tables is full. The report's reason names it.
        CAPACITY = 18, "capacity";
        /// The session has no such open order.
        UNKNOWN_ORDER = 19, "unknown_order";
        /// An earlier request about the order has not been answered yet.
        PENDING = 20, "pending";
        /// It closes more lots than are held and not being closed already.
        NOT_HELD = 21, "not_held";
        /// An operator has let the account only reduce, and it could open a position.
        REDUCE_ONLY = 22, "reduce_only";
    }
}
