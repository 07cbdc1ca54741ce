//! The market types as plain C structs, with names that end in a NUL.

mod decimal;
mod fields;
mod tick;
mod trading;

pub(crate) use decimal::{price_in, tw_price};
pub(crate) use fields::{code, day_in, exchange_in, name_in, name_out, optional_name_in};
pub(crate) use tick::tw_tick;
pub(crate) use trading::{tw_order, tw_position, tw_report};
