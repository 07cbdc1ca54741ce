//! An InfiniBand port's IPoIB interfaces, through which rdma_cm finds the P_Key of a group.

use super::port::Port;
use super::tree::Node;
use crate::check::{Reading, commas, fail, pass, warn};
use crate::pkeys::FULL;

struct Interface {
    name: String,
    /// Without the membership bit.
    pkey: u16,
    mode: String,
    mtu: u32,
    is_up: bool,
}

pub(super) fn check(root: &Node, port: &Port) -> Reading {
    let interfaces = interfaces(root, port)?;
    let describe = |Interface { name, pkey, mode, mtu, is_up }: &Interface| {
        let state = if *is_up { "up" } else { "down" };
        format!("{name} ({pkey:#06x}, {mode} mode, MTU {mtu}, {state})")
    };
    let found = match interfaces.is_empty() {
        true => "no IPoIB interface".to_owned(),
        false => commas(interfaces.iter().map(describe)),
    };
    let is_served = |pkey| interfaces.iter().any(|it| it.pkey == pkey && it.is_up);
    let unserved = port.partitions().filter(|it| it.needs_ipoib() && !is_served(it.pkey));
    if let Some(partition) = unserved.min_by_key(|it| it.groups.is_empty()) {
        let found = format!("{found}; none is up in {}", partition.name);
        let advice = "start this host's tickwire-ipoib unit, which `tickwire plan --out` writes";
        return Ok(match partition.groups.is_empty() {
            // The plan's addresses may be on a management network, which needs no IPoIB.
            true => warn(format!("{found}, so its addresses are not on the fabric"), advice),
            false => fail(format!("{found}, so its groups cannot be joined"), advice),
        });
    }
    let table = port.pkey_table()?;
    let is_orphan = |it: &&Interface| table.iter().all(|&(_, pkey)| pkey & !FULL != it.pkey);
    if let Some(Interface { name, .. }) = interfaces.iter().find(is_orphan) {
        let advice = "add this port to that partition, or remove the interface";
        return Ok(warn(format!("{found}; the port lacks the P_Key of {name}"), advice));
    }
    // IPoIB puts a header of 4 bytes in each packet.
    let is_small = |it: &&Interface| {
        let planned = port.partitions().find(|partition| partition.pkey == it.pkey);
        it.is_up && it.mtu.saturating_add(4) < planned.map_or(2048, |partition| partition.mtu)
    };
    Ok(match interfaces.iter().find(is_small) {
        Some(small) => warn(found, format!("raise the MTU of {}, or of its partition", small.name)),
        None if interfaces.iter().any(|it| it.is_up) => pass(found),
        None => warn(found, "multicast needs one: load ib_ipoib, add an address and bring it up"),
    })
}

pub(super) fn names(root: &Node, port: &Port) -> Vec<String> {
    interfaces(root, port).unwrap_or_default().into_iter().map(|it| it.name).collect()
}

/// The interfaces whose hardware address ends with this port's GUID, parents before children.
fn interfaces(root: &Node, port: &Port) -> Reading<Vec<Interface>> {
    let class = root.at("sys/class/net");
    let names = class.names()?;
    let guids =
        port.gid_table()?.into_iter().map(|(_, gid)| format!("{:016x}", gid.to_bits() as u64));
    let guids: Vec<_> = guids.collect();
    let mut found = Vec::new();
    for name in names {
        let node = class.at(&name);
        let address = node.at("address").text().unwrap_or_default().replace(':', "");
        // A bond has the address of one of its members, and no P_Key.
        let is_ipoib = address.len() == 40 && !node.at("bonding").exists();
        if is_ipoib && guids.iter().any(|guid| address.ends_with(guid)) {
            found.push(Interface {
                name,
                pkey: node.at("pkey").number::<u16>()? & !FULL,
                mode: node.at("mode").word()?,
                mtu: node.at("mtu").number()?,
                is_up: node.at("operstate").word()? == "up",
            });
        }
    }
    Ok(found)
}
