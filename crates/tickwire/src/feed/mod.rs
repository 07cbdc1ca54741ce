//! The feed layer.

mod error;

pub use error::FeedError;
