//! The kernel's part: sysfs, the `uverbs` and `rdma_cm` files, and their events.

pub(crate) mod changes;
pub(crate) mod cm;
mod device;
pub(crate) mod events;
mod modify;
mod resources;
pub(crate) mod sysfs;
pub(crate) mod uverbs;
