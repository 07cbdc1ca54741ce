//! Faults of the RDMA links.

use std::net::IpAddr;

/// Why an `rdma://` endpoint cannot be used. A `port` is written as device and number: `mlx5_0/1`.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum RdmaError {
    /// The library was built with neither RDMA feature.
    #[error("this build has no RDMA: turn on the `rdma` feature, or use shm://, udp:// or tcp://")]
    NotBuilt,
    /// The verbs libraries could not be loaded.
    #[error(
        "there is no RDMA device, because libibverbs or librdmacm is not installed: \
         install rdma-core, or use shm://, udp:// or tcp://"
    )]
    NoLibrary,
    /// The host has no device, or none with the name and port given.
    #[error(
        "there is no RDMA device{wanted} (this host has {present:?}): load the card's driver and \
         check `ibv_devinfo`, or use shm://, udp:// or tcp://"
    )]
    #[non_exhaustive]
    NoDevice {
        /// What the URL asked for, in words. It is empty if any device would do.
        wanted: String,
        /// The devices that there are.
        present: Vec<String>,
    },
    /// `local` is not the address of an interface on a port that the URL allows.
    #[error(
        "no RDMA port here has the address {address}: set `local` to that of a RoCE or IPoIB \
         interface that is up, on the device and partition that you want"
    )]
    #[non_exhaustive]
    NoInterface {
        /// The address.
        address: IpAddr,
    },
    /// More than one port would do.
    #[error("any of the ports {ports:?} could be meant: give `local`, or `device` and `port`")]
    #[non_exhaustive]
    AmbiguousPort {
        /// The active ports.
        ports: Vec<String>,
    },
    /// The port carries no data.
    #[error("port {port} is {state}, not Active: {advice}")]
    #[non_exhaustive]
    PortNotActive {
        /// The port.
        port: String,
        /// Its state: Down, Init or Armed.
        state: &'static str,
        /// What that state most often needs.
        advice: &'static str,
    },
    /// The process may not pin enough memory.
    #[error(
        "the memlock limit allows {allowed} bytes and {needed} are needed: raise it with \
         `ulimit -l`, limits.conf or systemd's LimitMEMLOCK, or lower `depth`"
    )]
    #[non_exhaustive]
    Memlock {
        /// Bytes that the process would have pinned.
        needed: u64,
        /// The limit in bytes.
        allowed: u64,
    },
    /// The port is not a member of the partition.
    #[error(
        "P_Key {pkey:#06x} is not on {port}, which has {table}: add the port to the partition in partitions.conf"
    )]
    #[non_exhaustive]
    PKeyAbsent {
        /// The port.
        port: String,
        /// The P_Key asked for.
        pkey: u16,
        /// The used entries of the port's table, in words.
        table: String,
    },
    /// The index is past the end of the port's P_Key table, or is a hole in it.
    #[error(
        "P_Key index {index} is out of range or empty on {port}, which has {table}: use one of those"
    )]
    #[non_exhaustive]
    PKeyIndex {
        /// The port.
        port: String,
        /// The index asked for.
        index: u16,
        /// The used entries of the port's table, in words.
        table: String,
    },
    /// The two sides are in different partitions.
    #[error(
        "this side uses P_Key {ours:#06x} and {other} uses {theirs:#06x}: choose one partition \
         (the same index can name different ones on two hosts)"
    )]
    #[non_exhaustive]
    PartitionsDiffer {
        /// The peer, or the IPoIB interface of a multicast endpoint.
        other: String,
        /// This side's P_Key.
        ours: u16,
        /// The other's.
        theirs: u16,
    },
    /// Two limited members of a partition cannot talk.
    #[error(
        "P_Key {pkey:#06x} is a limited member on both {port} and {peer}: make one of them full in partitions.conf"
    )]
    #[non_exhaustive]
    BothLimited {
        /// This side's port.
        port: String,
        /// The peer.
        peer: String,
        /// The P_Key.
        pkey: u16,
    },
    /// The peer, or an InfiniBand fabric, has another service level.
    #[error("this side has sl={ours} and {other} has sl={theirs}: make them the same")]
    #[non_exhaustive]
    ServiceLevelsDiffer {
        /// The peer, or the fabric.
        other: String,
        /// This side's level.
        ours: u8,
        /// The other's.
        theirs: u8,
    },
    /// The port has no GID that fits.
    #[error("port {port} has no usable GID: {problem}")]
    #[non_exhaustive]
    NoGid {
        /// The port.
        port: String,
        /// What was looked for, and what to do.
        problem: String,
    },
    /// A multicast sender's `max-len` does not fit in one packet.
    #[error(
        "max-len={max_len} is above the MTU of {port}, which is {mtu}: lower it, or raise the MTU"
    )]
    #[non_exhaustive]
    AboveMtu {
        /// The port.
        port: String,
        /// The size asked for.
        max_len: usize,
        /// The port's MTU in bytes.
        mtu: usize,
    },
    /// The device cannot hold a queue as deep as `depth`.
    #[error("depth={depth} is above the limit of {device}, which is {most}: lower `depth`")]
    #[non_exhaustive]
    Depth {
        /// The device's name.
        device: String,
        /// The depth asked for.
        depth: u32,
        /// The most that the device holds.
        most: u32,
    },
    /// The device's driver cannot attach a queue pair to a multicast group.
    #[error(
        "{device} cannot subscribe, because its driver does not receive RDMA multicast (Broadcom's \
         bnxt_re is one such): use another card, or publish the feed over udp:// too"
    )]
    #[non_exhaustive]
    NoMulticast {
        /// The device's name.
        device: String,
    },
    /// `datapath=mlx5` does not work on this device.
    #[error("datapath=mlx5 cannot be used on {device}, because {problem}: leave `datapath` out")]
    #[non_exhaustive]
    Datapath {
        /// The device's name.
        device: String,
        /// The reason.
        problem: String,
    },
    /// The two sides could never talk, for a reason that has no variant of its own.
    #[error("cannot talk to {other}: {problem}")]
    #[non_exhaustive]
    Incompatible {
        /// The peer, or the multicast group.
        other: String,
        /// The reason, and what to do.
        problem: String,
    },
    /// The peer could not set up its own end.
    #[error("{peer} could not set up its end, because {fault}: see that side's log for the values")]
    #[non_exhaustive]
    PeerFailed {
        /// The peer.
        peer: String,
        /// What it reported.
        fault: PeerFault,
    },
    /// The device or its driver refused a step.
    #[error("{problem}")]
    #[non_exhaustive]
    Verbs {
        /// The verb or the value, and the answer.
        problem: String,
    },
}

/// Why the other side of an RC handshake gave up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum PeerFault {
    /// It has no port that is active and fits its URL.
    #[error("it has no usable port")]
    Port,
    /// Its port is not in the partition that its URL names.
    #[error("its port lacks its P_Key")]
    PKey,
    /// Its port has no GID that fits.
    #[error("it has no usable GID")]
    Gid,
    /// It may not pin enough memory.
    #[error("its memlock limit is too low")]
    Memlock,
    /// Anything else, such as no route from its card to this one.
    #[error("its card refused a step, or has no route to this one")]
    Other,
}

impl RdmaError {
    /// Whether this is what one side shows while its port is down or its driver is being reloaded.
    /// After a reload a RoCE port is active for a while before it has its address again.
    pub(crate) fn is_outage(&self) -> bool {
        matches!(
            self,
            Self::PortNotActive { .. }
                | Self::NoDevice { .. }
                | Self::NoInterface { .. }
                | Self::NoGid { .. }
                | Self::PeerFailed { fault: PeerFault::Port | PeerFault::Gid, .. }
        )
    }

    /// Not a `From`, which would make the verbs crate part of the public API.
    #[cfg(any(feature = "rdma", feature = "rdma-sys"))]
    pub(crate) fn of_verbs(error: tickwire_verbs::Error) -> Self {
        use tickwire_verbs::Error as Verbs;
        match error {
            Verbs::NoLibrary => Self::NoLibrary,
            Verbs::NoDevice { name, present, .. } => {
                Self::NoDevice { wanted: format!(" {name}"), present }
            }
            Verbs::NoInterface(address) => Self::NoInterface { address: address.into() },
            Verbs::Memlock { needed, allowed, .. } => Self::Memlock { needed, allowed },
            Verbs::ServiceLevel { asked, given, .. } => {
                Self::ServiceLevelsDiffer { other: "the fabric".into(), ours: asked, theirs: given }
            }
            Verbs::Depth { device, asked, most, .. } => Self::Depth { device, depth: asked, most },
            Verbs::NoMulticast(device) => Self::NoMulticast { device },
            Verbs::Direct { device, problem, .. } => Self::Datapath { device, problem },
            other => Self::Verbs { problem: other.to_string() },
        }
    }
}
