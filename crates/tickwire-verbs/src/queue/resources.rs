//! The verbs objects of one queue pair: how they are made, and the order in which they go.

use std::ffi::c_int;
use std::mem;
use std::ptr::null_mut;

use memmap2::MmapRaw;

use super::{Shape, memory};
use crate::Device;
use crate::attributes::Transition;
use crate::error::{Error, check, created};
use crate::sys::{self, Zeroed};

/// A generous size for what a driver pins for each slot of its own queues.
const DRIVER_BYTES_A_SLOT: usize = 512;

/// A null pointer is an object that has not been made.
pub(crate) struct Resources {
    group: Option<(sys::ibv_gid, u16)>,
    pub(super) queue_pair: *mut sys::ibv_qp,
    address_handle: *mut sys::ibv_ah,
    pub(super) send_cq: *mut sys::ibv_cq,
    pub(super) receive_cq: *mut sys::ibv_cq,
    region: *mut sys::ibv_mr,
    memory: Option<MmapRaw>,
    device: Device,
    /// The inline size that the device granted.
    pub(super) inline: usize,
}

impl Resources {
    pub(super) fn new(device: &Device, shape: &Shape) -> Result<Self, Error> {
        let mut this = Self {
            group: None,
            queue_pair: null_mut(),
            address_handle: null_mut(),
            send_cq: null_mut(),
            receive_cq: null_mut(),
            region: null_mut(),
            memory: None,
            device: device.clone(),
            inline: 0,
        };
        let len = shape.bytes();
        if len < memory::WORTH_A_HUGE_PAGE || this.register(len, true).is_err() {
            this.register(len, false).map_err(|error| memory::blame_memlock(error, len))?;
        }
        let slots = (shape.send_depth + shape.receive_depth) as usize;
        this.create_queues(shape)
            .map_err(|error| memory::blame_memlock(error, slots * DRIVER_BYTES_A_SLOT))?;
        Ok(this)
    }

    fn register(&mut self, len: usize, huge: bool) -> Result<(), Error> {
        let memory = memory::buffers(len, huge)?;
        let access = sys::ibv_access_flags::IBV_ACCESS_LOCAL_WRITE.0 as c_int;
        let (domain, start) = (self.device.domain(), memory.as_mut_ptr().cast());
        // SAFETY: the range is mapped, and `release` keeps it so until the region is gone.
        self.region =
            created("ibv_reg_mr", unsafe { sys::ibv_reg_mr(domain, start, len, access) })?;
        self.memory = Some(memory);
        Ok(())
    }

    fn create_queues(&mut self, shape: &Shape) -> Result<(), Error> {
        // Each has room for its whole queue, since a flush completes unsignalled requests too.
        self.send_cq = self.create_cq(shape.send_depth)?;
        self.receive_cq = self.create_cq(shape.receive_depth)?;
        // No attribute gives the inline limit, so ask for less until the device agrees.
        let mut inline = shape.inline;
        loop {
            match self.create_queue_pair(shape, inline) {
                Err(_) if inline > 0 => inline = inline.saturating_sub(32),
                outcome => return outcome,
            }
        }
    }

    fn create_cq(&self, depth: u32) -> Result<*mut sys::ibv_cq, Error> {
        let context = self.device.context();
        // SAFETY: the context is open, and the optional arguments are null.
        let cq = unsafe { sys::ibv_create_cq(context, depth as c_int, null_mut(), null_mut(), 0) };
        created("ibv_create_cq", cq)
    }

    fn create_queue_pair(&mut self, shape: &Shape, inline: u32) -> Result<(), Error> {
        let mut wanted = sys::ibv_qp_init_attr::zeroed();
        (wanted.send_cq, wanted.recv_cq) = (self.send_cq, self.receive_cq);
        wanted.qp_type = shape.kind;
        wanted.cap = sys::ibv_qp_cap {
            max_send_wr: shape.send_depth,
            max_recv_wr: shape.receive_depth,
            max_send_sge: 1,
            max_recv_sge: 1,
            max_inline_data: inline,
        };
        // SAFETY: the domain and both completion queues are alive.
        let queue_pair = unsafe { sys::ibv_create_qp(self.device.domain(), &mut wanted) };
        self.queue_pair = created("ibv_create_qp", queue_pair)?;
        self.inline = wanted.cap.max_inline_data as usize;
        Ok(())
    }

    pub(crate) fn number(&self) -> u32 {
        // SAFETY: the queue pair is alive once `new` has returned.
        unsafe { (*self.queue_pair).qp_num }
    }

    /// The start of the registered memory, and its key.
    pub(super) fn buffers(&self) -> (*mut u8, u32) {
        let start = self.memory.as_ref().map_or(null_mut(), MmapRaw::as_mut_ptr);
        // SAFETY: the region is alive once `new` has returned.
        (start, unsafe { (*self.region).lkey })
    }

    /// The provider's data-path calls. Keeping them saves three loads on each use.
    pub(super) fn calls(&self) -> Result<(sys::PostSend, sys::PostRecv, sys::PollCq), Error> {
        // SAFETY: the context is open, and its table of calls never changes.
        let calls = unsafe { &(*self.device.context()).ops };
        let all = || Some((calls.post_send?, calls.post_recv?, calls.poll_cq?));
        all().ok_or(Error::Verb {
            verb: "ibv_post_send",
            cause: std::io::ErrorKind::Unsupported.into(),
        })
    }

    pub(crate) fn modify(&mut self, mut step: Transition) -> Result<(), Error> {
        // SAFETY: the queue pair is alive, and the values outlive the call.
        let status = unsafe { sys::ibv_modify_qp(self.queue_pair, &mut step.values, step.mask) };
        check("ibv_modify_qp", status)
    }

    /// The service level that the card says it is using.
    pub(crate) fn service_level(&self) -> Result<u8, Error> {
        let (mut values, mut initial) = (sys::ibv_qp_attr::zeroed(), Zeroed::zeroed());
        let mask = sys::ibv_qp_attr_mask::IBV_QP_AV.0 as c_int;
        // SAFETY: the queue pair is alive, and both structs are ours to fill.
        let status = unsafe { sys::ibv_query_qp(self.queue_pair, &mut values, mask, &mut initial) };
        check("ibv_query_qp", status).map(|()| values.ah_attr.sl)
    }

    /// Makes the queue pair's one address handle, which lives until the queue pair has gone.
    pub(crate) fn create_address_handle(
        &mut self,
        mut address: sys::ibv_ah_attr,
    ) -> Result<*mut sys::ibv_ah, Error> {
        // SAFETY: the domain is alive, and the address outlives the call.
        let handle = unsafe { sys::ibv_create_ah(self.device.domain(), &mut address) };
        self.address_handle = created("ibv_create_ah", handle)?;
        Ok(handle)
    }

    /// Attaches the queue pair to its one multicast group.
    pub(crate) fn attach(&mut self, gid: sys::ibv_gid, lid: u16) -> Result<(), Error> {
        // SAFETY: the queue pair is alive, and the GID outlives the call.
        check("ibv_attach_mcast", unsafe { sys::ibv_attach_mcast(self.queue_pair, &gid, lid) })?;
        self.group = Some((gid, lid));
        Ok(())
    }

    /// Destroys each object before those that it uses, and stops at the first that will not go.
    fn release(&mut self) -> bool {
        // SAFETY: this runs once, from `drop`, and passes only objects that were made.
        unsafe {
            self.group
                .is_none_or(|(gid, lid)| sys::ibv_detach_mcast(self.queue_pair, &gid, lid) == 0)
                && (self.queue_pair.is_null() || sys::ibv_destroy_qp(self.queue_pair) == 0)
                && (self.address_handle.is_null() || sys::ibv_destroy_ah(self.address_handle) == 0)
                && (self.send_cq.is_null() || sys::ibv_destroy_cq(self.send_cq) == 0)
                && (self.receive_cq.is_null() || sys::ibv_destroy_cq(self.receive_cq) == 0)
                && (self.region.is_null() || sys::ibv_dereg_mr(self.region) == 0)
        }
    }
}

impl Drop for Resources {
    fn drop(&mut self) {
        if !self.release() {
            // The card may still write to the memory, so it stays mapped and the device stays open.
            mem::forget((self.memory.take(), self.device.clone()));
        }
    }
}
