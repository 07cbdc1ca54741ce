//! Makes a queue pair and its completion queues with the best that the device has.
//!
//! No attribute says which extended verbs a provider has, how much it sends inline or how deep a
//! send queue it holds with that much. So each is asked for, and asked for again with less.

use std::ffi::c_int;
use std::ptr::null_mut;

use super::resources::{Cq, Resources};
use super::{Shape, memory};
use crate::error::{Error, check, created};
use crate::sys::{self, Zeroed, ibv_create_cq_wc_flags as Field};
use crate::{Datapath, Device};

/// A generous size for what a driver pins for each slot of its own queues.
const DRIVER_BYTES_A_SLOT: usize = 512;

/// Returns the objects, and the shape that the device granted.
pub(super) fn queues(
    device: &Device,
    datapath: Datapath,
    mut shape: Shape,
) -> Result<(Resources, Shape), Error> {
    let most = device.max_depth();
    if shape.receive_depth > most {
        return Err(device.too_deep(shape.receive_depth, most));
    }
    shape.send_depth = shape.send_depth.min(1 << most.ilog2());
    let slots = (shape.send_depth + shape.receive_depth) as usize;
    let is_timed = device.clock().is_some();
    let (resources, granted) = match attempt(device, datapath, shape, is_timed) {
        // A card that cannot stamp completions with its free-running clock still makes the completion
        // queue, and refuses only the queue pair that would use it.
        Err(error) if is_timed && error.errno() == Some(libc::EOPNOTSUPP) => {
            attempt(device, datapath, shape, false)
        }
        outcome => outcome,
    }
    .map_err(|error| memory::blame_memlock(error, slots * DRIVER_BYTES_A_SLOT))?;
    if granted.send_depth < shape.least_send_depth {
        return Err(device.too_deep(shape.least_send_depth, granted.send_depth));
    }
    Ok((resources, granted))
}

fn attempt(
    device: &Device,
    datapath: Datapath,
    mut shape: Shape,
    is_timed: bool,
) -> Result<(Resources, Shape), Error> {
    let (mut made, may_extend) = (Resources::empty(device), datapath != Datapath::Classic);
    // A thread domain is optional, except that the direct path needs its private doorbell register.
    if may_extend
        && let Err(error) = thread_domain(&mut made)
        && datapath == Datapath::Mlx5
    {
        return Err(device.refuses_direct(error));
    }
    // Each has room for its whole queue, since a flush completes unsignalled requests too.
    made.send_cq = completion_queue(device, shape.send_depth, may_extend, false)?;
    made.receive_cq = completion_queue(device, shape.receive_depth, may_extend, is_timed)?;
    if queue_pair(&mut made, &mut shape, may_extend).is_ok() {
        return Ok((made, shape));
    }
    let is_extended;
    (is_extended, shape.inline) = best_on_offer(&mut made, shape, may_extend)?;
    loop {
        match queue_pair(&mut made, &mut shape, is_extended) {
            Err(error) if error.errno() == Some(libc::EINVAL) && shape.send_depth > 2 => {
                shape.send_depth /= 2;
            }
            outcome => return outcome.map(|()| (made, shape)),
        }
    }
}

/// Whether the device has the extended sends, and its inline size. They are tried on the smallest
/// queues, so that a deep queue never costs inline bytes.
fn best_on_offer(
    made: &mut Resources,
    shape: Shape,
    may_extend: bool,
) -> Result<(bool, usize), Error> {
    let (mut is_extended, mut inline) = (may_extend, shape.inline);
    loop {
        let mut small = Shape { send_depth: 2, receive_depth: 1, inline, ..shape };
        match queue_pair(made, &mut small, is_extended) {
            Ok(()) => break,
            Err(_) if inline > 0 => inline = inline.saturating_sub(32),
            Err(_) if is_extended => (is_extended, inline) = (false, shape.inline),
            Err(error) => return Err(error),
        }
    }
    // SAFETY: the queue pair has just been made, and nothing uses it.
    check("ibv_destroy_qp", unsafe { sys::ibv_destroy_qp(made.queue_pair) })?;
    (made.queue_pair, made.extended) = (null_mut(), null_mut());
    Ok((is_extended, inline))
}

/// Tells the provider that one thread at a time uses the queue pair. libmlx5 then takes no lock on
/// it, and gives it a doorbell register of its own however many queue pairs there are.
fn thread_domain(made: &mut Resources) -> Result<(), Error> {
    let (context, mut wanted) = (made.device.context(), sys::ibv_parent_domain_init_attr::zeroed());
    // SAFETY: the context and its protection domain are alive.
    unsafe {
        made.thread_domain = created("ibv_alloc_td", sys::ibv_alloc_td(context))?;
        (wanted.pd, wanted.td) = (made.device.domain(), made.thread_domain);
        let parent = sys::ibv_alloc_parent_domain(context, &mut wanted);
        made.parent_domain = created("ibv_alloc_parent_domain", parent)?;
    }
    Ok(())
}

fn completion_queue(
    device: &Device,
    depth: u32,
    may_extend: bool,
    is_timed: bool,
) -> Result<Cq, Error> {
    let context = device.context();
    if may_extend {
        let time = if is_timed { Field::IBV_WC_EX_WITH_COMPLETION_TIMESTAMP } else { 0 };
        let mut wanted = sys::ibv_cq_init_attr_ex::zeroed();
        wanted.cqe = depth;
        wanted.wc_flags =
            (Field::IBV_WC_EX_WITH_BYTE_LEN | Field::IBV_WC_EX_WITH_IMM | time).into();
        wanted.comp_mask = sys::ibv_cq_init_attr_mask::IBV_CQ_INIT_ATTR_MASK_FLAGS;
        wanted.flags = sys::ibv_create_cq_attr_flags::IBV_CREATE_CQ_ATTR_SINGLE_THREADED;
        // SAFETY: the context is open, and the optional fields are null.
        let raw = unsafe { sys::ibv_create_cq_ex(context, &mut wanted) };
        if !raw.is_null() {
            return Ok(Cq { raw: raw.cast(), is_extended: true, is_timed });
        } else if is_timed {
            return completion_queue(device, depth, true, false);
        }
    }
    // SAFETY: the context is open, and the optional arguments are null.
    let raw = unsafe { sys::ibv_create_cq(context, depth as c_int, null_mut(), null_mut(), 0) };
    Ok(Cq { raw: created("ibv_create_cq", raw)?, is_extended: false, is_timed: false })
}

/// Lowers the shape's inline size to what is granted.
fn queue_pair(made: &mut Resources, shape: &mut Shape, is_extended: bool) -> Result<(), Error> {
    use sys::{ibv_qp_create_send_ops_flags as Operation, ibv_qp_init_attr_mask as Mask};
    let (kind, operation) = match shape.is_ud {
        true => (sys::ibv_qp_type::IBV_QPT_UD, Operation::IBV_QP_EX_WITH_SEND),
        false => (sys::ibv_qp_type::IBV_QPT_RC, Operation::IBV_QP_EX_WITH_SEND_WITH_IMM),
    };
    let mut wanted = sys::ibv_qp_init_attr_ex::zeroed();
    (wanted.send_cq, wanted.recv_cq, wanted.qp_type) =
        (made.send_cq.raw, made.receive_cq.raw, kind);
    wanted.cap = sys::ibv_qp_cap {
        max_send_wr: shape.send_depth,
        max_recv_wr: shape.receive_depth,
        max_send_sge: 1,
        max_recv_sge: 1,
        max_inline_data: shape.inline as u32,
    };
    wanted.comp_mask = Mask::IBV_QP_INIT_ATTR_PD | Mask::IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
    wanted.pd =
        if made.parent_domain.is_null() { made.device.domain() } else { made.parent_domain };
    wanted.send_ops_flags = operation.into();
    // SAFETY: the domain and both completion queues are alive. The classic attributes are the first
    // part of the extended ones.
    unsafe {
        if is_extended {
            let queue_pair = sys::ibv_create_qp_ex(made.device.context(), &mut wanted);
            made.queue_pair = created("ibv_create_qp_ex", queue_pair)?;
            made.extended = sys::ibv_qp_to_qp_ex(queue_pair);
        } else {
            let queue_pair = sys::ibv_create_qp(wanted.pd, (&raw mut wanted).cast());
            made.queue_pair = created("ibv_create_qp", queue_pair)?;
        }
    }
    shape.inline = shape.inline.min(wanted.cap.max_inline_data as usize);
    Ok(())
}
