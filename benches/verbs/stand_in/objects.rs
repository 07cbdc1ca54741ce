//! The stand-in's verbs that open, query, make and destroy.

use std::collections::VecDeque;
use std::ffi::{c_char, c_int, c_void};
use std::ptr::null_mut;

use rdma_mummy_sys::*;

use super::data::{self, QueuePair};
use super::{MAX_INLINE, object, verbs, world};

/// A context keeps its device's number where a real one has a descriptor.
pub(super) fn context(number: usize) -> *mut ibv_context {
    object(|context: &mut ibv_context| {
        (context.device, context.cmd_fd) = (device(number), number as c_int);
        context.ops.post_send = Some(data::stand_in_post_send);
        context.ops.post_recv = Some(data::stand_in_post_recv);
        context.ops.poll_cq = Some(data::stand_in_poll_cq);
    })
}

fn device(number: usize) -> *mut ibv_device {
    object(|device: &mut ibv_device| {
        let name = format!("standin_{number}");
        device.name.iter_mut().zip(name.bytes()).for_each(|(to, byte)| *to = byte as c_char);
        device.node_type = number as c_int;
    })
}

fn destroy(verb: &'static str) -> c_int {
    let fabric = &mut world().fabric;
    fabric.destroyed.push(verb);
    if fabric.failing == verb { libc::EBUSY } else { 0 }
}

verbs! {
    fn ibv_get_device_list(count: *mut c_int) -> *mut *mut ibv_device {
        *count = 2;
        vec![device(0), device(1), null_mut()].leak().as_mut_ptr()
    }

    fn ibv_free_device_list(_: *mut *mut ibv_device) {}

    fn ibv_get_device_name(device: *mut ibv_device) -> *const c_char {
        (*device).name.as_ptr()
    }

    fn ibv_open_device(device: *mut ibv_device) -> *mut ibv_context {
        let number = (*device).node_type as usize;
        let context = context(number);
        (*context).async_fd = world().open_mailbox(Some(number));
        context
    }

    fn ibv_close_device(context: *mut ibv_context) -> c_int {
        world().close_mailbox((*context).async_fd);
        0
    }

    fn ibv_query_device(_: *mut ibv_context, limits: *mut ibv_device_attr) -> c_int {
        ((*limits).phys_port_cnt, (*limits).max_qp_wr, (*limits).max_cqe) = (1, 1 << 15, 1 << 15);
        0
    }

    fn ibv_query_port(context: *mut ibv_context, _: u8, answer: *mut ibv_port_attr) -> c_int {
        let (number, answer) = ((*context).cmd_fd as usize, &mut *answer);
        let port = &world().fabric.ports[number];
        (answer.state, answer.link_layer, answer.lid) = (port.state, 1, number as u16 + 1);
        (answer.active_mtu, answer.max_mtu) = (ibv_mtu::IBV_MTU_4096, ibv_mtu::IBV_MTU_4096);
        answer.pkey_tbl_len = port.pkeys.len() as u16;
        0
    }

    fn ibv_query_pkey(context: *mut ibv_context, _: u8, index: c_int, key: *mut u16) -> c_int {
        let port = &world().fabric.ports[(*context).cmd_fd as usize];
        port.pkeys.get(index as usize).map(|found| *key = found.to_be()).map_or(-1, |()| 0)
    }

    fn _ibv_query_gid_table(context: *mut ibv_context, first: *mut ibv_gid_entry, _: usize, _: u32, _: usize) -> isize {
        let gid = ibv_gid { raw: (0xfe80 << 112 | ((*context).cmd_fd as u128 + 1)).to_be_bytes() };
        *first = ibv_gid_entry { gid, gid_index: 0, port_num: 1, gid_type: 0, ndev_ifindex: 0 };
        1
    }

    fn ibv_alloc_pd(context: *mut ibv_context) -> *mut ibv_pd {
        object(|domain: &mut ibv_pd| domain.context = context)
    }

    fn ibv_reg_mr(_: *mut ibv_pd, _: *mut c_void, _: usize, access: c_int) -> *mut ibv_mr {
        world().fabric.registered.push(access);
        object(|_| ())
    }

    fn ibv_create_cq(context: *mut ibv_context, size: c_int, _: *mut c_void, _: *mut c_void, _: c_int) -> *mut ibv_cq {
        let cqs = &mut world().cqs;
        cqs.push(VecDeque::with_capacity(size as usize));
        object(|cq: &mut ibv_cq| (cq.context, cq.handle) = (context, cqs.len() as u32 - 1))
    }

    fn ibv_create_qp(domain: *mut ibv_pd, wanted: *mut ibv_qp_init_attr) -> *mut ibv_qp {
        let (context, wanted, pairs) = ((*domain).context, &*wanted, &mut world().queue_pairs);
        if wanted.cap.max_inline_data > MAX_INLINE {
            *libc::__errno_location() = libc::EINVAL;
            return null_mut();
        }
        let cqs = [wanted.send_cq, wanted.recv_cq].map(|cq| (*cq).handle as usize);
        pairs.push(QueuePair::new((*context).cmd_fd as usize, wanted, cqs));
        object(|it: &mut ibv_qp| (it.context, it.pd, it.qp_num) = (context, domain, pairs.len() as u32 - 1))
    }

    fn ibv_modify_qp(pair: *mut ibv_qp, values: *mut ibv_qp_attr, _: c_int) -> c_int {
        let (world, values) = (&mut *world(), values.read());
        let pair = &mut world.queue_pairs[(*pair).qp_num as usize];
        match values.qp_state {
            ibv_qp_state::IBV_QPS_INIT => (pair.pkey_index, pair.qkey) = (values.pkey_index, values.qkey),
            ibv_qp_state::IBV_QPS_RTR => (pair.peer, pair.service_level) = (values.dest_qp_num, values.ah_attr.sl),
            _ => pair.is_ready = true,
        }
        world.fabric.modified.push((pair.device, values));
        0
    }

    fn ibv_query_qp(pair: *mut ibv_qp, values: *mut ibv_qp_attr, _: c_int, _: *mut c_void) -> c_int {
        (*values).ah_attr.sl = world().queue_pairs[(*pair).qp_num as usize].service_level;
        0
    }

    fn ibv_create_ah(_: *mut ibv_pd, address: *mut ibv_ah_attr) -> *mut ibv_ah {
        object(|handle: &mut ibv_ah| handle.handle = (*address).dlid.into())
    }

    fn ibv_attach_mcast(pair: *mut ibv_qp, _: *const ibv_gid, lid: u16) -> c_int {
        world().queue_pairs[(*pair).qp_num as usize].group = lid.into();
        0
    }

    fn ibv_destroy_qp(pair: *mut ibv_qp) -> c_int {
        let status = destroy("ibv_destroy_qp");
        world().queue_pairs[(*pair).qp_num as usize].is_ready &= status != 0;
        status
    }

    fn ibv_detach_mcast(_: *mut ibv_qp, _: *const ibv_gid, _: u16) -> c_int { destroy("ibv_detach_mcast") }
    fn ibv_destroy_ah(_: *mut ibv_ah) -> c_int { destroy("ibv_destroy_ah") }
    fn ibv_destroy_cq(_: *mut ibv_cq) -> c_int { destroy("ibv_destroy_cq") }
    fn ibv_dereg_mr(_: *mut ibv_mr) -> c_int { destroy("ibv_dereg_mr") }
    fn ibv_dealloc_pd(_: *mut ibv_pd) -> c_int { destroy("ibv_dealloc_pd") }
}
