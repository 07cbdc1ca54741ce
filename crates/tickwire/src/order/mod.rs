//! The order layer.

mod error;

pub use error::OrderError;
