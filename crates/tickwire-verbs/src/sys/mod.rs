//! rdma-core's C interface: its types, its exported functions, and those that its headers inline.
//!
//! It is public for the project's own benchmarks and tests, and may change in any release.

#![allow(missing_docs, missing_debug_implementations)]

#[allow(clippy::all, clippy::undocumented_unsafe_blocks, nonstandard_style)]
#[allow(dead_code, unreachable_pub, unsafe_op_in_unsafe_fn)]
mod generated;
#[cfg(all(test, feature = "rdma-sys"))]
mod layouts;
mod load;

use std::ffi::c_int;
use std::mem::offset_of;
use std::ptr::{null, null_mut};

pub use load::*;
// This crate's build script links the libraries. Its declarations are not used, since they lack
// the extended verbs.
#[cfg(feature = "rdma-sys")]
use rdma_sys as _;

pub type PostSend =
    unsafe extern "C" fn(*mut ibv_qp, *mut ibv_send_wr, *mut *mut ibv_send_wr) -> c_int;
pub type PostRecv =
    unsafe extern "C" fn(*mut ibv_qp, *mut ibv_recv_wr, *mut *mut ibv_recv_wr) -> c_int;
pub type PollCq = unsafe extern "C" fn(*mut ibv_cq, c_int, *mut ibv_wc) -> c_int;

fn set_errno(errno: c_int) {
    // SAFETY: each thread has an `errno` of its own.
    unsafe { *libc::__errno_location() = errno };
}

/// Calls one of a provider's extended operations, or sets `errno` and gives `$missing` without it.
///
/// They are kept in front of the context, newest first, and an older library has fewer of them.
macro_rules! extended {
    ($context:expr, $operation:ident($($argument:expr),*) or $missing:expr) => {{
        let context: *mut ibv_context = $context;
        let whole = context.wrapping_byte_sub(offset_of!(verbs_context, context));
        let whole = whole.cast::<verbs_context>();
        let needed = size_of::<verbs_context>() - offset_of!(verbs_context, $operation);
        // SAFETY: the context is open, and its own fields say how much lies in front of it. The
        // arguments are the caller's to get right.
        unsafe {
            let is_there = (*context).abi_compat.addr() == usize::MAX && (*whole).sz >= needed;
            match is_there.then(|| (*whole).$operation).flatten() {
                Some(operation) => operation($($argument),*),
                None => {
                    set_errno(libc::EOPNOTSUPP);
                    $missing
                }
            }
        }
    }};
}

// Each of these is unsafe in the same way as the inline C function of its name.

pub(crate) unsafe fn ibv_query_device_ex(
    context: *mut ibv_context,
    values: &mut ibv_device_attr_ex,
) -> c_int {
    let size = size_of::<ibv_device_attr_ex>();
    extended!(context, query_device_ex(context, null(), values, size) or -1)
}

pub(crate) unsafe fn ibv_query_rt_values_ex(
    context: *mut ibv_context,
    values: &mut ibv_values_ex,
) -> c_int {
    extended!(context, query_rt_values(context, values) or -1)
}

pub(crate) unsafe fn ibv_alloc_td(context: *mut ibv_context) -> *mut ibv_td {
    extended!(context, alloc_td(context, &mut ibv_td_init_attr { comp_mask: 0 }) or null_mut())
}

pub(crate) unsafe fn ibv_dealloc_td(domain: *mut ibv_td) -> c_int {
    // SAFETY: the domain is alive.
    let context = unsafe { (*domain).context };
    extended!(context, dealloc_td(domain) or -1)
}

pub(crate) unsafe fn ibv_alloc_parent_domain(
    context: *mut ibv_context,
    wanted: &mut ibv_parent_domain_init_attr,
) -> *mut ibv_pd {
    extended!(context, alloc_parent_domain(context, wanted) or null_mut())
}

pub(crate) unsafe fn ibv_create_cq_ex(
    context: *mut ibv_context,
    wanted: &mut ibv_cq_init_attr_ex,
) -> *mut ibv_cq_ex {
    extended!(context, create_cq_ex(context, wanted) or null_mut())
}

pub(crate) unsafe fn ibv_create_qp_ex(
    context: *mut ibv_context,
    wanted: &mut ibv_qp_init_attr_ex,
) -> *mut ibv_qp {
    extended!(context, create_qp_ex(context, wanted) or null_mut())
}

/// A C struct for which all zero bytes are a valid value.
///
/// # Safety
/// Implement it only for structs of integers, raw pointers and optional function pointers.
pub(crate) unsafe trait Zeroed: Sized {
    fn zeroed() -> Self {
        // SAFETY: the trait's contract.
        unsafe { std::mem::zeroed() }
    }
}

macro_rules! zeroed {
    ($($name:ty),*) => {$(
        // SAFETY: a C struct of integers, raw pointers and optional function pointers.
        unsafe impl Zeroed for $name {}
    )*};
}

zeroed!(ibv_device_attr, ibv_device_attr_ex, ibv_port_attr, ibv_gid_entry, ibv_values_ex);
zeroed!(ibv_qp_attr, ibv_qp_init_attr, ibv_qp_init_attr_ex, ibv_cq_init_attr_ex, ibv_ah_attr);
zeroed!(ibv_parent_domain_init_attr, ibv_send_wr, ibv_wc, ibv_async_event);
zeroed!(mlx5dv_obj, mlx5dv_qp, mlx5dv_cq, mlx5dv_ah);
