//! Unreliable datagrams to and from a multicast group.

mod membership;
mod queues;

pub use membership::{Interface, Membership, Role};
pub use queues::{UdReceiver, UdSender};
