//! Time.

mod time;

pub use time::{Time, Timestamp};
