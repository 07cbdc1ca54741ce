//! Orders, and the reports that answer them.

mod codes;
mod envelope;
mod names;
mod report;
mod request;
#[cfg(test)]
mod tests;

pub use codes::{Hedge, Offset, OrderType, ReportKind, Rule, Side, TimeInForce};
pub use names::{Account, ExchangeOrderId, TradeId};
pub use report::{Execution, Report};
pub use request::{CancelOrder, Instruction, NewOrder, ReplaceOrder, Request};
