//! Faults of the feed layer.

/// A fault of the feed layer.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum FeedError {}
