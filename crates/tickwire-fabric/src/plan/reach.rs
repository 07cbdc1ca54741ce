//! Who can talk to whom under a plan, and with which URLs.

use super::Plan;
use super::model::{Host, Link, Partition, Traffic};
use crate::pkeys::{DEFAULT, FULL};

/// What one host can do in one partition.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Membership {
    /// The host's name.
    pub host: String,
    /// The partition's name.
    pub partition: String,
    /// Whether it is a full member. Two limited members cannot talk.
    pub is_full: bool,
    /// The hosts that it can talk to in this partition.
    pub peers: Vec<String>,
    /// Its endpoints. `ADDRESS` stands for a local address that the plan does not give.
    pub urls: Vec<String>,
}

pub(super) fn memberships(plan: &Plan) -> Vec<Membership> {
    let mut all = Vec::new();
    for host in &plan.hosts {
        for partition in plan.partitions_of(host.guid) {
            let is_full = partition.full.iter().any(|full| full.guid == host.guid);
            let limited = if is_full { &partition.limited[..] } else { &[] };
            let peers = partition.full.iter().chain(limited).filter(|it| it.guid != host.guid);
            all.push(Membership {
                host: host.name.clone(),
                partition: partition.name.clone(),
                is_full,
                peers: peers.map(|peer| peer.name.clone()).collect(),
                urls: urls(plan.link, partition, host),
            });
        }
    }
    all
}

/// A feed for each group. Where there is none, each full member may serve requests.
fn urls(link: Link, partition: &Partition, host: &Host) -> Vec<String> {
    let Partition { sl, tclass, port, .. } = partition;
    let path = match link {
        Link::Infiniband => {
            format!("sl={sl}&pkey={:#06x}", partition.pkey_of(host.guid).unwrap_or_default())
        }
        Link::Roce => format!("sl={sl}&pkey={:#06x}&tclass={tclass}", DEFAULT | FULL),
    };
    let address = |host: &Host| partition.addresses.get(&host.name).map(ToString::to_string);
    if !partition.groups.is_empty() {
        let local = address(host).unwrap_or("ADDRESS".to_owned());
        let feed = |group| format!("rdma://{group}?local={local}&{path}");
        return partition.groups.iter().map(feed).collect();
    }
    if matches!(partition.traffic, Traffic::Storage | Traffic::Management) {
        return Vec::new();
    }
    let server = |it: &Host| {
        // Every RoCE port has the one P_Key, so only an address tells it from a management card.
        let local = match (link, address(host)) {
            (Link::Roce, Some(local)) => format!("local={local}&"),
            (Link::Roce, None) if address(it).is_none() => "local=ADDRESS&".to_owned(),
            _ => String::new(),
        };
        format!("rdma://{}:{port}?{local}{path}", address(it).unwrap_or(it.name.clone()))
    };
    partition.full.iter().map(server).collect()
}
