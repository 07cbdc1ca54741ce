//! The URL parameters that every RDMA endpoint has, and their match with one port's tables.

use std::net::{IpAddr, Ipv6Addr};

use tickwire_verbs::{Datapath, GidEntry, GidKind, LinkLayer, PKey, ServiceLevel};

use crate::Error;
use crate::error::RdmaError;
use crate::link::url::Url;

/// How the URL names its partition.
#[derive(Clone, Copy, Debug)]
enum Partition {
    Key(PKey),
    Index(u16),
}

/// What the URL asks of the local port. Whatever is `None` is found.
#[derive(Clone, Debug)]
pub(super) struct Wanted {
    pub(super) device: Option<String>,
    pub(super) port: Option<u8>,
    pub(super) local: Option<IpAddr>,
    pub(super) gid_index: Option<u8>,
    pub(super) service_level: ServiceLevel,
    pub(super) traffic_class: Option<u8>,
    pub(super) datapath: Datapath,
    partition: Partition,
}

impl Wanted {
    /// Takes the last of the URL's parameters, and refuses any that are left.
    pub(super) fn read(url: &mut Url<'_>) -> Result<Self, Error> {
        let level = url.number("sl", 0..=15)?.and_then(|level| ServiceLevel::new(level).ok());
        let (key, index) =
            (url.number("pkey", 1..=u16::MAX)?, url.number("pkey-index", 0..=u16::MAX)?);
        let (local, traffic_class) = (url.value("local")?, url.number("tclass", 0..=u8::MAX)?);
        let (device, port) = (url.value("device")?, url.number("port", 1..=u8::MAX)?);
        let gid_index = url.number("gid-index", 0..=u8::MAX)?;
        let datapath = match url.value::<String>("datapath")?.as_deref() {
            None | Some("verbs") => Datapath::Verbs,
            Some("classic") => Datapath::Classic,
            Some("mlx5") => Datapath::Mlx5,
            Some(other) => {
                return Err(url.error(format!("datapath={other}: give verbs, classic or mlx5")));
            }
        };
        url.finish()?;
        let service_level = level
            .ok_or_else(|| url.error("`sl` is required: give the service level, from 0 to 15"))?;
        let partition = match (key.map(PKey), index) {
            (Some(key), None) if key.partition() != 0 => Partition::Key(key),
            (Some(key), None) => return Err(url.error(format!("pkey={key} names no partition"))),
            (None, Some(index)) => Partition::Index(index),
            _ => return Err(url.error(
                "give exactly one of `pkey` and `pkey-index`: the default partition is pkey=0xffff",
            )),
        };
        Ok(Self {
            device,
            port,
            local,
            gid_index,
            service_level,
            traffic_class,
            datapath,
            partition,
        })
    }

    /// The traffic class of this port's packets. On RoCE most cards and switches take the priority
    /// from the DSCP alone, so the default is the class selector of the service level's priority.
    pub(super) fn traffic_class_on(&self, link_layer: LinkLayer) -> u8 {
        let priority = self.service_level.get() & 7;
        let default = if link_layer == LinkLayer::Ethernet { priority << 5 } else { 0 };
        self.traffic_class.unwrap_or(default)
    }

    /// The index and value of the P_Key. A table that has a partition twice gives the full member.
    pub(super) fn pkey(&self, port: &str, table: &[PKey]) -> Result<(u16, PKey), RdmaError> {
        let used =
            || (0..=u16::MAX).zip(table.iter().copied()).filter(|(_, key)| key.partition() != 0);
        let found = match self.partition {
            Partition::Index(wanted) => used().find(|&(index, _)| index == wanted),
            Partition::Key(wanted) => used()
                .filter(|(_, key)| key.partition() == wanted.partition())
                .min_by_key(|(_, key)| !key.is_full()),
        };
        found.ok_or_else(|| {
            let entries: Vec<_> =
                used().map(|(index, key)| format!("{key} at index {index}")).collect();
            let table = if entries.is_empty() { "none".into() } else { entries.join(", ") };
            match self.partition {
                Partition::Index(index) => RdmaError::PKeyIndex { port: port.into(), index, table },
                Partition::Key(key) => {
                    RdmaError::PKeyAbsent { port: port.into(), pkey: key.0, table }
                }
            }
        })
    }

    /// The source GID. On RoCE it is the v2 entry for `address`, or else the only routable one.
    pub(super) fn gid(
        &self,
        port: &str,
        table: &[GidEntry],
        address: Option<IpAddr>,
    ) -> Result<GidEntry, RdmaError> {
        let none = |problem| RdmaError::NoGid { port: port.into(), problem };
        let entries = || table.iter().copied().filter(|entry| entry.index <= u8::MAX.into());
        if let Some(index) = self.gid_index {
            let problem =
                || none(format!("gid-index={index} is empty: leave it out, and it is found"));
            return entries().find(|entry| entry.index == u32::from(index)).ok_or_else(problem);
        }
        let exact = |entry: &GidEntry| match entry.kind {
            GidKind::InfiniBand => true,
            kind => kind == GidKind::RoceV2 && address.is_some_and(|it| is_gid_of(entry.gid, it)),
        };
        if let Some(entry) = entries().find(exact) {
            return Ok(entry);
        }
        if let Some(local) = self.local {
            return Err(none(format!("it has no RoCE v2 entry for {local}: check `local`")));
        }
        let routable =
            |entry: &GidEntry| entry.kind == GidKind::RoceV2 && !entry.gid.is_unicast_link_local();
        let (v4, v6): (Vec<_>, Vec<_>) =
            entries().filter(routable).partition(|entry| entry.gid.to_ipv4_mapped().is_some());
        match *if v4.is_empty() { &v6[..] } else { &v4[..] } {
            [only] => Ok(only),
            [] => Err(none("it has no RoCE v2 address: give its interface an IP address".into())),
            [first, second, ..] => {
                let [first, second] = [first, second].map(|entry| entry.gid.to_canonical());
                Err(none(format!("either {first} or {second} could be meant: give `local`")))
            }
        }
    }
}

pub(super) fn is_gid_of(gid: Ipv6Addr, address: IpAddr) -> bool {
    gid.to_canonical() == address.to_canonical()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn wanted(query: &str) -> Result<Wanted, Error> {
        Wanted::read(&mut Url::parse(&format!("rdma://x?{query}"))?)
    }

    #[test]
    fn a_pkey_is_found_by_partition_past_holes_and_the_full_member_wins() {
        let table = [0xffff, 0, 0x0020, 0x8000, 0x8020, 0x0010].map(PKey);
        let find = |query| wanted(query).unwrap().pkey("mlx5_0/1", &table);
        assert_eq!(find("sl=0&pkey=0x0020").unwrap(), (4, PKey(0x8020)));
        assert_eq!(find("sl=0&pkey=0x8010").unwrap(), (5, PKey(0x0010)));
        assert_eq!(find("sl=0&pkey-index=2").unwrap(), (2, PKey(0x0020)));
        for hole in ["sl=0&pkey-index=1", "sl=0&pkey-index=3", "sl=0&pkey-index=6"] {
            assert!(matches!(find(hole), Err(RdmaError::PKeyIndex { .. })), "{hole}");
        }
        let absent = find("sl=0&pkey=0x0030").unwrap_err().to_string();
        assert!(
            absent.starts_with("P_Key 0x0030 is not on mlx5_0/1, which has 0xffff at index 0,")
        );
    }

    #[test]
    fn on_roce_the_traffic_class_follows_the_service_level_unless_it_is_given() {
        for (query, roce, infiniband) in [
            ("sl=0", 0, 0),
            ("sl=2", 64, 0),
            ("sl=15", 224, 0),
            ("sl=3&tclass=104", 104, 104),
            ("sl=3&tclass=0", 0, 0),
        ] {
            let wanted = wanted(&format!("{query}&pkey=0xffff")).unwrap();
            let class = |link_layer| wanted.traffic_class_on(link_layer);
            assert_eq!([LinkLayer::Ethernet, LinkLayer::InfiniBand].map(class), [roce, infiniband]);
        }
    }

    #[test]
    fn the_service_level_and_one_partition_are_required() {
        let problem = |query| wanted(query).unwrap_err().to_string();
        assert!(problem("pkey=0xffff").contains("`sl` is required"));
        assert!(problem("sl=16&pkey=0xffff").contains("from 0 to 15"));
        assert!(problem("sl=1").contains("exactly one of"));
        assert!(problem("sl=1&pkey=1&pkey-index=0").contains("exactly one of"));
        assert!(problem("sl=1&pkey=0x8000").contains("names no partition"));
        assert!(problem("sl=1&pkey-idx=0").contains("unknown parameter `pkey-idx`"));
    }
}
