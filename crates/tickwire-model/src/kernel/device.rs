//! What a ConnectX-5 says of itself and of its ports.

use libc::{EINVAL, EOPNOTSUPP};

use crate::bytes::{Reader, Writer};
use crate::setup::{Link, PortId, PortState};
use crate::world::{Errno, World};

/// The most blocks in a send queue, and the most entries in a receive queue.
pub(super) const MAX_QUEUE: u32 = 32_768;
pub(super) const MAX_CQE: u32 = (1 << 22) - 1;

/// The port of the context's device that has this number.
pub(super) fn port_of(world: &World, context: u32, number: u8) -> Result<PortId, Errno> {
    let device = world.contexts[&context].device;
    let port = usize::from(number).wrapping_sub(1);
    (port < world.setup.device(device).ports.len())
        .then_some(PortId { port, ..device })
        .ok_or(EINVAL)
}

/// `ib_uverbs_get_context_resp`, and then `mlx5_ib_alloc_ucontext_resp`.
pub(super) fn get_context(
    world: &World,
    context: u32,
    driver: &mut Reader<'_>,
) -> Result<Writer, Errno> {
    const DEVX: u32 = 1;
    if driver.skip(8).u32() & DEVX != 0 {
        return Err(EOPNOTSUPP);
    }
    let context = &world.contexts[&context];
    let device = world.setup.device(context.device);
    let (queue_pairs, blueflame_size, static_registers, cache_line) = (1 << 18, 512, 0, 64);
    let (cqe_version, commands_with_driver_data) = (1, 3);
    let (log_uar_size, uars_per_page) = (12, 1);
    Ok(Writer::default()
        .u32s([context.async_fd, 1])
        .u32s([queue_pairs, blueflame_size, static_registers, cache_line])
        .u16s([1024, 512])
        .u32s([MAX_QUEUE; 3])
        .u16s([device.ports.len() as u16, 0])
        .u32s([device.has_clock.into(), 72])
        .bytes([cqe_version, commands_with_driver_data, 1, device.has_clock.into()])
        .u64s([0])
        .u32s([log_uar_size, uars_per_page]))
}

/// `ib_uverbs_ex_query_device_resp`, which starts with the plain reply.
pub(super) fn query(world: &World, context: u32) -> Writer {
    let device = world.setup.device(world.contexts[&context].device);
    let (max_sge, many) = (30, 1 << 24);
    let (timestamp_mask, clock_khz) =
        if device.has_clock { (u64::MAX >> 1, 156_250) } else { (0, 0) };
    let (groups, members) = if device.attaches_multicast { (1 << 21, 240) } else { (0, 0) };
    Writer::default()
        .u64s([16 << 32 | 35 << 16 | 2000, device.guid().to_be(), device.guid().to_be()])
        .u64s([u64::MAX, !0xfff])
        .u32s([0x02c9, 4119, 0, 1 << 18, device.max_qp_wr, 0, max_sge, max_sge])
        .u32s([many, MAX_CQE, many, many, 16, 0, 1 << 22, 16])
        .at(128)
        .u32s([0, groups, members, groups * members, i32::MAX as u32])
        .at(168)
        .u16s([128])
        .bytes([16, device.ports.len() as u8])
        .at(180)
        .u32s([304])
        .at(208)
        .u64s([timestamp_mask, clock_khz])
}

/// `ib_uverbs_query_port_resp`.
pub(super) fn query_port(world: &World, context: u32, number: u8) -> Result<Writer, Errno> {
    let port = world.setup.port(port_of(world, context, number)?);
    let (pkeys, gids) = port.table_lengths();
    let (lid, sm_lid, link_layer, needs_grh) = match port.link {
        Link::InfiniBand => (port.lid, 1, 1, 0),
        Link::Roce => (0, 0, 2, 1),
    };
    let (mtu, physical_state) =
        (port.mtu.ilog2() as u8 - 7, if port.state == PortState::Down { 3 } else { 5 });
    let (four_lanes, width_4x, speed_edr) = (3, 2, 32);
    Ok(Writer::default()
        .u32s([0, 1 << 30, 0, 0, gids.into()])
        .u16s([pkeys, lid, sm_lid])
        .bytes([port.state as u8, 5, mtu, 0, four_lanes, 0, 18, 0, width_4x, speed_edr])
        .bytes([physical_state, link_layer, needs_grh]))
}
