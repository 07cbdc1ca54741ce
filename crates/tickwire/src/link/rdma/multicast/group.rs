//! Joins the group that a URL names, and checks that the fabric gave what was asked.

use std::net::{IpAddr, Ipv4Addr};
use std::time::Duration;

use tickwire_verbs::{DeviceEvent, GidKind, Interface, LinkLayer, Membership, Role};

use crate::Error;
use crate::link::RdmaError;
use crate::link::rdma::ports::{Chosen, Ports};
use crate::link::rdma::wanted::Wanted;
use crate::link::url::Url;

/// How long a subnet manager has to answer a join.
const JOIN_LIMIT: Duration = Duration::from_secs(5);

/// All that is needed to join, and to join again.
#[derive(Debug)]
pub(super) struct Group {
    pub(super) url: String,
    address: Ipv4Addr,
    role: Role,
    wanted: Wanted,
}

/// A membership, and the port that holds it.
#[derive(Debug)]
pub(super) struct Joined {
    pub(super) chosen: Chosen,
    pub(super) membership: Membership,
}

impl Group {
    pub(super) fn read(url: &mut Url<'_>, role: Role) -> Result<Self, Error> {
        let Some(address) = url.target.parse().ok().filter(Ipv4Addr::is_multicast) else {
            return Err(url.error(
                "a feed needs an IPv4 multicast group with no port, such as rdma://239.1.1.1",
            ));
        };
        let wanted = Wanted::read(url)?;
        if wanted.local.is_some_and(|local| local.is_ipv6()) {
            return Err(url.error("`local` must be an IPv4 address, as the group is"));
        }
        Ok(Self { url: url.text.to_owned(), address, role, wanted })
    }

    pub(super) fn join(&self) -> Result<Joined, RdmaError> {
        let chosen = Ports::open(&self.wanted)?.choose(None)?;
        let IpAddr::V4(local) = self.wanted.local.unwrap_or(chosen.gid.to_canonical()) else {
            return Err(self.incompatible(format!(
                "give `local`, the IPv4 address of an interface on {}",
                chosen.port.name
            )));
        };
        let interface = Interface::find(local).map_err(RdmaError::of_verbs)?;
        let infiniband = chosen.info.link_layer == LinkLayer::InfiniBand;
        if infiniband && interface.pkey().partition() != chosen.pkey.partition() {
            let other = format!("the IPoIB interface {local}");
            return Err(RdmaError::PartitionsDiffer {
                other,
                ours: chosen.pkey.0,
                theirs: interface.pkey().0,
            });
        }
        let membership = interface.join(self.address, self.role, JOIN_LIMIT);
        let joined = Joined { chosen, membership: membership.map_err(RdmaError::of_verbs)? };
        if infiniband {
            self.check_traffic_class(&joined)
        } else {
            self.check_roce_version(&joined)
        }?;
        Ok(joined)
    }

    fn check_traffic_class(&self, joined: &Joined) -> Result<(), RdmaError> {
        let given = joined.membership.traffic_class();
        match self.wanted.traffic_class {
            Some(asked) if asked != given => Err(self.incompatible(format!(
                "it has tclass={given}, not {asked}: on InfiniBand that is set in partitions.conf"
            ))),
            _ => Ok(()),
        }
    }

    /// The group's address is in the form of rdma_cm's default version, which must be the GID's.
    fn check_roce_version(&self, Joined { chosen, membership }: &Joined) -> Result<(), RdmaError> {
        let gids = chosen.port.device.gids(chosen.path.port).map_err(RdmaError::of_verbs)?;
        let is_v2 = |index: u8| {
            gids.iter().any(|it| (it.index, it.kind) == (index.into(), GidKind::RoceV2))
        };
        if is_v2(membership.gid_index()) == is_v2(chosen.path.gid_index) {
            return Ok(());
        }
        let problem = "rdma_cm joined with another RoCE version: set its default_roce_mode to \
                       `RoCE v2` under /sys/kernel/config/rdma_cm, and leave out `gid-index`";
        Err(RdmaError::NoGid { port: chosen.port.name.clone(), problem: problem.into() })
    }

    fn incompatible(&self, problem: String) -> RdmaError {
        RdmaError::Incompatible { other: format!("the group {}", self.address), problem }
    }
}

impl Joined {
    /// Reads the fabric's news, and says why the membership no longer works if that is so.
    pub(super) fn fault(&mut self) -> Option<&'static str> {
        let (chosen, ours) = (&self.chosen, self.chosen.path.port);
        let mut events = std::iter::from_fn(|| chosen.port.device.next_event());
        let fault = events.find_map(|event| match event {
            DeviceEvent::ManagerChanged(port) if port == ours => Some("the subnet manager changed"),
            DeviceEvent::QueueFailed => Some("the queue pair failed"),
            other => chosen.ended_by(other),
        });
        fault.or_else(|| self.membership.lost())
    }
}
