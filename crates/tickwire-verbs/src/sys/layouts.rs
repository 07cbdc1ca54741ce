//! The checked-in types against those that `rdma-sys` makes from this host's headers.

use std::mem::offset_of;

use super::generated as ours;

/// Compares sizes, alignments and the offsets of the fields named. `ours = theirs` pairs two names.
macro_rules! same_layouts {
    ($($name:ident { $($field:ident $(= $theirs:ident)?),* })*) => {$(
        assert_eq!(
            (size_of::<ours::$name>(), align_of::<ours::$name>()),
            (size_of::<rdma_sys::$name>(), align_of::<rdma_sys::$name>()),
            stringify!($name),
        );
        $(assert_eq!(
            offset_of!(ours::$name, $field),
            same_layouts!(@offset $name, $($theirs,)? $field),
            stringify!($name.$field),
        );)*
    )*};
    (@offset $name:ident, $field:ident $(, $unused:ident)?) => {
        offset_of!(rdma_sys::$name, $field)
    };
}

#[test]
fn what_the_data_path_uses_has_the_layout_that_rdma_sys_gives_it() {
    same_layouts! {
        ibv_wc { wr_id, status, vendor_err, byte_len, __bindgen_anon_1 = imm_data_invalidated_rkey_union }
        ibv_send_wr { sg_list, num_sge, opcode, send_flags, wr, __bindgen_anon_1 = imm_data_invalidated_rkey_union }
        ibv_recv_wr { wr_id, next, sg_list, num_sge }
        ibv_sge { addr, length, lkey }
        ibv_context { device, ops, async_fd, abi_compat }
        ibv_context_ops { post_send, post_recv, poll_cq }
        ibv_qp { qp_num }
        ibv_mr { lkey }
        ibv_cq_ex { status, start_poll, end_poll, read_vendor_err, read_byte_len, read_imm_data, read_completion_ts }
    }
}

#[test]
fn what_set_up_uses_has_the_layout_that_rdma_sys_gives_it() {
    same_layouts! {
        ibv_device { ibdev_path }
        ibv_device_attr { max_qp_wr, max_cqe, phys_port_cnt }
        ibv_qp_attr { qp_state, path_mtu, qkey, ah_attr, pkey_index, port_num, timeout, rnr_retry }
        ibv_qp_init_attr { send_cq, recv_cq, cap, qp_type }
        ibv_qp_init_attr_ex { send_cq, recv_cq, cap, qp_type, comp_mask, pd, send_ops_flags }
        ibv_cq_init_attr_ex { cqe, wc_flags, comp_mask, flags }
        ibv_parent_domain_init_attr { pd, td }
        ibv_ah_attr { grh, dlid, sl, is_global, port_num }
        ibv_global_route { dgid, sgid_index, hop_limit, traffic_class }
        ibv_async_event { element, event_type }
        rdma_cm_id { verbs, route, port_num }
        rdma_cm_event { event, status, param }
        rdma_ud_param { ah_attr, qp_num, qkey }
    }
}
