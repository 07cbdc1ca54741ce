//! Faults of the RDMA links.

/// Why an `rdma://` endpoint cannot be used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum RdmaError {}
