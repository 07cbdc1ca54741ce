//! The values given to `ibv_modify_qp` at each change of state. Nothing here touches a device.

use std::ffi::c_int;

use crate::port::mtu_code;
use crate::sys::{self, Zeroed, ibv_qp_attr_mask as Mask, ibv_qp_state as State};
use crate::{Path, RcAddress, Retry};

/// Lets RoCE cross routers. Inside one InfiniBand subnet it has no effect.
const HOP_LIMIT: u8 = 64;
/// The code for 0.64 ms. Code 0 would mean 655 ms.
const RNR_TIMER: u8 = 12;

/// The arguments of one `ibv_modify_qp` call.
pub(crate) struct Transition {
    pub(crate) values: sys::ibv_qp_attr,
    pub(crate) mask: c_int,
}

fn to(state: State::Type, mask: Mask::Type, set: impl FnOnce(&mut sys::ibv_qp_attr)) -> Transition {
    let mut values = sys::ibv_qp_attr::zeroed();
    values.qp_state = state;
    set(&mut values);
    Transition { values, mask: (mask | Mask::IBV_QP_STATE) as c_int }
}

fn init(path: &Path, mask: Mask::Type) -> Transition {
    to(State::IBV_QPS_INIT, mask | Mask::IBV_QP_PKEY_INDEX | Mask::IBV_QP_PORT, |values| {
        values.pkey_index = path.pkey_index;
        values.port_num = path.port;
    })
}

/// The access flags stay zero, so the peer can neither read nor write this host's memory.
pub(crate) fn rc_init(path: &Path) -> Transition {
    init(path, Mask::IBV_QP_ACCESS_FLAGS)
}

pub(crate) fn rc_receive(path: &Path, local: &RcAddress, remote: &RcAddress) -> Transition {
    let mask = Mask::IBV_QP_AV
        | Mask::IBV_QP_PATH_MTU
        | Mask::IBV_QP_DEST_QPN
        | Mask::IBV_QP_RQ_PSN
        | Mask::IBV_QP_MAX_DEST_RD_ATOMIC
        | Mask::IBV_QP_MIN_RNR_TIMER;
    to(State::IBV_QPS_RTR, mask, |values| {
        values.path_mtu = mtu_code(local.mtu.min(remote.mtu));
        values.dest_qp_num = remote.queue_pair;
        values.rq_psn = remote.first_psn;
        values.min_rnr_timer = RNR_TIMER;
        values.ah_attr = route(path, local, remote);
    })
}

/// The way from one port to another.
pub(crate) fn route(path: &Path, local: &RcAddress, remote: &RcAddress) -> sys::ibv_ah_attr {
    let mut address = sys::ibv_ah_attr::zeroed();
    address.dlid = remote.lid;
    address.sl = path.service_level.get();
    address.port_num = path.port;
    if local.needs_grh || remote.needs_grh {
        address.is_global = 1;
        address.grh.dgid.raw = remote.gid.octets();
        address.grh.sgid_index = path.gid_index;
        address.grh.hop_limit = HOP_LIMIT;
        address.grh.traffic_class = path.traffic_class;
    }
    address
}

/// `rnr_retry` stays zero: a send that finds no receive posted fails at once, and never stalls.
pub(crate) fn rc_send(local: &RcAddress, retry: Retry) -> Transition {
    let mask = Mask::IBV_QP_SQ_PSN
        | Mask::IBV_QP_TIMEOUT
        | Mask::IBV_QP_RETRY_CNT
        | Mask::IBV_QP_RNR_RETRY
        | Mask::IBV_QP_MAX_QP_RD_ATOMIC;
    to(State::IBV_QPS_RTS, mask, |values| {
        values.sq_psn = local.first_psn;
        values.timeout = retry.ack_timeout;
        values.retry_cnt = retry.retries;
    })
}

/// All three steps of a UD queue pair.
pub(crate) fn ud(path: &Path, qkey: u32) -> [Transition; 3] {
    let mut first = init(path, Mask::IBV_QP_QKEY);
    first.values.qkey = qkey;
    [first, to(State::IBV_QPS_RTR, 0, |_| ()), to(State::IBV_QPS_RTS, Mask::IBV_QP_SQ_PSN, |_| ())]
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ServiceLevel;

    // The masks are the sums of the bits that `man ibv_modify_qp` requires for each step.

    fn path() -> Path {
        Path { gid_index: 3, traffic_class: 104, ..Path::new(2, 5, ServiceLevel::new(9).unwrap()) }
    }

    fn infiniband(lid: u16, mtu: u32) -> RcAddress {
        let (queue_pair, first_psn) = (u32::from(lid) + 0x100, u32::from(lid) + 0x200);
        let gid = "fe80::2:c903:0:31".parse().unwrap();
        RcAddress { queue_pair, first_psn, lid, gid, mtu, needs_grh: false, max_len: 2048 }
    }

    #[test]
    fn an_infiniband_queue_pair_gets_its_pkey_index_and_no_remote_access() {
        let Transition { values, mask } = rc_init(&path());
        assert_eq!(mask, 0x39);
        assert_eq!((values.qp_state, values.pkey_index, values.port_num), (1, 5, 2));
        assert_eq!(values.qp_access_flags, 0);
    }

    #[test]
    fn an_infiniband_path_goes_by_lid_with_the_service_level_and_the_smaller_mtu() {
        let Transition { values, mask } =
            rc_receive(&path(), &infiniband(4, 4096), &infiniband(7, 2048));
        assert_eq!((mask, values.qp_state), (0x12_9181, 2));
        let address = values.ah_attr;
        assert_eq!((address.dlid, address.sl, address.port_num, address.is_global), (7, 9, 2, 0));
        assert_eq!(values.path_mtu, sys::ibv_mtu::IBV_MTU_2048);
        assert_eq!((values.dest_qp_num, values.rq_psn, values.min_rnr_timer), (0x107, 0x207, 12));
    }

    #[test]
    fn a_global_route_is_used_when_either_port_needs_one() {
        let (plain, global) =
            (infiniband(4, 1024), RcAddress { needs_grh: true, ..infiniband(7, 1024) });
        for (local, remote) in [(plain, global), (global, plain)] {
            let address = rc_receive(&path(), &local, &remote).values.ah_attr;
            let route = address.grh;
            assert_eq!((address.is_global, address.sl), (1, 9));
            assert_eq!((route.sgid_index, route.traffic_class, route.hop_limit), (3, 104, 64));
            // SAFETY: any bits are valid bytes.
            assert_eq!(unsafe { route.dgid.raw }, remote.gid.octets());
        }
    }

    #[test]
    fn the_time_out_and_retries_are_set_and_receiver_not_ready_is_never_retried() {
        let Transition { values, mask } =
            rc_send(&infiniband(4, 4096), Retry { ack_timeout: 10, retries: 3 });
        assert_eq!((mask, values.qp_state, values.sq_psn), (0x1_2e01, 3, 0x204));
        assert_eq!((values.timeout, values.retry_cnt, values.rnr_retry), (10, 3, 0));
    }

    #[test]
    fn a_datagram_queue_pair_gets_its_pkey_index_and_qkey() {
        let steps = ud(&path(), 0x0123_4567);
        let seen = steps.each_ref().map(|step| (step.values.qp_state, step.mask));
        assert_eq!(seen, [(1, 0x71), (2, 0x1), (3, 0x1_0001)]);
        let first = &steps[0].values;
        assert_eq!((first.pkey_index, first.port_num, first.qkey), (5, 2, 0x0123_4567));
    }
}
