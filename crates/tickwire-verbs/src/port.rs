//! What a port reports: its state, its GIDs and its P_Keys.

use std::fmt;
use std::net::Ipv6Addr;

use crate::sys;

/// A port's attributes at the time of the query.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PortInfo {
    /// The logical state. Only an active port carries data.
    pub state: PortState,
    /// InfiniBand or Ethernet.
    pub link_layer: LinkLayer,
    /// The largest payload of one packet now, in bytes.
    pub active_mtu: u32,
    /// The largest MTU that the port supports, in bytes.
    pub max_mtu: u32,
    /// How many virtual lanes the card has for data. It means nothing on Ethernet.
    pub lanes: u8,
    /// The port's LID, which is 0 on Ethernet.
    pub lid: u16,
    /// Whether every packet needs a global route header, as on Ethernet and some virtual functions.
    pub needs_grh: bool,
}

impl PortInfo {
    pub(crate) fn new(raw: &sys::ibv_port_attr) -> Self {
        const ETHERNET: u8 = 2;
        const GRH_REQUIRED: u8 = 1;
        let ethernet = raw.link_layer == ETHERNET;
        Self {
            state: match raw.state {
                sys::ibv_port_state::IBV_PORT_INIT => PortState::Init,
                sys::ibv_port_state::IBV_PORT_ARMED => PortState::Armed,
                sys::ibv_port_state::IBV_PORT_ACTIVE => PortState::Active,
                _ => PortState::Down,
            },
            link_layer: if ethernet { LinkLayer::Ethernet } else { LinkLayer::InfiniBand },
            active_mtu: mtu_bytes(raw.active_mtu),
            max_mtu: mtu_bytes(raw.max_mtu),
            lanes: [0, 1, 2, 4, 8, 15].get(usize::from(raw.max_vl_num)).copied().unwrap_or(0),
            lid: raw.lid,
            needs_grh: ethernet || raw.flags & GRH_REQUIRED != 0,
        }
    }
}

/// Codes 1 to 5 stand for 256 to 4,096 bytes.
fn mtu_bytes(code: u32) -> u32 {
    128 << code.clamp(1, 5)
}

/// The code of the largest MTU that is no more than `bytes`.
pub(crate) fn mtu_code(bytes: u32) -> u32 {
    bytes.clamp(256, 4096).ilog2() - 7
}

/// A port's logical state.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum PortState {
    /// There is no link.
    Down,
    /// There is a link, and no subnet manager has configured it.
    Init,
    /// A subnet manager is bringing it up.
    Armed,
    /// It carries data.
    Active,
}

/// What a port is cabled to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum LinkLayer {
    /// InfiniBand, with a subnet manager.
    InfiniBand,
    /// Ethernet, carrying RoCE.
    Ethernet,
}

/// One used entry of a port's GID table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct GidEntry {
    /// Its place in the table, which can change when the host's addresses do.
    pub index: u32,
    /// The GID. On RoCE an IPv4 address appears in its mapped form.
    pub gid: Ipv6Addr,
    /// The protocol that it is for.
    pub kind: GidKind,
}

impl GidEntry {
    pub(crate) fn new(raw: &sys::ibv_gid_entry) -> Self {
        // SAFETY: any bits are valid bytes.
        let octets = unsafe { raw.gid.raw };
        let kind = match raw.gid_type {
            1 => GidKind::RoceV1,
            2 => GidKind::RoceV2,
            _ => GidKind::InfiniBand,
        };
        Self { index: raw.gid_index, gid: octets.into(), kind }
    }
}

/// The protocol that a GID is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum GidKind {
    /// InfiniBand.
    InfiniBand,
    /// RoCE directly on Ethernet.
    RoceV1,
    /// RoCE on UDP.
    RoceV2,
}

/// A partition key. The low 15 bits name the partition, and bit 15 marks a full member.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PKey(pub u16);

impl PKey {
    /// The partition, which is 0 for a hole in a table.
    pub const fn partition(self) -> u16 {
        self.0 & 0x7fff
    }

    /// Whether this is a full member. Two limited members cannot talk.
    pub const fn is_full(self) -> bool {
        self.0 & 0x8000 != 0
    }
}

impl fmt::Display for PKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#06x}", self.0)
    }
}
