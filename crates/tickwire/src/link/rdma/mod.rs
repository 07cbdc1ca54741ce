//! Links over RDMA: UD multicast and RC Send/Recv.

mod error;

pub use error::RdmaError;
