//! Raises the asynchronous events of contexts, and the events of `rdma_cm` channels.

use std::io::{Read, Write};

use crate::bytes::{Reader, Writer};
use crate::objects::CmEvent;
use crate::setup::PortId;
use crate::world::World;

/// A port's events, numbered as in `ibv_event_type`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "each is named after its `ibv_event_type`")]
pub enum Event {
    DeviceFatal = 8,
    PortActive = 9,
    PortError = 10,
    LidChange = 11,
    PKeyChange = 12,
    SmChange = 13,
    ClientReregister = 17,
    GidChange = 18,
}

pub(crate) const CQ_ERROR: u32 = 0;
pub(crate) const QP_FATAL: u32 = 1;

pub(super) const DEVICE_REMOVAL: u32 = 11;
pub(super) const MULTICAST_JOIN: u32 = 12;
pub(super) const MULTICAST_ERROR: u32 = 13;

/// Tells every context of the port's device.
pub(crate) fn raise_on_port(world: &World, port: PortId, event: Event) {
    let contexts = world.contexts.iter().filter(|(_, it)| it.device == PortId { port: 0, ..port });
    for (&context, _) in contexts {
        raise(world, context, port.port as u64 + 1, event as u32);
    }
}

/// Tells the owner of a queue pair or a completion queue.
pub(crate) fn raise_on_object(world: &mut World, handle: u32, event: u32) {
    let Some(object) = world.objects.get_mut(&handle) else { return };
    object.events += 1;
    let (context, element) = (object.context, object.user_handle);
    raise(world, context, element, event);
}

fn raise(world: &World, context: u32, element: u64, event: u32) {
    if let Some(mut pipe) = world.contexts[&context].events.as_ref() {
        // A program that has left 4,096 events unread loses the next.
        let _ = pipe.write(&Writer::default().u64s([element]).u32s([event, 0]).0);
    }
}

/// Takes back an object's unread events, and returns how many the program has read.
pub(super) fn withdraw(world: &World, handle: u32) -> u32 {
    let object = &world.objects[&handle];
    let pipe = world.contexts[&object.context].events.as_ref();
    let Some(mut pipe) = pipe.filter(|_| object.events > 0) else { return 0 };
    let mut unread = Vec::new();
    let _ = pipe.read_to_end(&mut unread);
    let (own, others): (Vec<_>, Vec<_>) =
        unread.chunks(16).partition(|event| Reader(event).u64() == object.user_handle);
    let _ = pipe.write(&others.concat());
    object.events - own.len() as u32
}

/// Queues an event for an `rdma_cm_id`, or for one of its joins.
pub(super) fn raise_on_id(world: &mut World, id: u32, join: Option<u32>, details: Writer) {
    let owner = &world.cm_ids[&id];
    let user_handle = join.map_or(owner.user_handle, |join| world.joins[&join].user_handle);
    let response =
        Writer::default().u64s([user_handle]).u32s([join.unwrap_or(id)]).bytes(details.0);
    if let Some(channel) = world.channels.get_mut(&owner.channel) {
        channel.events.push_back(CmEvent { id, join, response: response.0 });
        let _ = channel.pipe.write(&[0]);
    }
}

/// Ends the memberships of the ports that `is_affected` picks.
pub(crate) fn end_memberships(world: &mut World, is_affected: impl Fn(PortId) -> bool) {
    let ended = world.joins.iter_mut().filter(|(_, join)| join.is_member && is_affected(join.port));
    let ended = ended.map(|(&handle, join)| {
        join.is_member = false;
        (handle, join.id)
    });
    for (join, id) in ended.collect::<Vec<_>>() {
        let details = Writer::default().u32s([MULTICAST_ERROR, -libc::ENETRESET as u32]);
        raise_on_id(world, id, Some(join), details);
    }
}
