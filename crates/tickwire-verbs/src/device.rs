//! An open device with its protection domain, and the queries on it.

use std::ffi::{CStr, c_int};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::{fmt, ptr, slice};

use crate::error::{Error, check, created, within};
use crate::sys::{self, Zeroed};
use crate::{DeviceEvent, GidEntry, PKey, Path, PortInfo};

/// An open RDMA device and its protection domain.
///
/// Clones share both, and every queue pair holds one, so the device closes last.
#[derive(Clone)]
pub struct Device(Arc<Context>);

struct Context {
    raw: *mut sys::ibv_context,
    /// Null only while the device is being opened.
    domain: *mut sys::ibv_pd,
    name: String,
    limits: sys::ibv_device_attr,
}

// SAFETY: libibverbs lets any thread call any verb on a context or a protection domain.
unsafe impl Send for Context {}
// SAFETY: as above, and no field changes once the device is open.
unsafe impl Sync for Context {}

impl Device {
    /// The names of this host's devices.
    ///
    /// # Errors
    /// [`Error::NoLibrary`] if rdma-core is not installed.
    pub fn names() -> Result<Vec<String>, Error> {
        Ok(List::get()?.entries().map(|(name, _)| name).collect())
    }

    /// Opens a device. Each call makes a context of its own, which hears every port event.
    ///
    /// # Errors
    /// [`Error::NoLibrary`], [`Error::NoDevice`], or the verb that failed.
    pub fn open(name: &str) -> Result<Self, Error> {
        let list = List::get()?;
        let Some((name, device)) = list.entries().find(|(found, _)| found == name) else {
            let present = list.entries().map(|(name, _)| name).collect();
            return Err(Error::NoDevice { name: name.to_owned(), present });
        };
        // SAFETY: the device is in a list that is still alive.
        let raw = created("ibv_open_device", unsafe { sys::ibv_open_device(device) })?;
        let mut context = Context { raw, domain: ptr::null_mut(), name, limits: Zeroed::zeroed() };
        // SAFETY: the context is open, and the attributes are ours to fill.
        unsafe {
            check("ibv_query_device", sys::ibv_query_device(raw, &mut context.limits))?;
            context.domain = created("ibv_alloc_pd", sys::ibv_alloc_pd(raw))?;
        }
        let device = Self(Arc::new(context));
        never_block(device.as_fd())?;
        Ok(device)
    }

    /// The device's name, such as `mlx5_0`.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// How many ports it has. They are numbered from 1.
    pub fn port_count(&self) -> u8 {
        self.0.limits.phys_port_cnt
    }

    /// A port's state, link layer, MTU and LID.
    ///
    /// # Errors
    /// There is no such port, or the query failed.
    pub fn port(&self, port: u8) -> Result<PortInfo, Error> {
        self.raw_port(port).map(|raw| PortInfo::new(&raw))
    }

    /// A port's whole P_Key table by index, holes included.
    ///
    /// # Errors
    /// There is no such port, or the query failed.
    pub fn pkeys(&self, port: u8) -> Result<Vec<PKey>, Error> {
        (0..self.raw_port(port)?.pkey_tbl_len).map(|index| self.pkey(port, index)).collect()
    }

    /// The used entries of a port's GID table.
    ///
    /// # Errors
    /// There is no such port, or the query failed.
    pub fn gids(&self, port: u8) -> Result<Vec<GidEntry>, Error> {
        // The kernel's interface gives the size of the answer 16 bits.
        const MOST: usize = u16::MAX as usize / size_of::<sys::RawGid>();
        self.check_port(port)?;
        let mut table = vec![sys::RawGid::default(); MOST];
        let (context, size) = (self.context().cast(), size_of::<sys::RawGid>());
        // SAFETY: the context is open, and the table has room for `MOST` entries of that size.
        let count = unsafe { sys::query_gid_table(context, table.as_mut_ptr(), MOST, 0, size) };
        check("ibv_query_gid_table", -(count.min(0) as c_int))?;
        let entries = table.iter().take(count as usize);
        Ok(entries.filter(|raw| raw.port == u32::from(port)).map(GidEntry::new).collect())
    }

    /// Takes and acknowledges the next event, if there is one. To wait, poll [`AsFd::as_fd`].
    pub fn next_event(&self) -> Option<DeviceEvent> {
        let mut raw = sys::RawEvent::zeroed();
        // SAFETY: `RawEvent` has the C struct's layout. The event is acknowledged at once, since an
        // unacknowledged one would block the destruction of its queue.
        unsafe {
            if sys::ibv_get_async_event(self.context(), (&raw mut raw).cast()) != 0 {
                return None;
            }
            sys::ibv_ack_async_event((&raw mut raw).cast());
        }
        Some(DeviceEvent::new(&raw))
    }

    /// Checks a path against the port's tables.
    pub(crate) fn check_path(&self, path: &Path) -> Result<PortInfo, Error> {
        let raw = self.raw_port(path.port)?;
        let last = u64::from(raw.pkey_tbl_len.saturating_sub(1));
        within("the P_Key index", path.pkey_index, 0..=last)?;
        let partition = self.pkey(path.port, path.pkey_index)?.partition();
        within("the partition at that P_Key index", partition, 1..=0x7fff)?;
        Ok(PortInfo::new(&raw))
    }

    pub(crate) fn max_depth(&self) -> u64 {
        self.0.limits.max_qp_wr.min(self.0.limits.max_cqe).max(0) as u64
    }

    pub(crate) fn context(&self) -> *mut sys::ibv_context {
        self.0.raw
    }

    pub(crate) fn domain(&self) -> *mut sys::ibv_pd {
        self.0.domain
    }

    fn check_port(&self, port: u8) -> Result<(), Error> {
        within("the port", port, 1..=self.port_count().into())
    }

    fn raw_port(&self, port: u8) -> Result<sys::ibv_port_attr, Error> {
        self.check_port(port)?;
        let mut raw = sys::ibv_port_attr::zeroed();
        // SAFETY: the context is open, and the call fills a prefix of the struct.
        let status = unsafe { sys::query_port(self.context(), port, (&raw mut raw).cast()) };
        check("ibv_query_port", status).map(|()| raw)
    }

    fn pkey(&self, port: u8, index: u16) -> Result<PKey, Error> {
        let mut key = 0;
        // SAFETY: the context is open, and the key is ours to fill.
        let status = unsafe { sys::ibv_query_pkey(self.context(), port, index.into(), &mut key) };
        check("ibv_query_pkey", status).map(|()| PKey(u16::from_be(key)))
    }
}

impl AsFd for Device {
    /// Readable when [`Device::next_event`] has something.
    fn as_fd(&self) -> BorrowedFd<'_> {
        // SAFETY: the descriptor is open for as long as the context is.
        unsafe { BorrowedFd::borrow_raw((*self.context()).async_fd) }
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Device").field(&self.name()).finish()
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: every queue pair holds the context, so none is left. If the domain cannot be
        // freed, the context is leaked with it.
        unsafe {
            if self.domain.is_null() || sys::ibv_dealloc_pd(self.domain) == 0 {
                sys::ibv_close_device(self.raw);
            }
        }
    }
}

pub(crate) fn never_block(fd: BorrowedFd<'_>) -> Result<(), Error> {
    use std::os::fd::AsRawFd;
    // SAFETY: the descriptor is open, and this call takes no pointer.
    check("fcntl", unsafe { libc::fcntl(fd.as_raw_fd(), libc::F_SETFL, libc::O_NONBLOCK) })
}

/// # Safety
/// `device` is in a live list, or belongs to an open context.
pub(crate) unsafe fn name_of(device: *mut sys::ibv_device) -> String {
    // SAFETY: the name is a terminated string inside the device.
    unsafe { CStr::from_ptr(sys::ibv_get_device_name(device)) }.to_string_lossy().into_owned()
}

/// The library's list of devices. It is null on a kernel with no RDMA support.
struct List {
    raw: *mut *mut sys::ibv_device,
    len: usize,
}

impl List {
    fn get() -> Result<Self, Error> {
        let mut len = 0;
        // SAFETY: the length is ours to fill.
        match created("ibv_get_device_list", unsafe { sys::ibv_get_device_list(&mut len) }) {
            Ok(raw) => Ok(Self { raw, len: len as usize }),
            Err(error) => match error.errno() {
                Some(libc::EOPNOTSUPP) => Err(Error::NoLibrary),
                Some(libc::ENOSYS) => Ok(Self { raw: ptr::null_mut(), len: 0 }),
                _ => Err(error),
            },
        }
    }

    fn entries(&self) -> impl Iterator<Item = (String, *mut sys::ibv_device)> {
        let devices = match self.len {
            0 => &[],
            // SAFETY: the list holds `len` devices until it is freed.
            len => unsafe { slice::from_raw_parts(self.raw, len) },
        };
        // SAFETY: each device is in this list.
        devices.iter().map(|&device| (unsafe { name_of(device) }, device))
    }
}

impl Drop for List {
    fn drop(&mut self) {
        if !self.raw.is_null() {
            // SAFETY: the list is freed once. Devices that were opened stay valid.
            unsafe { sys::ibv_free_device_list(self.raw) };
        }
    }
}
