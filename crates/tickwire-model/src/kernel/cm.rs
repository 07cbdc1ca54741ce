//! The `rdma_cm` file: binding to an interface, and joining multicast groups.

use std::io::Read;
use std::net::{Ipv4Addr, Ipv6Addr};

use libc::{EADDRNOTAVAIL, EAGAIN, EINVAL, ENOENT, ENOSYS};

use super::events::{self, MULTICAST_ERROR, MULTICAST_JOIN};
use crate::bytes::{Reader, Writer};
use crate::objects::{CmEvent, CmId, Join, mlid_of};
use crate::setup::{Interface, Link, PortId, PortState};
use crate::world::{Errno, World};

const CREATE_ID: u32 = 0;
const DESTROY_ID: u32 = 1;
const GET_EVENT: u32 = 12;
const LEAVE_MCAST: u32 = 17;
const QUERY: u32 = 19;
const BIND: u32 = 20;
const JOIN_MCAST: u32 = 22;

/// The Q_Key of every group that rdma_cm joins.
const QKEY: u32 = 0x0123_4567;

pub(crate) fn write(world: &mut World, channel: u32, command: &[u8]) -> Result<(), Errno> {
    let fields = &mut Reader(command);
    let (number, _, room) = (fields.u32(), fields.u16(), usize::from(fields.u16()));
    if number == BIND {
        return bind(world, fields);
    }
    let first = fields.u64();
    let response = if number == CREATE_ID { fields.u64() } else { first };
    let mut reply = match number {
        CREATE_ID => {
            let id = world.new_handle();
            world
                .cm_ids
                .insert(id, CmId { channel, user_handle: first, bound: None, events_read: 0 });
            Writer::default().u32s([id])
        }
        DESTROY_ID => {
            let id = fields.u32();
            world.joins.retain(|_, join| join.id != id);
            discard_events(world, channel, |event| event.id == id);
            Writer::default().u32s([world.cm_ids.remove(&id).ok_or(ENOENT)?.events_read])
        }
        LEAVE_MCAST => {
            let join = fields.u32();
            discard_events(world, channel, |event| event.join == Some(join));
            Writer::default().u32s([world.joins.remove(&join).ok_or(ENOENT)?.events_read])
        }
        GET_EVENT => next_event(world, channel)?,
        QUERY => query(world, fields)?,
        JOIN_MCAST => join(world, fields)?,
        _ => return Err(ENOSYS),
    };
    reply.0.resize(room, 0);
    world.channels[&channel].memory.write(response, &reply.0);
    Ok(())
}

pub(crate) fn close(world: &mut World, channel: u32) {
    world.channels.remove(&channel);
    world.cm_ids.retain(|_, id| id.channel != channel);
    world.joins.retain(|_, join| world.cm_ids.contains_key(&join.id));
}

/// The address in a `sockaddr`, if it is an IPv4 one.
fn ipv4(fields: &mut Reader<'_>) -> Option<Ipv4Addr> {
    (i32::from(fields.u16()) == libc::AF_INET).then(|| fields.skip(2).array().into())
}

fn bind(world: &mut World, fields: &mut Reader<'_>) -> Result<(), Errno> {
    let id = world.cm_ids.get_mut(&fields.u32()).ok_or(ENOENT)?;
    // librdmacm starts by binding to no InfiniBand address, which must succeed with no device.
    let Some(address) = ipv4(fields.skip(4)).filter(|it| !it.is_unspecified()) else {
        return Ok(());
    };
    let (setup, host) = (&world.setup, world.channels[&id.channel].host);
    let ports = setup.ports().filter(|&port| port.host == host && setup.device(port).is_present);
    let mut interfaces =
        ports.flat_map(|port| setup.port(port).interfaces.iter().map(move |&it| (port, it)));
    id.bound = Some(interfaces.find(|(_, it)| it.address == address).ok_or(EADDRNOTAVAIL)?);
    Ok(())
}

/// The index of the interface's GID, which on RoCE is that of v2.
fn gid_index(world: &World, port: PortId, interface: Interface) -> usize {
    let gids = world.setup.port(port).gids();
    gids.iter().rposition(|&gid| gid == interface.address.to_ipv6_mapped()).unwrap_or(0)
}

fn query(world: &World, fields: &mut Reader<'_>) -> Result<Writer, Errno> {
    const ADDRESS: u32 = 0;
    const SOURCE: usize = 16;
    const DEVICE_INDEX: usize = 272;
    let Some((port, interface)) = world.cm_ids.get(&fields.u32()).ok_or(ENOENT)?.bound else {
        return Ok(Writer::default());
    };
    let head = Writer::default()
        .bytes(world.setup.device(port).guid().to_be_bytes())
        .bytes([port.port as u8 + 1, 0])
        .bytes((interface.pkey | 0x8000).to_be_bytes());
    let reply = if fields.u32() == ADDRESS {
        head.u16s([16, 0, libc::AF_INET as u16, 0]).bytes(interface.address.octets())
    } else {
        let gid = world.setup.port(port).gids()[gid_index(world, port, interface)];
        head.u16s([48, 48, libc::AF_IB as u16]).at(SOURCE + 8).bytes(gid.octets())
    };
    Ok(reply.at(DEVICE_INDEX).u32s([world.device_indexes[&PortId { port: 0, ..port }]]))
}

fn join(world: &mut World, fields: &mut Reader<'_>) -> Result<Writer, Errno> {
    let (user_handle, id, is_send_only) = (fields.u64(), fields.u32(), fields.skip(2).u16() == 1);
    let address = ipv4(fields).filter(Ipv4Addr::is_multicast).ok_or(EINVAL)?;
    let (port, interface) = world.cm_ids.get(&id).ok_or(ENOENT)?.bound.ok_or(EINVAL)?;
    let (setup, source) = (&world.setup, gid_index(world, port, interface) as u8);
    let (group, lid, values, refusal) = if setup.port(port).link == Link::Roce {
        (address.to_ipv6_mapped(), 0, crate::setup::Group::default(), 0)
    } else {
        let (pkey, low) = (interface.pkey | 0x8000, address.to_bits() & 0x0fff_ffff);
        let group = Ipv6Addr::new(0xff12, 0x4001, pkey, 0, 0, 0, (low >> 16) as u16, low as u16);
        let is_allowed = setup.port(port).pkeys.iter().any(|it| it | 0x8000 == pkey)
            && (setup.allows_send_only_joins || !is_send_only);
        let refusal = match setup.port(port).state {
            PortState::Active if is_allowed => 0,
            PortState::Active => EINVAL,
            _ => EAGAIN,
        };
        (group, mlid_of(group), setup.group(pkey), refusal)
    };
    let details = match refusal {
        0 => Writer::default()
            .u32s([MULTICAST_JOIN, 0, 0xff_ffff, QKEY])
            .bytes(group.octets())
            .u32s([0])
            .bytes([source, 64, values.traffic_class, 0])
            .u16s([lid])
            .bytes([values.service_level, 0, 0, 1, port.port as u8 + 1]),
        errno => Writer::default().u32s([MULTICAST_ERROR, -errno as u32]),
    };
    let (handle, is_member) = (world.new_handle(), refusal == 0);
    let join = Join { id, user_handle, port, group, is_member, is_send_only, events_read: 0 };
    world.joins.insert(handle, join);
    events::raise_on_id(world, id, Some(handle), details);
    Ok(Writer::default().u32s([handle]))
}

fn next_event(world: &mut World, channel: u32) -> Result<Writer, Errno> {
    let channel = world.channels.get_mut(&channel).ok_or(ENOENT)?;
    let event = channel.events.pop_front().ok_or(EAGAIN)?;
    let _ = channel.pipe.read(&mut [0]);
    world.cm_ids.entry(event.id).and_modify(|id| id.events_read += 1);
    if let Some(join) = event.join {
        world.joins.entry(join).and_modify(|join| join.events_read += 1);
    }
    Ok(Writer(event.response))
}

fn discard_events(world: &mut World, channel: u32, is_stale: impl Fn(&CmEvent) -> bool) {
    let Some(channel) = world.channels.get_mut(&channel) else { return };
    let before = channel.events.len();
    channel.events.retain(|event| !is_stale(event));
    let _ = channel.pipe.read_exact(&mut vec![0; before - channel.events.len()]);
}
