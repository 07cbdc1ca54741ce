//! The functions that rdma-core's libraries export, each found at run time when first called.
//!
//! A function whose library or symbol is missing sets `errno` to `ELIBACC` and reports failure in
//! its own way. The compiler checks each signature against the generated declaration.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::sync::OnceLock;

use super::generated;
// A function defined below takes the place of the generated declaration, which would be linked.
pub use super::generated::*;

/// What a C function returns to say that `errno` holds the cause of its failure.
trait Failed {
    const FAILED: Self;
}

macro_rules! failed {
    ($($type:ty => $value:expr),*) => {$(
        impl Failed for $type {
            const FAILED: Self = $value;
        }
    )*};
}

failed!(() => (), c_int => -1, c_uint => 0, isize => -1, bool => false);
failed!(*const c_char => std::ptr::null());

impl<T> Failed for *mut T {
    const FAILED: Self = std::ptr::null_mut();
}

/// The address of `symbol`, or null. The library stays loaded for good.
fn find(library: &CStr, symbol: &CStr) -> *mut c_void {
    // SAFETY: both names are terminated, and rdma-core's libraries may be loaded at any time.
    unsafe {
        let handle = libc::dlopen(library.as_ptr(), libc::RTLD_NOW);
        if handle.is_null() { handle } else { libc::dlsym(handle, symbol.as_ptr()) }
    }
}

macro_rules! library {
    ($file:literal $(fn $name:ident($($argument:ident: $type:ty),*) $(-> $result:ty)?;)*) => {$(
        /// # Safety
        /// As for the C function of this name.
        pub unsafe fn $name($($argument: $type),*) $(-> $result)? {
            type Function = unsafe extern "C" fn($($type),*) $(-> $result)?;
            const _: Function = generated::$name;
            static FOUND: OnceLock<Option<Function>> = OnceLock::new();
            let found = FOUND.get_or_init(|| {
                let symbol = concat!(stringify!($name), "\0").as_bytes();
                let address = find($file, CStr::from_bytes_with_nul(symbol).ok()?);
                // SAFETY: the symbol is a function of this type, and null becomes `None`.
                unsafe { std::mem::transmute::<*mut c_void, Option<Function>>(address) }
            });
            let Some(function) = found else {
                super::set_errno(libc::ELIBACC);
                return Failed::FAILED;
            };
            // SAFETY: the caller's promise.
            unsafe { function($($argument),*) }
        }
    )*};
}

#[cfg(feature = "dlopen")]
library! {
    c"libibverbs.so.1"
    fn ibv_fork_init() -> c_int;
    fn ibv_get_device_list(count: *mut c_int) -> *mut *mut ibv_device;
    fn ibv_free_device_list(list: *mut *mut ibv_device);
    fn ibv_get_device_name(device: *mut ibv_device) -> *const c_char;
    fn ibv_open_device(device: *mut ibv_device) -> *mut ibv_context;
    fn ibv_close_device(context: *mut ibv_context) -> c_int;
    fn ibv_query_device(context: *mut ibv_context, values: *mut ibv_device_attr) -> c_int;
    fn ibv_query_port(context: *mut ibv_context, port: u8,
        values: *mut _compat_ibv_port_attr) -> c_int;
    fn ibv_query_pkey(context: *mut ibv_context, port: u8, index: c_int, key: *mut u16) -> c_int;
    fn _ibv_query_gid_table(context: *mut ibv_context, entries: *mut ibv_gid_entry, most: usize,
        flags: u32, entry_size: usize) -> isize;
    fn ibv_get_async_event(context: *mut ibv_context, event: *mut ibv_async_event) -> c_int;
    fn ibv_ack_async_event(event: *mut ibv_async_event);
    fn ibv_alloc_pd(context: *mut ibv_context) -> *mut ibv_pd;
    fn ibv_dealloc_pd(domain: *mut ibv_pd) -> c_int;
    fn ibv_reg_mr(domain: *mut ibv_pd, start: *mut c_void, len: usize,
        access: c_int) -> *mut ibv_mr;
    fn ibv_dereg_mr(region: *mut ibv_mr) -> c_int;
    fn ibv_create_cq(context: *mut ibv_context, depth: c_int, user: *mut c_void,
        channel: *mut ibv_comp_channel, vector: c_int) -> *mut ibv_cq;
    fn ibv_destroy_cq(cq: *mut ibv_cq) -> c_int;
    fn ibv_create_qp(domain: *mut ibv_pd, wanted: *mut ibv_qp_init_attr) -> *mut ibv_qp;
    fn ibv_qp_to_qp_ex(qp: *mut ibv_qp) -> *mut ibv_qp_ex;
    fn ibv_modify_qp(qp: *mut ibv_qp, values: *mut ibv_qp_attr, mask: c_int) -> c_int;
    fn ibv_query_qp(qp: *mut ibv_qp, values: *mut ibv_qp_attr, mask: c_int,
        initial: *mut ibv_qp_init_attr) -> c_int;
    fn ibv_destroy_qp(qp: *mut ibv_qp) -> c_int;
    fn ibv_create_ah(domain: *mut ibv_pd, address: *mut ibv_ah_attr) -> *mut ibv_ah;
    fn ibv_destroy_ah(handle: *mut ibv_ah) -> c_int;
    fn ibv_attach_mcast(qp: *mut ibv_qp, gid: *const ibv_gid, lid: u16) -> c_int;
    fn ibv_detach_mcast(qp: *mut ibv_qp, gid: *const ibv_gid, lid: u16) -> c_int;
}

#[cfg(feature = "dlopen")]
library! {
    c"librdmacm.so.1"
    fn rdma_create_event_channel() -> *mut rdma_event_channel;
    fn rdma_destroy_event_channel(channel: *mut rdma_event_channel);
    fn rdma_create_id(channel: *mut rdma_event_channel, id: *mut *mut rdma_cm_id,
        user: *mut c_void, space: rdma_port_space::Type) -> c_int;
    fn rdma_destroy_id(id: *mut rdma_cm_id) -> c_int;
    fn rdma_bind_addr(id: *mut rdma_cm_id, address: *mut libc::sockaddr) -> c_int;
    fn rdma_join_multicast_ex(id: *mut rdma_cm_id, request: *mut rdma_cm_join_mc_attr_ex,
        user: *mut c_void) -> c_int;
    fn rdma_leave_multicast(id: *mut rdma_cm_id, address: *mut libc::sockaddr) -> c_int;
    fn rdma_get_cm_event(channel: *mut rdma_event_channel, event: *mut *mut rdma_cm_event) -> c_int;
    fn rdma_ack_cm_event(event: *mut rdma_cm_event) -> c_int;
}

// The `rdma-sys` build finds this one at run time too, since it is newer than rdma-core 32. Without
// it the answer is 0, which is `IBV_FORK_DISABLED`.
library! {
    c"libibverbs.so.1"
    fn ibv_is_fork_initialized() -> ibv_fork_status::Type;
}

// The `rdma-sys` build loads this one at run time too, since only hosts with a ConnectX have it.
library! {
    c"libmlx5.so.1"
    fn mlx5dv_is_supported(device: *mut ibv_device) -> bool;
    fn mlx5dv_init_obj(objects: *mut mlx5dv_obj, kinds: u64) -> c_int;
}
