//! Links over RDMA: UD multicast and RC Send/Recv.

mod error;
#[cfg(any(feature = "rdma", feature = "rdma-sys"))]
mod multicast;
#[cfg(any(feature = "rdma", feature = "rdma-sys"))]
mod ports;
#[cfg(any(feature = "rdma", feature = "rdma-sys"))]
mod reliable;
#[cfg(any(feature = "rdma", feature = "rdma-sys"))]
mod wanted;

pub use error::{PeerFault, RdmaError};
#[cfg(any(feature = "rdma", feature = "rdma-sys"))]
pub(crate) use {
    multicast::{RdmaReceiver, RdmaSender},
    reliable::{RdmaConnection, dial, listen},
};
