//! Makes and destroys protection domains, regions, address handles and queues.

use libc::{EBUSY, EINVAL, ENOMEM, EOPNOTSUPP};

use super::device::{MAX_CQE, MAX_QUEUE, port_of};
use super::events;
use crate::bytes::{Reader, Writer};
use crate::objects::{BLOCK, CompletionQueue, Object, Progress, Queues, Region};
use crate::record::{Attributes, QueuePair, QueuePairState, Transport};
use crate::setup::mac_of;
use crate::world::{Errno, World};

/// Checks that a handle is one of the context's.
pub(super) fn owned(world: &World, context: u32, handle: u32) -> Result<u32, Errno> {
    world.objects.get(&handle).filter(|it| it.context == context).map(|_| handle).ok_or(EINVAL)
}

/// Adds an object that pins the pages of `memory`, which is an address and a length.
fn add(
    world: &mut World,
    context: u32,
    uses: &[u32],
    (address, len): (u64, u64),
    user_handle: u64,
) -> Result<u32, Errno> {
    uses.iter().try_for_each(|&handle| owned(world, context, handle).map(drop))?;
    let pinned = (address % 4096 + len).next_multiple_of(4096);
    let process_of = |context| world.contexts[&context].memory.process;
    let others = world.objects.values().filter(|it| process_of(it.context) == process_of(context));
    let limit = world.setup.hosts[world.contexts[&context].device.host].memlock;
    if others.map(|it| it.pinned).sum::<u64>() + pinned > limit {
        return Err(ENOMEM);
    }
    let handle = world.new_handle();
    world
        .objects
        .insert(handle, Object { context, uses: uses.into(), pinned, events: 0, user_handle });
    Ok(handle)
}

/// Returns how many of the object's events the program has read, and so must acknowledge.
pub(super) fn destroy(world: &mut World, context: u32, handle: u32) -> Result<u32, Errno> {
    owned(world, context, handle)?;
    let queues = world.queue_pairs.get(&handle);
    if world.objects.values().any(|it| it.uses.contains(&handle))
        || queues.is_some_and(|it| !it.info.groups.is_empty())
    {
        return Err(EBUSY);
    }
    if queues.is_some_and(|it| {
        it.info.attributes.state == QueuePairState::ReadyToSend
            && it.memory.counter(it.doorbell_record + 4) as u16 != it.progress.posted
            && !it.memory.is_gone()
    }) {
        world.violation(format!("QP {handle:#x}: entries were posted, and no doorbell followed"));
    }
    let events_read = events::withdraw(world, handle);
    world.remove_object(handle);
    Ok(events_read)
}

pub(super) fn alloc_pd(world: &mut World, context: u32) -> Result<Writer, Errno> {
    Ok(Writer::default().u32s([add(world, context, &[], (0, 0), 0)?; 2]))
}

pub(super) fn reg_mr(
    world: &mut World,
    context: u32,
    fields: &mut Reader<'_>,
) -> Result<Writer, Errno> {
    const LOCAL_WRITE: u32 = 1;
    const REMOTE_ACCESS: u32 = 0b1110;
    let (start, len, domain, access) =
        (fields.u64(), fields.u64(), fields.skip(8).u32(), fields.u32());
    if len == 0 {
        return Err(EINVAL);
    } else if access & REMOTE_ACCESS != 0 {
        world.violation(format!(
            "a region allows remote access ({access:#x}), which sends never need"
        ));
    }
    let key = add(world, context, &[domain], (start, len), 0)?;
    world
        .regions
        .insert(key, Region { domain, start, len, is_writable: access & LOCAL_WRITE != 0 });
    Ok(Writer::default().u32s([key; 3]))
}

pub(super) fn create_ah(
    world: &mut World,
    context: u32,
    fields: &mut Reader<'_>,
) -> Result<Writer, Errno> {
    let (domain, dgid) = (fields.skip(8).u32(), fields.skip(4).array::<16>());
    let (source, port) = (fields.skip(4).u8(), port_of(world, context, fields.skip(9).u8())?);
    if usize::from(source) >= world.setup.port(port).gids().len() {
        return Err(libc::ENODATA);
    }
    let handle = add(world, context, &[domain], (0, 0), 0)?;
    Ok(Writer::default().u32s([handle, 10]).bytes(mac_of(dgid.into())))
}

pub(super) fn create_cq(
    world: &mut World,
    context: u32,
    fields: &mut Reader<'_>,
    driver: &mut Reader<'_>,
) -> Result<Writer, Errno> {
    let (user_handle, wanted) = (fields.u64(), fields.u32());
    let (buffer, doorbell_record, entry_size) = (driver.u64(), driver.u64(), driver.u32());
    if wanted > MAX_CQE {
        return Err(EINVAL);
    } else if u64::from(entry_size) != BLOCK {
        return Err(EOPNOTSUPP);
    }
    let (entries, memory) =
        ((wanted + 1).next_power_of_two(), world.contexts[&context].memory.clone());
    let handle = add(world, context, &[], (buffer, u64::from(entries) * BLOCK), user_handle)?;
    let queue = CompletionQueue {
        memory,
        buffer,
        doorbell_record,
        entries,
        produced: 0,
        is_overrun: false,
    };
    world.completion_queues.insert(handle, queue);
    // The queue's number follows two words in the plain reply, and four in the extended one.
    let is_extended = fields.0.len() > driver.0.len() + 32;
    let reply = Writer::default().u32s([handle, entries - 1]);
    Ok(if is_extended { reply.u32s([0, 16]) } else { reply }.u32s([handle]))
}

pub(super) fn create_qp(
    world: &mut World,
    context: u32,
    fields: &mut Reader<'_>,
    driver: &mut Reader<'_>,
) -> Result<Writer, Errno> {
    const SCATTER_TO_COMPLETION: u32 = 2;
    let (user_handle, uses) = (fields.u64(), [fields.u32(), fields.u32(), fields.u32()]);
    let capacities: [u8; 20] = fields.skip(4).array();
    let transport = match (fields.skip(1).u8(), fields.u8()) {
        (2, 0) => Transport::Rc,
        (4, 0) => Transport::Ud,
        _ => return Err(EOPNOTSUPP),
    };
    let (buffer, doorbell_record) = (driver.u64(), driver.u64());
    let [send_blocks, receive_entries, receive_shift, flags, user_index, doorbell_page] =
        [(); 6].map(|()| driver.u32());
    if send_blocks > MAX_QUEUE || receive_entries > MAX_QUEUE {
        return Err(EINVAL);
    }
    let len = (u64::from(receive_entries) << receive_shift) + u64::from(send_blocks) * BLOCK;
    let number = add(world, context, &uses, (buffer, len), user_handle)?;
    let ([domain, send_cq, receive_cq], context) = (uses, &world.contexts[&context]);
    let info = QueuePair {
        number,
        process: context.memory.process,
        port: context.device,
        transport,
        attributes: Attributes::default(),
        send_blocks,
        receive_entries,
        send_cq,
        receive_cq,
        doorbell_page,
        groups: Vec::new(),
    };
    let queues = Queues {
        info,
        memory: context.memory.clone(),
        domain,
        buffer,
        doorbell_record,
        receive_stride: 1 << receive_shift,
        user_index,
        scatters_to_completion: transport == Transport::Rc && flags & SCATTER_TO_COMPLETION != 0,
        progress: Progress::default(),
    };
    world.queue_pairs.insert(number, queues);
    Ok(Writer::default().u32s([number; 2]).bytes(capacities))
}
