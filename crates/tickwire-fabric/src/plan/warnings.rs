//! What is allowed in a plan, but is seldom what its author wants.

use std::net::Ipv4Addr;

use super::Plan;
use super::model::{Link, Partition, Traffic};
use super::source::{Source, in_order};
use crate::Problem;
use crate::check::commas;
use crate::document::Document;

pub(super) fn find(document: Document, source: &Source, plan: &Plan) -> Vec<Problem> {
    let mut found = Vec::new();
    let subnet = source.subnet.get_ref();
    if let (Some(list), [only]) = (&subnet.managers, &plan.managers[..]) {
        let message = format!(
            "{} is the single subnet manager, and while it is down no port comes up and nobody \
             joins a group: add a standby",
            only.name
        );
        found.push(document.problem(&list.span(), message));
    }
    if let Some(key) = subnet.congestion_control.as_ref().filter(|on| *on.get_ref()) {
        let has_bulk = plan.partitions.iter().any(|partition| partition.traffic.is_bulk());
        let message = match (plan.link, has_bulk) {
            (Link::Roce, _) => "on RoCE, congestion control is set on the cards and the switches",
            (_, false) => "congestion control slows only tenants and storage, and there are none",
            _ => "OpenSM calls its congestion control experimental: try it before you trade on it",
        };
        found.push(document.problem(&key.span(), message));
    }
    if let Some(key) = subnet.adaptive_routing.as_ref().filter(|on| *on.get_ref())
        && plan.adaptive_levels().is_empty()
    {
        let message = "nothing is routed adaptively: that needs InfiniBand, `ftree` or `updn`, and \
                       an SL above 0 with only tenants or storage, on a lane with no orders";
        found.push(document.problem(&key.span(), message));
    }
    for ((name, given), partition) in in_order(&source.partitions).into_iter().zip(&plan.partitions)
    {
        let place = given.lane.as_ref().unwrap_or(&given.sl).span();
        let sharing = sharing(plan, partition, given.weight.is_some());
        found.extend(sharing.map(|message| document.problem(&place, message)));
        for (host, text) in in_order(&given.addresses) {
            let clash = addressing(plan, partition, host.get_ref());
            found.extend(clash.map(|message| document.problem(&text.span(), message)));
        }
        let mut members = partition.full.iter().chain(&partition.limited);
        let has_rate = given.rate_gbps.is_some() || members.any(|host| host.rate_gbps.is_some());
        if plan.link == Link::Infiniband && !partition.groups.is_empty() && !has_rate {
            let message = format!(
                "the groups of {} get the lowest rate, 10 Gb/s, which paces the publisher: \
                 set `rate_gbps` under [subnet]",
                partition.name
            );
            found.push(document.problem(&name.span(), message));
        }
    }
    found.sort_by_key(|warning| warning.line);
    found
}

/// Why a host's address will not work once its unit has put it on an IPoIB interface.
fn addressing(plan: &Plan, partition: &Partition, host: &str) -> Option<String> {
    let Partition { addresses, prefix_len, .. } = partition;
    let address = *addresses.get(host)?;
    let is_near = |other: Ipv4Addr, prefix_len: u8| {
        (address.to_bits() ^ other.to_bits()).leading_zeros() >= prefix_len.into()
    };
    // Each of these is reported once, at the second of the two addresses.
    let mut before = addresses.iter().take_while(|(other, _)| *other != host);
    if let Some((twin, _)) = before.find(|(_, other)| **other == address) {
        return Some(format!("{address} is the address of {twin} too: give each host its own"));
    }
    if plan.link == Link::Roce {
        return None;
    }
    let mut earlier = plan.partitions.iter().take_while(|it| it.name != partition.name);
    let overlapping = earlier.find(|it| {
        it.addresses.get(host).is_some_and(|&own| is_near(own, it.prefix_len.min(*prefix_len)))
    });
    if let Some(Partition { name, .. }) = overlapping {
        return Some(format!(
            "{address}/{prefix_len} overlaps the subnet that {host} has in {name}, so TCP can leave \
             by the wrong partition: give each partition its own subnet, or raise `prefix_len`"
        ));
    }
    // A feed needs no route, but a connection's handshake does.
    let mut servers = partition.full.iter().filter_map(|it| Some((it, *addresses.get(&it.name)?)));
    let (server, far) =
        servers.find(|&(_, other)| partition.groups.is_empty() && !is_near(other, *prefix_len))?;
    Some(format!(
        "{address}/{prefix_len} has no route to {} at {far}: put both in one subnet, or lower \
         `prefix_len`",
        server.name
    ))
}

fn sharing(plan: &Plan, partition: &Partition, has_weight: bool) -> Option<String> {
    let Partition { name, lane, traffic, .. } = partition;
    let neighbours = |wanted: &dyn Fn(Traffic) -> bool| -> Vec<&str> {
        let same_lane = plan.partitions.iter().filter(|it| it.lane == *lane && it.name != *name);
        same_lane.filter(|it| wanted(it.traffic)).map(|it| it.name.as_str()).collect()
    };
    let (others, effect) = match traffic {
        Traffic::Orders => {
            let mut others = neighbours(&|other| other != Traffic::Orders);
            // Unplanned traffic has SL 0, or another SL that goes to lane 0.
            let has_unplanned = [0, plan.sl_to_vl()[0]].contains(lane);
            others.extend(has_unplanned.then_some("all unplanned traffic"));
            (others, "orders will queue behind that traffic")
        }
        // Bulk partitions may share a lane with each other, unless one counts on its weight.
        Traffic::Storage | Traffic::Tenant => (
            neighbours(&|other| other != Traffic::Orders && (has_weight || !other.is_bulk())),
            "a weight holds only between lanes",
        ),
        _ => return None,
    };
    let others = (!others.is_empty()).then(|| commas(others))?;
    Some(format!(
        "{name} shares lane {lane} with {others}, and {effect}: give it a lane of its own"
    ))
}
