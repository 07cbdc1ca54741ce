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
    if let Some(partition) =
        port.partitions().find(|it| !it.groups.is_empty() && !is_served(it.pkey))
    {
        let parent = interfaces.first().map_or("ib0", |it| &it.name);
        let (name, pkey) = (&partition.name, partition.pkey | FULL);
        return Ok(fail(
            format!("{found}; none is up in {name}, so its groups cannot be joined"),
            format!(
                "run `ip link add link {parent} name {parent}.{pkey:04x} type ipoib pkey {pkey:#06x}`, \
                 give it an address and bring it up"
            ),
        ));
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
        if address.len() == 40 && guids.iter().any(|guid| address.ends_with(guid)) {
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
