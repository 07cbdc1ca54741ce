//! Faults of the order layer.

/// A fault of the order layer.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum OrderError {}
