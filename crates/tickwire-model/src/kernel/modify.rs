//! Changes and reports a queue pair's attributes and groups, by the kernel's rules.

use std::net::Ipv6Addr;

use libc::{EINVAL, EOPNOTSUPP};

use super::device::port_of;
use super::resources::owned;
use crate::bytes::{Reader, Writer};
use crate::objects::{Progress, mlid_of};
use crate::record::QueuePairState::{self, Error, Init, ReadyToReceive, ReadyToSend, Reset};
use crate::record::{Attributes, Path, Transport};
use crate::setup::{Link, Port};
use crate::world::{Errno, World};

const STATE: u32 = 1;
const CURRENT_STATE: u32 = 1 << 1;
const ACCESS: u32 = 1 << 3;
const PKEY_INDEX: u32 = 1 << 4;
const PORT: u32 = 1 << 5;
const QKEY: u32 = 1 << 6;
const PATH: u32 = 1 << 7;
const MTU: u32 = 1 << 8;
const TIMEOUT: u32 = 1 << 9;
const RETRIES: u32 = 1 << 10;
const RNR_RETRIES: u32 = 1 << 11;
const RQ_PSN: u32 = 1 << 12;
const READS_OUT: u32 = 1 << 13;
const RNR_TIMER: u32 = 1 << 15;
const SQ_PSN: u32 = 1 << 16;
const READS_IN: u32 = 1 << 17;
const DESTINATION: u32 = 1 << 20;

/// The attributes that a transition requires, and those that it also allows.
fn rule(transport: Transport, from: QueuePairState, to: QueuePairState) -> Option<(u32, u32)> {
    let own = if transport == Transport::Rc { ACCESS } else { QKEY };
    Some(match (transport, from, to) {
        (_, _, Reset) | (_, Init | ReadyToReceive | ReadyToSend | Error, Error) => (0, 0),
        (_, Reset, Init) => (PKEY_INDEX | PORT | own, 0),
        (_, Init, Init) => (0, PKEY_INDEX | PORT | own),
        (Transport::Ud, Init, ReadyToReceive) => (0, PKEY_INDEX | own),
        (Transport::Rc, Init, ReadyToReceive) => {
            (PATH | MTU | DESTINATION | RQ_PSN | READS_IN | RNR_TIMER, PKEY_INDEX | own)
        }
        (Transport::Ud, ReadyToReceive, ReadyToSend) => (SQ_PSN, CURRENT_STATE | own),
        (Transport::Rc, ReadyToReceive, ReadyToSend) => {
            (TIMEOUT | RETRIES | RNR_RETRIES | SQ_PSN | READS_OUT, CURRENT_STATE | own | RNR_TIMER)
        }
        (_, ReadyToSend, ReadyToSend) => (0, CURRENT_STATE | own | RNR_TIMER),
        _ => return None,
    })
}

fn queue_pair(world: &World, context: u32, handle: u32) -> Result<u32, Errno> {
    owned(world, context, handle).ok().filter(|it| world.queue_pairs.contains_key(it)).ok_or(EINVAL)
}

/// Replaces `field` if the mask has its bit.
fn set<T>(mask: u32, bit: u32, field: &mut T, value: T) {
    if mask & bit != 0 {
        *field = value;
    }
}

pub(super) fn modify_qp(
    world: &mut World,
    context: u32,
    fields: &mut Reader<'_>,
) -> Result<Writer, Errno> {
    let path = read_path(fields);
    let (number, mask) = (queue_pair(world, context, fields.skip(32).u32())?, fields.u32());
    let info = &world.queue_pairs[&number].info;
    let (mut new, mut port) = (info.attributes, info.port);
    set(mask, PATH, &mut new.path, path);
    set(mask, QKEY, &mut new.qkey, fields.u32());
    set(mask, RQ_PSN, &mut new.rq_psn, fields.u32() & 0xff_ffff);
    set(mask, SQ_PSN, &mut new.sq_psn, fields.u32() & 0xff_ffff);
    set(mask, DESTINATION, &mut new.dest_qp_num, fields.u32());
    set(mask, ACCESS, &mut new.access_flags, fields.u32());
    set(mask, PKEY_INDEX, &mut new.pkey_index, fields.u16());
    let state = fields.skip(2).u8();
    set(mask, MTU, &mut new.path_mtu, fields.skip(1).u8());
    set(mask, RNR_TIMER, &mut new.min_rnr_timer, fields.skip(4).u8());
    let port_number = fields.u8();
    set(mask, TIMEOUT, &mut new.timeout, fields.u8());
    set(mask, RETRIES, &mut new.retry_cnt, fields.u8() & 7);
    set(mask, RNR_RETRIES, &mut new.rnr_retry, fields.u8() & 7);
    if mask & STATE != 0 {
        let states = [Reset, Init, ReadyToReceive, ReadyToSend, Error];
        new.state = states.into_iter().find(|&it| it as u8 == state).ok_or(EINVAL)?;
    }
    if mask & PORT != 0 {
        port = port_of(world, context, port_number)?;
    }
    let (required, optional) =
        rule(info.transport, info.attributes.state, new.state).ok_or(EINVAL)?;
    let is_legal = mask & required == required && mask & !(required | optional | STATE) == 0;
    if !is_legal || !fits(&new, mask, world.setup.port(port)) {
        return Err(EINVAL);
    }
    let queues = world.queues(number);
    (queues.info.attributes, queues.info.port) = (new, port);
    if new.state == Reset {
        queues.progress = Progress::default();
    }
    Ok(Writer::default())
}

fn fits(new: &Attributes, mask: u32, port: &Port) -> bool {
    let has_source = usize::from(new.path.sgid_index) < port.gids().len();
    let has_path = if new.path.is_global { has_source } else { port.link == Link::InfiniBand };
    new.pkey_index < port.table_lengths().0
        && (mask & PATH == 0 || has_path)
        && (mask & MTU == 0 || (1..=5).contains(&new.path_mtu))
}

/// Reads an `ib_uverbs_qp_dest`.
fn read_path(fields: &mut Reader<'_>) -> Path {
    let (dgid, flow_label, dlid) = (fields.array(), fields.u32(), fields.u16());
    let [_, _, sgid_index, hop_limit, traffic_class, sl, _, _, is_global, _] = fields.array();
    Path {
        dgid,
        flow_label,
        dlid,
        sgid_index,
        hop_limit,
        traffic_class,
        sl,
        is_global: is_global != 0,
    }
}

pub(super) fn query_qp(world: &World, context: u32, handle: u32) -> Result<Writer, Errno> {
    let info = &world.queue_pairs[&queue_pair(world, context, handle)?].info;
    let (it, path, port) = (&info.attributes, &info.attributes.path, info.port.port as u8 + 1);
    let sl = if world.setup.port(info.port).link == Link::Roce { path.sl & 7 } else { path.sl };
    Ok(Writer::default()
        .bytes(path.dgid)
        .u32s([path.flow_label])
        .u16s([path.dlid, 0])
        .bytes([
            path.sgid_index,
            path.hop_limit,
            path.traffic_class,
            sl,
            0,
            0,
            path.is_global.into(),
            port,
        ])
        .at(64)
        .u32s([0, info.receive_entries, 0, 1, 0])
        .u32s([it.qkey, it.rq_psn, it.sq_psn, it.dest_qp_num, it.access_flags])
        .u16s([it.pkey_index, 0])
        .bytes([it.state as u8, it.state as u8, it.path_mtu, 0, 0, 0, 0, it.min_rnr_timer, port])
        .bytes([it.timeout, it.retry_cnt, it.rnr_retry]))
}

/// Attaches a queue pair to a group, or detaches it.
pub(super) fn attach(
    world: &mut World,
    context: u32,
    fields: &mut Reader<'_>,
    is_wanted: bool,
) -> Result<Writer, Errno> {
    let group = Ipv6Addr::from(fields.array::<16>());
    let (number, lid) = (queue_pair(world, context, fields.u32())?, fields.u16());
    let info = &world.queue_pairs[&number].info;
    let has_lid = world.setup.port(info.port).link == Link::Roce || lid == mlid_of(group);
    if !world.setup.device(info.port).attaches_multicast {
        return Err(EOPNOTSUPP);
    } else if info.transport != Transport::Ud
        || !(group.to_canonical().is_multicast() && has_lid)
        || !(is_wanted || info.groups.contains(&group))
    {
        return Err(EINVAL);
    }
    let groups = &mut world.queues(number).info.groups;
    groups.retain(|&it| it != group);
    groups.extend(is_wanted.then_some(group));
    Ok(Writer::default())
}
