//! Links over RDMA: UD multicast and RC Send/Recv.

#[cfg(any(feature = "rdma", feature = "rdma-sys"))]
mod multicast;
#[cfg(any(feature = "rdma", feature = "rdma-sys"))]
mod ports;
#[cfg(any(feature = "rdma", feature = "rdma-sys"))]
mod reliable;
#[cfg(any(feature = "rdma", feature = "rdma-sys"))]
mod wanted;

#[cfg(any(feature = "rdma", feature = "rdma-sys"))]
pub(crate) use {
    multicast::{RdmaReceiver, RdmaSender},
    reliable::{RdmaConnection, dial, listen},
};
