//! The hosts, cards and cables of a fabric, as a test describes them.

use std::net::{Ipv4Addr, Ipv6Addr};

/// A port's link layer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Link {
    /// InfiniBand, under a subnet manager.
    InfiniBand,
    /// RoCE v2 on Ethernet.
    Roce,
}

/// A port's logical state, numbered as in `ibv_port_state`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PortState {
    /// There is no link.
    Down = 1,
    /// No subnet manager has configured it.
    Init = 2,
    /// It carries data.
    Active = 4,
}

/// A whole fabric.
#[derive(Clone, Debug)]
pub struct Setup {
    /// The hosts. A test's own process runs on the first.
    pub hosts: Vec<Host>,
    /// What the subnet manager gives each partition's multicast groups. Others get zeroes.
    pub groups: Vec<Group>,
    /// The InfiniBand service levels that switches drop, as they do for one mapped to VL15.
    pub dropped_service_levels: Vec<u8>,
    /// Whether the subnet manager lets a port join a group only to send.
    pub allows_send_only_joins: bool,
}

/// One machine.
#[derive(Clone, Debug)]
pub struct Host {
    /// Its cards.
    pub devices: Vec<Device>,
    /// How many bytes one process may pin, in registered memory and in queues.
    pub memlock: u64,
    /// Without this, opening rdma_cm gives ENOENT, as when `rdma_ucm` is not loaded.
    pub has_rdma_cm: bool,
}

/// One card.
#[derive(Clone, Debug)]
pub struct Device {
    /// Its name, such as `mlx5_0`.
    pub name: String,
    /// Its ports, of which the first has the number 1.
    pub ports: Vec<Port>,
    /// False while the driver is unloaded. A context from before then gives EIO for ever.
    pub is_present: bool,
    /// Without this, attaching to a group gives EOPNOTSUPP, as on `bnxt_re`.
    pub attaches_multicast: bool,
    /// Whether it has a clock that programs can read.
    pub has_clock: bool,
    /// The `max_qp_wr` that it reports. A send queue's real limit is 32,768 blocks.
    pub max_qp_wr: u32,
}

/// One port of a card.
#[derive(Clone, Debug)]
pub struct Port {
    /// Its link layer.
    pub link: Link,
    /// Its state.
    pub state: PortState,
    /// Ports reach each other only if this and their link layer are the same.
    pub network: u8,
    /// Its GUID.
    pub guid: u64,
    /// Its LID, which RoCE does not use.
    pub lid: u16,
    /// Its active MTU, in bytes.
    pub mtu: usize,
    /// The start of its P_Key table, in which 0 is a hole.
    pub pkeys: Vec<u16>,
    /// Its IPoIB or Ethernet interfaces. RoCE has room for seven.
    pub interfaces: Vec<Interface>,
}

/// A network interface on a port.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Interface {
    /// Its address. Only the model knows of it, so TCP works only on those in 127.0.0.0/8.
    pub address: Ipv4Addr,
    /// Its partition.
    pub pkey: u16,
}

/// The values of one partition's multicast groups.
#[derive(Clone, Copy, Debug, Default)]
pub struct Group {
    /// The partition, with or without the membership bit.
    pub pkey: u16,
    /// The groups' service level.
    pub service_level: u8,
    /// The groups' traffic class.
    pub traffic_class: u8,
}

/// Where a port is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct PortId {
    /// The index in [`Setup::hosts`].
    pub host: usize,
    /// The index in [`Host::devices`].
    pub device: usize,
    /// The index in [`Device::ports`], which is one less than the port's number.
    pub port: usize,
}

impl Setup {
    /// Hosts with one [`Device::new`] each, so host `n` has the address `127.0.0.(n + 1)`.
    pub fn new(link: Link, hosts: usize) -> Self {
        let host = |host| Host {
            devices: vec![Device::new(link, host, 0)],
            memlock: u64::MAX,
            has_rdma_cm: true,
        };
        Self {
            hosts: (0..hosts).map(host).collect(),
            groups: Vec::new(),
            dropped_service_levels: Vec::new(),
            allows_send_only_joins: true,
        }
    }

    /// The first port of one device.
    pub fn port_mut(&mut self, host: usize, device: usize) -> &mut Port {
        &mut self.hosts[host].devices[device].ports[0]
    }

    pub(crate) fn device(&self, id: PortId) -> &Device {
        &self.hosts[id.host].devices[id.device]
    }

    pub(crate) fn port(&self, id: PortId) -> &Port {
        &self.device(id).ports[id.port]
    }

    /// The ports of all the devices, present or not.
    pub(crate) fn ports(&self) -> impl Iterator<Item = PortId> {
        self.hosts.iter().enumerate().flat_map(|(host, it)| {
            it.devices.iter().enumerate().flat_map(move |(device, it)| {
                (0..it.ports.len()).map(move |port| PortId { host, device, port })
            })
        })
    }

    pub(crate) fn group(&self, pkey: u16) -> Group {
        let found = self.groups.iter().find(|group| (group.pkey ^ pkey) & 0x7fff == 0);
        found.copied().unwrap_or_default()
    }
}

impl Device {
    /// A ConnectX-5 named `mlx5_DEVICE`, with one [`Port::new`].
    pub fn new(link: Link, host: usize, device: usize) -> Self {
        Self {
            name: format!("mlx5_{device}"),
            ports: vec![Port::new(link, PortId { host, device, port: 0 })],
            is_present: true,
            attaches_multicast: true,
            has_clock: true,
            max_qp_wr: 8192,
        }
    }

    pub(crate) fn guid(&self) -> u64 {
        self.ports[0].guid
    }
}

impl Port {
    /// An active port in the default partition, with an MTU of 4,096 and the address
    /// `127.PORT.DEVICE.(HOST + 1)`.
    pub fn new(link: Link, id: PortId) -> Self {
        let [host, device, port] = [id.host + 1, id.device, id.port].map(|it| it as u8);
        let lid = u16::from_be_bytes([port << 4 | device, host]);
        Self {
            link,
            state: PortState::Active,
            network: 0,
            guid: 0x0002_c903_0000_0000 | u64::from(lid),
            lid,
            mtu: 4096,
            pkeys: vec![0xffff],
            interfaces: vec![Interface { address: [127, port, device, host].into(), pkey: 0xffff }],
        }
    }

    /// The used start of the GID table. On RoCE each GID is there twice: for v1, and then for v2.
    pub(crate) fn gids(&self) -> Vec<Ipv6Addr> {
        let link_local = Ipv6Addr::from_bits(0xfe80 << 112 | u128::from(self.guid));
        if self.link == Link::InfiniBand {
            return vec![link_local];
        }
        let mapped = self.interfaces.iter().map(|it| it.address.to_ipv6_mapped());
        std::iter::once(link_local).chain(mapped).flat_map(|gid| [gid; 2]).collect()
    }

    pub(crate) fn pkey(&self, index: u16) -> u16 {
        self.pkeys.get(usize::from(index)).copied().unwrap_or(0)
    }

    /// The lengths of the P_Key table and of the GID table.
    pub(crate) fn table_lengths(&self) -> (u16, u8) {
        match self.link {
            Link::InfiniBand => (128, 8),
            Link::Roce => (1, 16),
        }
    }
}

/// The Ethernet address that packets for a RoCE GID must carry.
pub(crate) fn mac_of(gid: Ipv6Addr) -> [u8; 6] {
    let [.., a, b, c, d] = gid.octets();
    if gid.to_canonical().is_multicast() {
        [1, 0, 0x5e, b & 0x7f, c, d]
    } else {
        [2, 0, a, b, c, d]
    }
}
