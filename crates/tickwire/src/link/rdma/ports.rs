//! Finds the port that a URL means. Tables are read afresh each time, since they change.

use std::net::{IpAddr, Ipv6Addr};

use tickwire_verbs::{Device, DeviceEvent, Interface, LinkLayer, PKey, Path, PortInfo, PortState};

use super::wanted::{Wanted, is_gid_of};
use crate::error::RdmaError;

/// One port of an open device.
#[derive(Clone, Debug)]
pub(super) struct Port {
    pub(super) device: Device,
    number: u8,
    /// As errors show it: `mlx5_0/1`.
    pub(super) name: String,
}

/// A port that is ready for a queue pair, as it was when chosen.
#[derive(Debug)]
pub(super) struct Chosen {
    pub(super) port: Port,
    pub(super) info: PortInfo,
    pub(super) path: Path,
    pub(super) pkey: PKey,
    pub(super) gid: Ipv6Addr,
}

/// The ports that the URL's `device` and `port` allow. There is at least one.
#[derive(Debug)]
pub(super) struct Ports {
    wanted: Wanted,
    ports: Vec<Port>,
    /// The names of the devices that the host had when these were opened.
    present: Vec<String>,
}

impl Ports {
    pub(super) fn open(wanted: &Wanted) -> Result<Self, RdmaError> {
        let present = Device::names().map_err(RdmaError::of_verbs)?;
        let (mut ports, mut refusal) = (vec![], None);
        for name in
            present.iter().filter(|&name| wanted.device.as_ref().is_none_or(|it| it == name))
        {
            // A device that will not open matters only if no other does.
            let Ok(device) = Device::open(name).map_err(|error| refusal = Some(error)) else {
                continue;
            };
            let numbers =
                (1..=device.port_count()).filter(|&it| wanted.port.is_none_or(|port| port == it));
            ports.extend(numbers.map(|number| Port {
                device: device.clone(),
                number,
                name: format!("{name}/{number}"),
            }));
        }
        if !ports.is_empty() {
            return Ok(Self { wanted: wanted.clone(), ports, present });
        }
        let name = wanted.device.as_ref().map(|name| format!(" {name}")).unwrap_or_default();
        let port = wanted.port.map(|port| format!(" with a port {port}")).unwrap_or_default();
        Err(refusal
            .map_or(RdmaError::NoDevice { wanted: name + &port, present }, RdmaError::of_verbs))
    }

    /// Takes the port that has `local`. Without it, the choice is among the ports that have the
    /// P_Key: the one that has the address `hint`, or else the only active one.
    pub(super) fn choose(&self, hint: Option<IpAddr>) -> Result<Chosen, RdmaError> {
        let address = self.wanted.local.or(hint);
        let owner = address.and_then(|address| self.owner_of(address));
        let fits: Vec<_> = self.ports.iter().map(|port| self.fit(port, owner)).collect();
        let port = &self.ports[best_fit(&fits, self.wanted.local)?];
        let info = port.active_info()?;
        let pkeys = port.device.pkeys(port.number).map_err(RdmaError::of_verbs)?;
        let (pkey_index, pkey) = self.wanted.pkey(&port.name, &pkeys)?;
        let gids = port.device.gids(port.number).map_err(RdmaError::of_verbs)?;
        let entry = self.wanted.gid(&port.name, &gids, address)?;
        let mut path = Path::new(port.number, pkey_index, self.wanted.service_level);
        path.gid_index = entry.index as u8;
        path.traffic_class = self.wanted.traffic_class_on(info.link_layer);
        path.datapath = self.wanted.datapath;
        Ok(Chosen { port: port.clone(), info, path, pkey, gid: entry.gid })
    }

    /// Each port's device, so a device with two ports comes twice.
    pub(super) fn devices(&self) -> impl Iterator<Item = &Device> {
        self.ports.iter().map(|port| &port.device)
    }

    /// Whether the host has neither gained nor lost a device since these were opened.
    pub(super) fn is_current(&self) -> bool {
        Device::names().is_ok_and(|names| names == self.present)
    }

    /// Whether the device of this name is among these, and still answers.
    pub(super) fn has_working(&self, device: &str) -> bool {
        let answers = |port: &Port| port.device.port(port.number).is_ok();
        self.ports.iter().any(|port| port.device.name() == device && answers(port))
    }

    /// A RoCE address is in its port's GID table. An IPoIB one is known only to rdma_cm.
    fn owner_of(&self, address: IpAddr) -> Option<&Port> {
        let lists = |port: &&Port| {
            let gids = port.device.gids(port.number).unwrap_or_default();
            gids.iter().any(|entry| is_gid_of(entry.gid, address))
        };
        self.ports.iter().find(lists).or_else(|| {
            let IpAddr::V4(address) = address.to_canonical() else { return None };
            let interface = Interface::find(address).ok()?;
            let name = format!("{}/{}", interface.device_name(), interface.port());
            self.ports.iter().find(|port| port.name == name)
        })
    }

    fn fit<'a>(&self, port: &'a Port, owner: Option<&Port>) -> Fit<'a> {
        let info = port.device.port(port.number).ok();
        let pkeys = port.device.pkeys(port.number).unwrap_or_default();
        Fit {
            name: &port.name,
            has_address: owner.is_some_and(|owner| owner.name == port.name),
            has_pkey: self.wanted.pkey(&port.name, &pkeys).is_ok(),
            is_active: info.is_some_and(|it| it.state == PortState::Active),
            is_infiniband: info.is_some_and(|it| it.link_layer == LinkLayer::InfiniBand),
        }
    }
}

/// How well one port fits a URL.
#[derive(Clone, Copy, Debug)]
struct Fit<'a> {
    name: &'a str,
    has_address: bool,
    has_pkey: bool,
    is_active: bool,
    is_infiniband: bool,
}

/// The index of the port to use. When none would work, it is the port that was most likely meant,
/// so that the caller's error describes that port and not a management card.
fn best_fit(ports: &[Fit], local: Option<IpAddr>) -> Result<usize, RdmaError> {
    // `local` decides alone. The TCP socket's address may be a management card's, so it decides only
    // for a port that has the P_Key.
    if let Some(at) = ports.iter().position(|it| it.has_address && (it.has_pkey || local.is_some()))
    {
        return Ok(at);
    }
    let usable: Vec<_> = ports.iter().filter(|it| it.has_pkey && it.is_active).collect();
    match (usable.len(), local) {
        (1.., Some(address)) => Err(RdmaError::NoInterface { address }),
        (2.., None) => Err(RdmaError::AmbiguousPort {
            ports: usable.iter().map(|port| port.name.to_owned()).collect(),
        }),
        _ => {
            let distance = |&at: &usize| {
                let Fit { has_pkey, is_active, is_infiniband, .. } = ports[at];
                (!(has_pkey && is_active), !has_pkey, !is_infiniband, !is_active)
            };
            Ok((0..ports.len()).min_by_key(distance).unwrap_or(0))
        }
    }
}

/// The error for a device that worked before, and is now removed, failed or not yet ready again.
pub(super) fn device_away(name: &str) -> RdmaError {
    let present = Device::names().unwrap_or_default();
    RdmaError::NoDevice { wanted: format!(" {name} that answers"), present }
}

impl Port {
    fn active_info(&self) -> Result<PortInfo, RdmaError> {
        let info = self.device.port(self.number).map_err(|_| device_away(self.device.name()))?;
        let (state, advice) = match info.state {
            PortState::Active => return Ok(info),
            PortState::Init => ("Init", "start a subnet manager"),
            PortState::Armed => ("Armed", "check the subnet manager's log"),
            _ => ("Down", "check the cable and the switch port, and that the interface is up"),
        };
        Err(RdmaError::PortNotActive { port: self.name.clone(), state, advice })
    }
}

impl Chosen {
    /// Why a queue pair on this path no longer works after an event of its device, if that is so.
    pub(super) fn ended_by(&self, event: DeviceEvent) -> Option<&'static str> {
        let ours = self.path.port;
        match event {
            DeviceEvent::PortDown(port) if port == ours => Some("the port went down"),
            DeviceEvent::LidChanged(port) if port == ours => Some("the port's LID changed"),
            // Most changes to a table concern other entries.
            DeviceEvent::GidsChanged(_) if !self.still_holds() => Some("the port's GID changed"),
            DeviceEvent::PKeysChanged(_) if !self.still_holds() => Some("the port's P_Key changed"),
            DeviceEvent::DeviceFailed => Some("the device failed"),
            _ => None,
        }
    }

    /// As [`ended_by`](Self::ended_by), for the events since this was chosen, read or not.
    pub(super) fn ended_since(&self) -> Option<&'static str> {
        let port = self.path.port;
        let event = match self.port.device.port(port) {
            Err(_) => DeviceEvent::DeviceFailed,
            Ok(now) if now.state != PortState::Active => DeviceEvent::PortDown(port),
            Ok(now) if now.lid != self.info.lid => DeviceEvent::LidChanged(port),
            Ok(_) => return (!self.still_holds()).then_some("the port's P_Key or GID changed"),
        };
        self.ended_by(event)
    }

    /// The cause of a step that failed on this port. Any step can fail if the port has just gone.
    pub(super) fn explain(&self, error: tickwire_verbs::Error) -> RdmaError {
        self.port.active_info().err().unwrap_or_else(|| RdmaError::of_verbs(error))
    }

    /// Whether the port's tables still hold the P_Key and the GID at the chosen indexes.
    fn still_holds(&self) -> bool {
        let (device, path) = (&self.port.device, &self.path);
        let pkeys = device.pkeys(path.port).unwrap_or_default();
        let gids = device.gids(path.port).unwrap_or_default();
        pkeys.get(usize::from(path.pkey_index)) == Some(&self.pkey)
            && gids
                .iter()
                .any(|entry| (entry.index, entry.gid) == (path.gid_index.into(), self.gid))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FABRIC: Fit = Fit {
        name: "mlx5_0/1",
        has_address: false,
        has_pkey: true,
        is_active: true,
        is_infiniband: true,
    };
    /// A RoCE-capable card that has only the default P_Key, and carries the TCP handshake.
    const MANAGEMENT: Fit = Fit {
        name: "irdma0/1",
        has_address: true,
        has_pkey: false,
        is_active: true,
        is_infiniband: false,
    };

    #[test]
    fn a_port_without_the_pkey_is_neither_chosen_nor_a_rival() {
        for has_address in [true, false] {
            assert_eq!(best_fit(&[Fit { has_address, ..MANAGEMENT }, FABRIC], None).unwrap(), 1);
        }
    }

    #[test]
    fn among_ports_with_the_pkey_only_an_address_decides() {
        let second = Fit { name: "mlx5_1/1", ..FABRIC };
        let error = best_fit(&[MANAGEMENT, FABRIC, second], None).unwrap_err().to_string();
        assert!(error.starts_with(r#"any of the ports ["mlx5_0/1", "mlx5_1/1"]"#), "{error}");
        for is_active in [true, false] {
            let owner = Fit { has_address: true, is_active, ..second };
            assert_eq!(best_fit(&[FABRIC, owner], None).unwrap(), 1);
        }
    }

    #[test]
    fn when_no_port_would_work_the_fabrics_port_is_the_one_to_explain() {
        for (has_pkey, is_active) in [(true, false), (false, true), (false, false)] {
            let broken = Fit { has_pkey, is_active, ..FABRIC };
            assert_eq!(best_fit(&[MANAGEMENT, broken], None).unwrap(), 1, "{broken:?}");
        }
    }

    #[test]
    fn local_is_never_overruled() {
        let local = Some([192, 0, 2, 1].into());
        assert_eq!(best_fit(&[MANAGEMENT, FABRIC], local).unwrap(), 0);
        assert!(matches!(best_fit(&[FABRIC], local), Err(RdmaError::NoInterface { .. })));
    }
}
