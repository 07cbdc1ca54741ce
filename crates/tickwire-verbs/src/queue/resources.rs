//! The verbs objects of one queue pair, and the order in which they go.

use std::ffi::c_int;
use std::mem;
use std::ptr::null_mut;

use memmap2::MmapRaw;

use super::memory;
use crate::Device;
use crate::attributes::Transition;
use crate::error::{Error, check, created};
use crate::sys::{self, Zeroed};

/// A completion queue.
#[derive(Clone, Copy)]
pub(super) struct Cq {
    pub(super) raw: *mut sys::ibv_cq,
    /// Whether `raw` is the start of an `ibv_cq_ex`.
    pub(super) is_extended: bool,
    /// Whether its completions carry the card's time.
    pub(super) is_timed: bool,
}

/// A null pointer is an object that has not been made.
pub(crate) struct Resources {
    group: Option<(sys::ibv_gid, u16)>,
    pub(super) queue_pair: *mut sys::ibv_qp,
    /// The same queue pair, if it has the extended verbs.
    pub(super) extended: *mut sys::ibv_qp_ex,
    address_handle: *mut sys::ibv_ah,
    pub(super) send_cq: Cq,
    pub(super) receive_cq: Cq,
    /// The device's protection domain, joined with the thread domain.
    pub(super) parent_domain: *mut sys::ibv_pd,
    pub(super) thread_domain: *mut sys::ibv_td,
    region: *mut sys::ibv_mr,
    memory: Option<MmapRaw>,
    pub(crate) device: Device,
}

impl Resources {
    pub(super) fn empty(device: &Device) -> Self {
        let no_cq = Cq { raw: null_mut(), is_extended: false, is_timed: false };
        Self {
            group: None,
            queue_pair: null_mut(),
            extended: null_mut(),
            address_handle: null_mut(),
            send_cq: no_cq,
            receive_cq: no_cq,
            parent_domain: null_mut(),
            thread_domain: null_mut(),
            region: null_mut(),
            memory: None,
            device: device.clone(),
        }
    }

    /// Maps and registers the buffers, on huge pages if that is worth while and the host has some.
    pub(super) fn register(&mut self, len: usize) -> Result<(), Error> {
        if len >= memory::WORTH_A_HUGE_PAGE && self.register_pages(len, true).is_ok() {
            return Ok(());
        }
        self.register_pages(len, false).map_err(|error| memory::blame_memlock(error, len))
    }

    fn register_pages(&mut self, len: usize, huge: bool) -> Result<(), Error> {
        let memory = memory::buffers(len, huge)?;
        let access = sys::ibv_access_flags::IBV_ACCESS_LOCAL_WRITE as c_int;
        let (domain, start) = (self.device.domain(), memory.as_mut_ptr().cast());
        // SAFETY: the range is mapped, and `release` keeps it so until the region is gone.
        self.region =
            created("ibv_reg_mr", unsafe { sys::ibv_reg_mr(domain, start, len, access) })?;
        self.memory = Some(memory);
        Ok(())
    }

    pub(crate) fn number(&self) -> u32 {
        // SAFETY: the queue pair is alive once the pair has been made.
        unsafe { (*self.queue_pair).qp_num }
    }

    /// The start of the registered memory, and its key.
    pub(crate) fn buffers(&self) -> (*mut u8, u32) {
        let start = self.memory.as_ref().map_or(null_mut(), MmapRaw::as_mut_ptr);
        // SAFETY: the region is alive once the pair has been made.
        (start, unsafe { (*self.region).lkey })
    }

    /// The provider's classic data-path calls. Keeping them saves three loads on each use.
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
        let mask = sys::ibv_qp_attr_mask::IBV_QP_AV as c_int;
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
        match unsafe { sys::ibv_attach_mcast(self.queue_pair, &gid, lid) } {
            libc::EOPNOTSUPP | libc::ENOSYS => Err(Error::NoMulticast(self.device.name().into())),
            status => check("ibv_attach_mcast", status),
        }?;
        self.group = Some((gid, lid));
        Ok(())
    }

    /// Destroys each object before those that it uses, and stops at the first that will not go.
    fn release(&mut self) -> Result<(), Error> {
        macro_rules! destroy {
            ($($verb:ident($object:expr);)*) => {$(
                if !$object.is_null() {
                    // SAFETY: this runs once, from `drop`, and the object was made.
                    check(stringify!($verb), unsafe { sys::$verb($object) })?;
                }
            )*};
        }
        if let Some((gid, lid)) = self.group {
            // SAFETY: the queue pair is alive, and the GID outlives the call.
            check("ibv_detach_mcast", unsafe {
                sys::ibv_detach_mcast(self.queue_pair, &gid, lid)
            })?;
        }
        destroy! {
            ibv_destroy_qp(self.queue_pair);
            ibv_destroy_ah(self.address_handle);
            ibv_destroy_cq(self.send_cq.raw);
            ibv_destroy_cq(self.receive_cq.raw);
            ibv_dealloc_pd(self.parent_domain);
            ibv_dealloc_td(self.thread_domain);
            ibv_dereg_mr(self.region);
        }
        Ok(())
    }
}

impl Drop for Resources {
    fn drop(&mut self) {
        // EIO means that the device was removed, and the kernel has destroyed all its objects.
        if self.release().is_err_and(|error| error.errno() != Some(libc::EIO)) {
            // The card may still write to the memory, so it stays mapped and the device stays open.
            mem::forget((self.memory.take(), self.device.clone()));
        }
    }
}
