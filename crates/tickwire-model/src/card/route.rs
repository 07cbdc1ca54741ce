//! The switches: which queue pairs a packet reaches, given links, addresses, keys and service levels.

use std::net::Ipv6Addr;

use crate::objects::{AddressVector, mlid_of};
use crate::record::{Path, QueuePair, QueuePairState, Transport};
use crate::setup::{Link, PortState, Setup};
use crate::world::World;

const MULTICAST_QUEUE_PAIR: u32 = 0xff_ffff;

/// The peer that takes an RC packet and whose acknowledgement finds its way back.
pub(super) fn peer(world: &mut World, number: u32, len: usize) -> Option<u32> {
    let (setup, ours) = (&world.setup, &world.queue_pairs[&number].info);
    let theirs = &world.queue_pairs.get(&ours.attributes.dest_qp_num)?.info;
    let reaches = |from: &QueuePair, to: &QueuePair| {
        let path = &from.attributes.path;
        from.attributes.dest_qp_num == to.number
            && carries(setup, from, path, to)
            && names(setup, path, to)
    };
    let packet = len.min(128 << ours.attributes.path_mtu);
    let fits = packet <= setup.port(ours.port).mtu.min(setup.port(theirs.port).mtu)
        && (ours.attributes.path_mtu == theirs.attributes.path_mtu
            || len <= 128 << ours.attributes.path_mtu.min(theirs.attributes.path_mtu));
    let arrives = reaches(ours, theirs)
        && reaches(theirs, ours)
        && fits
        && ours.attributes.sq_psn == theirs.attributes.rq_psn;
    let peer = arrives.then_some(theirs.number)?;
    shares_partition(world, number, peer).then_some(peer)
}

/// The queue pairs that take a datagram.
pub(super) fn receivers(world: &mut World, number: u32, address: &AddressVector) -> Vec<u32> {
    let (setup, ours, path) = (&world.setup, &world.queue_pairs[&number].info, &address.path);
    let (port, group) = (setup.port(ours.port), Ipv6Addr::from(path.dgid));
    let is_multicast = address.queue_pair == MULTICAST_QUEUE_PAIR;
    if is_multicast && port.link == Link::InfiniBand {
        let (lid, sl) = (mlid_of(group), setup.group(group.segments()[2]).service_level);
        if !path.is_global || (path.dlid, path.sl) != (lid, sl) {
            world.violation(format!(
                "QP {number:#x}: {group} has LID {lid:#x} and SL {sl}, unlike {path:x?}"
            ));
            return Vec::new();
        }
    }
    // Switches forward a group to ports that have joined it. A card loops it back to its own port.
    let is_forwarded = |theirs: &QueuePair| {
        let mut joins = world.joins.values().filter(|it| it.is_member && !it.is_send_only);
        theirs.port == ours.port
            || joins.any(|join| (join.port, join.group) == (theirs.port, group))
    };
    let is_addressed = |theirs: &QueuePair| match is_multicast {
        true => theirs.groups.contains(&group) && is_forwarded(theirs),
        false => theirs.number == address.queue_pair && names(setup, path, theirs),
    };
    // A Q_Key with its top bit set stands for the sender's own.
    let qkey = if address.qkey >> 31 == 0 { address.qkey } else { ours.attributes.qkey };
    let all = world.queue_pairs.values().map(|queues| &queues.info);
    let mut found: Vec<_> = all
        .filter(|it| it.transport == Transport::Ud && it.attributes.qkey == qkey)
        .filter(|it| is_addressed(it) && carries(setup, ours, path, it))
        .map(|it| it.number)
        .collect();
    found.retain(|&theirs| shares_partition(world, number, theirs));
    found
}

/// Whether the cables and lanes between two queue pairs work, and the second is ready.
fn carries(setup: &Setup, from: &QueuePair, path: &Path, to: &QueuePair) -> bool {
    let (ours, theirs) = (setup.port(from.port), setup.port(to.port));
    [ours.state, theirs.state] == [PortState::Active; 2]
        && (ours.link, ours.network) == (theirs.link, theirs.network)
        && (ours.link == Link::Roce || !setup.dropped_service_levels.contains(&path.sl))
        && (!path.is_global || usize::from(path.sgid_index) < ours.gids().len())
        && matches!(
            to.attributes.state,
            QueuePairState::ReadyToReceive | QueuePairState::ReadyToSend
        )
}

/// Whether a unicast path leads to the queue pair's port.
fn names(setup: &Setup, path: &Path, to: &QueuePair) -> bool {
    let port = setup.port(to.port);
    (port.link == Link::Roce || path.dlid == port.lid)
        && (!path.is_global || port.gids().contains(&path.dgid.into()))
}

/// Two P_Keys match if they name one partition and at least one is a full member's.
fn shares_partition(world: &mut World, from: u32, to: u32) -> bool {
    let [ours, theirs] = [from, to].map(|number| {
        let info = &world.queue_pairs[&number].info;
        world.setup.port(info.port).pkey(info.attributes.pkey_index)
    });
    let matches =
        ours & 0x7fff != 0 && (ours ^ theirs) & 0x7fff == 0 && (ours | theirs) & 0x8000 != 0;
    world.counters.bad_pkey += u64::from(!matches);
    matches
}
