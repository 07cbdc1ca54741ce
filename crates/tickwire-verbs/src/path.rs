//! The values that say how packets leave a port and where they go.

use std::net::Ipv6Addr;

use crate::error::{Error, within};

/// A service level, from 0 to 15. On RoCE its low three bits are the Ethernet priority.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ServiceLevel(u8);

impl ServiceLevel {
    /// Checks the range.
    ///
    /// # Errors
    /// [`Error::OutOfRange`] above 15.
    pub fn new(level: u8) -> Result<Self, Error> {
        within("the service level", level, 0..=15).map(|()| Self(level))
    }

    /// The level as a number.
    pub const fn get(self) -> u8 {
        self.0
    }
}

/// How messages get to and from the card. The two ends of a link need not agree.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Datapath {
    /// A thread domain and the extended verbs where the device has them, and otherwise as `Classic`.
    #[default]
    Verbs,
    /// `ibv_post_send` and `ibv_poll_cq`, with whatever locks the provider takes.
    Classic,
    /// A ConnectX card's queues and doorbells, written directly. Other devices are refused.
    Mlx5,
}

/// The local end of a queue pair.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Path {
    /// The port, from 1.
    pub port: u8,
    /// The place in the port's P_Key table. It is checked, because some drivers accept any.
    pub pkey_index: u16,
    /// The service level of every packet.
    pub service_level: ServiceLevel,
    /// The place of the source address in the port's GID table.
    pub gid_index: u8,
    /// The traffic class. On RoCE it is the DSCP shifted left by 2.
    pub traffic_class: u8,
    /// How messages get to and from the card.
    pub datapath: Datapath,
}

impl Path {
    /// A path with GID index 0 and traffic class 0. On RoCE, choose the GID from the port's table.
    pub const fn new(port: u8, pkey_index: u16, service_level: ServiceLevel) -> Self {
        let datapath = Datapath::Verbs;
        Self { port, pkey_index, service_level, gid_index: 0, traffic_class: 0, datapath }
    }
}

/// What one end of an RC connection must tell the other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RcAddress {
    /// The queue pair's number, of 24 bits.
    pub queue_pair: u32,
    /// The sequence number of its first packet, of 24 bits.
    pub first_psn: u32,
    /// The port's LID.
    pub lid: u16,
    /// The port's GID.
    pub gid: Ipv6Addr,
    /// Whether the port needs a global route header.
    pub needs_grh: bool,
    /// The port's MTU in bytes.
    pub mtu: u32,
    /// The size of its receive buffers in bytes.
    pub max_len: u32,
}

impl Default for RcAddress {
    fn default() -> Self {
        let gid = Ipv6Addr::UNSPECIFIED;
        Self { queue_pair: 0, first_psn: 0, lid: 0, gid, needs_grh: false, mtu: 0, max_len: 0 }
    }
}

/// How long an RC queue pair goes on sending a packet that is not acknowledged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Retry {
    /// Each attempt waits 4.096 µs times 2 to this power, from 1 to 31. The default is 14 (67 ms).
    pub ack_timeout: u8,
    /// Attempts after the first, up to 7, which is the default.
    pub retries: u8,
}

impl Default for Retry {
    fn default() -> Self {
        Self { ack_timeout: 14, retries: 7 }
    }
}
