//! Brings the hosts in line with a changed set-up, and raises the events that a kernel would.

use std::io;

use super::events::{self, Event};
use super::sysfs;
use crate::bytes::Writer;
use crate::setup::{Link, PortId, PortState, Setup};
use crate::world::World;

/// Writes sysfs, and loads and unloads drivers.
pub(crate) fn update_devices(world: &mut World) -> io::Result<()> {
    for host in 0..world.setup.hosts.len() {
        sysfs::write_host(&sysfs::root(&world.folder, host))?;
    }
    for id in world.setup.ports().filter(|id| id.port == 0).collect::<Vec<_>>() {
        let (root, device) = (sysfs::root(&world.folder, id.host), world.setup.device(id).clone());
        if device.is_present {
            let fresh = world.new_handle();
            let index = *world.device_indexes.entry(id).or_insert(fresh);
            sysfs::write_device(&root, id.device, &device, index)?;
        } else if world.device_indexes.remove(&id).is_some() {
            sysfs::remove_device(&root, id.device, &device)?;
            disassociate(world, id);
        }
    }
    Ok(())
}

/// Raises an event for each way in which a port differs from `before`.
pub(crate) fn announce(world: &mut World, before: &Setup) {
    for id in before.ports() {
        let (old, new) = (before.port(id), world.setup.port(id).clone());
        let [was_active, is_active] = [old, &new].map(|port| port.state == PortState::Active);
        let has_failed = was_active && !is_active;
        for (happened, event) in [
            (has_failed, Event::PortError),
            (is_active && !was_active, Event::PortActive),
            (old.lid != new.lid, Event::LidChange),
            (old.pkeys != new.pkeys, Event::PKeyChange),
            (old.gids() != new.gids(), Event::GidChange),
        ] {
            if happened {
                events::raise_on_port(world, id, event);
            }
        }
        let has_moved = |pkey: u16| {
            let [old, new] =
                [old, &new].map(|port| port.pkeys.iter().position(|it| (it ^ pkey) & 0x7fff == 0));
            old != new
        };
        let moved = new.interfaces.iter().any(|interface| has_moved(interface.pkey));
        if new.link == Link::InfiniBand && (has_failed || moved || old.lid != new.lid) {
            events::end_memberships(world, |port| port == id);
        }
    }
}

/// The kernel destroys a removed device's objects. Nothing is flushed, so no completion tells of it.
fn disassociate(world: &mut World, device: PortId) {
    let is_its = |port: PortId| PortId { port: 0, ..port } == device;
    events::raise_on_port(world, device, Event::DeviceFatal);
    let contexts = world.contexts.iter_mut().filter(|(_, context)| context.device == device);
    let contexts = contexts.map(|(&handle, context)| {
        context.events = None;
        handle
    });
    for context in contexts.collect::<Vec<_>>() {
        world.remove_objects_of(context);
    }
    for join in world.joins.values_mut().filter(|join| is_its(join.port)) {
        join.is_member = false;
    }
    let ids = world.cm_ids.iter_mut();
    let ids = ids.filter_map(|(&handle, id)| id.bound.take_if(|it| is_its(it.0)).map(|_| handle));
    for id in ids.collect::<Vec<_>>() {
        events::raise_on_id(world, id, None, Writer::default().u32s([events::DEVICE_REMOVAL]));
    }
}
