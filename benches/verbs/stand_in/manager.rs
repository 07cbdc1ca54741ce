//! The stand-in's rdma_cm, with a subnet manager that answers at once, and both kinds of event.

use std::collections::VecDeque;
use std::ffi::{c_int, c_void};

use rdma_mummy_sys::{rdma_cm_event_type as Kind, *};

use super::{World, object, objects, verbs, world};

const QKEY: u32 = 0x0123_4567;
const SEND_ONLY: u32 = 1;

/// Events behind a descriptor that is readable while there are any.
pub(super) struct Mailbox {
    fd: c_int,
    /// The device's number for a context, and `None` for an rdma_cm channel.
    device: Option<usize>,
    /// Each event's type, and for a join the group's LID.
    events: VecDeque<(u32, u16)>,
}

impl Mailbox {
    fn put(&mut self, kind: u32, lid: u16) {
        self.events.push_back((kind, lid));
        // SAFETY: the descriptor is open.
        unsafe { libc::eventfd_write(self.fd, 1) };
    }
}

impl World {
    pub(super) fn open_mailbox(&mut self, device: Option<usize>) -> c_int {
        // SAFETY: the call takes no pointer.
        let fd = unsafe { libc::eventfd(0, libc::EFD_SEMAPHORE | libc::EFD_CLOEXEC) };
        self.mailboxes.push(Mailbox { fd, device, events: VecDeque::new() });
        fd
    }

    pub(super) fn close_mailbox(&mut self, fd: c_int) {
        self.mailboxes.retain(|mailbox| mailbox.fd != fd);
        // SAFETY: the descriptor is the mailbox's own.
        unsafe { libc::close(fd) };
    }

    fn mailbox(&mut self, fd: c_int) -> &mut Mailbox {
        self.mailboxes.iter_mut().find(|mailbox| mailbox.fd == fd).expect("an open descriptor")
    }

    fn take_event(&mut self, fd: c_int) -> Option<(u32, u16)> {
        let event = self.mailbox(fd).events.pop_front()?;
        // SAFETY: the descriptor is open, and counts this event.
        unsafe { libc::eventfd_read(fd, &mut 0) };
        Some(event)
    }
}

/// Faults for a test to cause.
#[cfg(test)]
impl World {
    /// Gives an event to every context of a device.
    pub(crate) fn raise(&mut self, device: usize, event: ibv_event_type) {
        let contexts = self.mailboxes.iter_mut().filter(|it| it.device == Some(device));
        contexts.for_each(|mailbox| mailbox.put(event as u32, 0));
    }

    pub(crate) fn end_memberships(&mut self) {
        let channels = self.mailboxes.iter_mut().filter(|it| it.device.is_none());
        channels.for_each(|mailbox| mailbox.put(Kind::RDMA_CM_EVENT_MULTICAST_ERROR, 0));
    }

    pub(crate) fn fail_queue_pairs(&mut self) {
        (0..self.queue_pairs.len()).for_each(|number| self.fail(number));
    }
}

/// # Safety
/// The address is an IPv4 one.
unsafe fn octets(address: *mut libc::sockaddr) -> [u8; 4] {
    // SAFETY: the caller's promise.
    unsafe { (*address.cast::<libc::sockaddr_in>()).sin_addr.s_addr.to_ne_bytes() }
}

verbs! {
    fn ibv_get_async_event(context: *mut ibv_context, event: *mut ibv_async_event) -> c_int {
        let Some((kind, _)) = world().take_event((*context).async_fd) else { return -1 };
        (*event).element.port_num = 1;
        (&raw mut (*event).event_type).cast::<u32>().write(kind);
        0
    }

    fn ibv_ack_async_event(_: *mut c_void) {}

    fn rdma_create_event_channel() -> *mut rdma_event_channel {
        object(|channel: &mut rdma_event_channel| channel.fd = world().open_mailbox(None))
    }

    fn rdma_destroy_event_channel(channel: *mut rdma_event_channel) {
        world().close_mailbox((*channel).fd);
    }

    fn rdma_create_id(channel: *mut rdma_event_channel, id: *mut *mut rdma_cm_id, _: *mut c_void, _: u32) -> c_int {
        *id = object(|id: &mut rdma_cm_id| id.channel = channel);
        0
    }

    fn rdma_bind_addr(id: *mut rdma_cm_id, address: *mut libc::sockaddr) -> c_int {
        let [192, 0, 2, host @ (1 | 2)] = octets(address) else {
            *libc::__errno_location() = libc::EADDRNOTAVAIL;
            return -1;
        };
        let device = usize::from(host - 1);
        ((*id).verbs, (*id).port_num) = (objects::context(device), 1);
        (*id).route.addr.addr.ibaddr.pkey = world().fabric.ports[device].ipoib_pkey.to_be();
        0
    }

    fn rdma_join_multicast_ex(id: *mut rdma_cm_id, request: *mut rdma_cm_join_mc_attr_ex, _: *mut c_void) -> c_int {
        let mut world = world();
        let is_refused = world.fabric.refuses_send_only && (*request).join_flags == SEND_ONLY;
        let kind = if is_refused { Kind::RDMA_CM_EVENT_MULTICAST_ERROR } else { Kind::RDMA_CM_EVENT_MULTICAST_JOIN };
        world.mailbox((*(*id).channel).fd).put(kind, 0xc000 + u16::from(octets((*request).addr)[3]));
        0
    }

    fn rdma_get_cm_event(channel: *mut rdma_event_channel, event: *mut *mut rdma_cm_event) -> c_int {
        let mut world = world();
        let Some((kind, lid)) = world.take_event((*channel).fd) else { return -1 };
        *event = object(|event: &mut rdma_cm_event| {
            event.event = kind;
            event.status = if kind == Kind::RDMA_CM_EVENT_MULTICAST_JOIN { 0 } else { -libc::ENETRESET };
            let group = &mut event.param.ud;
            (group.qp_num, group.qkey) = (0xff_ffff, QKEY);
            (group.ah_attr.dlid, group.ah_attr.sl) = (lid, world.fabric.group_service_level);
        });
        0
    }

    fn rdma_ack_cm_event(_: *mut c_void) -> c_int { 0 }
    fn rdma_leave_multicast(_: *mut c_void, _: *mut c_void) -> c_int { 0 }
    fn rdma_destroy_id(_: *mut c_void) -> c_int { 0 }
}
