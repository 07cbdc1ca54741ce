//! Sets up the bare loops' queue pairs, with none of Tickwire's code.

use std::io;
use std::mem::zeroed;
use std::net::Ipv4Addr;
use std::ptr::null_mut;

use anyhow::{Context, Result, ensure};
use tickwire_verbs::sys::{ibv_qp_attr_mask as Mask, ibv_qp_state as State, *};

use super::{BATCH, Bare, RECEIVE_DEPTH, SEND_DEPTH, STRIDE, ibv_post_recv};
use crate::Message;

fn done(verb: &'static str, status: i32) -> Result<()> {
    if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()).context(verb) }
}

fn made<T>(verb: &'static str, object: *mut T) -> Result<*mut T> {
    done(verb, object.is_null().into()).map(|()| object)
}

fn leak<T>(value: T) -> *mut T {
    Box::into_raw(Box::new(value))
}

fn socket_address(address: Ipv4Addr) -> *mut libc::sockaddr {
    let sin_addr = libc::in_addr { s_addr: address.to_bits().to_be() };
    leak(libc::sockaddr_in {
        sin_family: libc::AF_INET as _,
        sin_port: 0,
        sin_addr,
        sin_zero: [0; 8],
    })
    .cast()
}

/// An rdma_cm id on the device that has `local`.
fn bind(local: Ipv4Addr) -> Result<&'static mut rdma_cm_id> {
    // SAFETY: each object is checked before it is used, and is never freed.
    unsafe {
        let (channel, mut id) =
            (made("rdma_create_event_channel", rdma_create_event_channel())?, null_mut());
        done(
            "rdma_create_id",
            rdma_create_id(channel, &mut id, null_mut(), rdma_port_space::RDMA_PS_UDP),
        )?;
        done("rdma_bind_addr", rdma_bind_addr(id, socket_address(local)))?;
        ensure!(!(*id).verbs.is_null(), "no RDMA device has the address {local}");
        Ok(&mut *id)
    }
}

fn join(id: &mut rdma_cm_id, group: Ipv4Addr) -> Result<rdma_ud_param> {
    let mut request =
        rdma_cm_join_mc_attr_ex { comp_mask: 3, join_flags: 0, addr: socket_address(group) };
    // SAFETY: the id is bound, and the event is copied before it is acknowledged.
    unsafe {
        let mut event = null_mut();
        done("rdma_join_multicast_ex", rdma_join_multicast_ex(id, &mut request, null_mut()))?;
        done("rdma_get_cm_event", rdma_get_cm_event(id.channel, &mut event))?;
        let (kind, answer) = ((*event).event, (*event).param.ud);
        rdma_ack_cm_event(event);
        ensure!(kind == rdma_cm_event_type::RDMA_CM_EVENT_MULTICAST_JOIN, "cannot join {group}");
        Ok(answer)
    }
}

impl<const PREFIX: usize, M: Message> Bare<PREFIX, M> {
    fn new(context: *mut ibv_context, kind: ibv_qp_type::Type) -> Result<Self> {
        let len = RECEIVE_DEPTH * STRIDE + SEND_DEPTH as usize * M::LEN;
        let memory = vec![1u8; len].leak().as_mut_ptr();
        // SAFETY: the structs are plain C, each object is checked before use, and none is freed.
        unsafe {
            // A context's fifth and later queue pairs share a locked doorbell, which would slow this one.
            let context = made("ibv_open_device", ibv_open_device((*context).device))?;
            let domain = made("ibv_alloc_pd", ibv_alloc_pd(context))?;
            let lkey = (*made("ibv_reg_mr", ibv_reg_mr(domain, memory.cast(), len, 1))?).lkey;
            let cq = || {
                made(
                    "ibv_create_cq",
                    ibv_create_cq(context, SEND_DEPTH as i32, null_mut(), null_mut(), 0),
                )
            };
            let mut wanted =
                ibv_qp_init_attr { send_cq: cq()?, recv_cq: cq()?, qp_type: kind, ..zeroed() };
            (wanted.cap.max_send_wr, wanted.cap.max_recv_wr) = (SEND_DEPTH, RECEIVE_DEPTH as u32);
            (wanted.cap.max_send_sge, wanted.cap.max_recv_sge, wanted.cap.max_inline_data) =
                (1, 1, 16);
            let queue_pair = made("ibv_create_qp", ibv_create_qp(domain, &mut wanted))?;

            let receives = leak(zeroed::<[ibv_recv_wr; RECEIVE_DEPTH]>()).cast::<ibv_recv_wr>();
            for slot in 0..RECEIVE_DEPTH {
                let addr = memory.add(slot * STRIDE) as u64;
                let sg_list = leak(ibv_sge { addr, length: STRIDE as u32, lkey });
                let next =
                    if (slot + 1) % BATCH == 0 { null_mut() } else { receives.add(slot + 1) };
                receives.add(slot).write(ibv_recv_wr { wr_id: addr, next, sg_list, num_sge: 1 });
            }
            let outgoing = memory.add(RECEIVE_DEPTH * STRIDE);
            let sg_list = leak(ibv_sge { addr: outgoing as u64, length: M::LEN as u32, lkey });
            let (opcode, send_flags) = (ibv_wr_opcode::IBV_WR_SEND, Self::FLAGS);
            let send = leak(ibv_send_wr { sg_list, num_sge: 1, opcode, send_flags, ..zeroed() });
            let (send_cq, receive_cq) = (wanted.send_cq, wanted.recv_cq);
            Ok(Self {
                queue_pair,
                send_cq,
                receive_cq,
                send,
                outgoing,
                receives,
                sent: 0,
                received: 0,
                message: std::marker::PhantomData,
            })
        }
    }

    /// Takes the queue pair to ready-to-send, and posts every receive.
    fn start(&mut self, masks: [Mask::Type; 3], mut values: ibv_qp_attr) -> Result<()> {
        let masks = [
            masks[0] | Mask::IBV_QP_PKEY_INDEX | Mask::IBV_QP_PORT,
            masks[1],
            masks[2] | Mask::IBV_QP_SQ_PSN,
        ];
        for (state, mask) in
            [State::IBV_QPS_INIT, State::IBV_QPS_RTR, State::IBV_QPS_RTS].into_iter().zip(masks)
        {
            values.qp_state = state;
            let mask = (mask | Mask::IBV_QP_STATE) as i32;
            // SAFETY: the queue pair is alive.
            done("ibv_modify_qp", unsafe { ibv_modify_qp(self.queue_pair, &mut values, mask) })?;
        }
        (0..RECEIVE_DEPTH).step_by(BATCH).try_for_each(|first| {
            // SAFETY: each chain is posted once, and its buffers are registered.
            done("ibv_post_recv", unsafe {
                ibv_post_recv(self.queue_pair, self.receives.add(first), &mut null_mut())
            })
        })
    }
}

impl<M: Message> Bare<40, M> {
    /// Sends to one group and receives from another, or from the same.
    pub fn multicast(
        local: Ipv4Addr,
        to: Ipv4Addr,
        from: Ipv4Addr,
        pkey_index: u16,
        service_level: u8,
    ) -> Result<Self> {
        let id = bind(local)?;
        let (mut to, from) = (join(id, to)?, join(bind(local)?, from)?);
        let mut this = Self::new(id.verbs, ibv_qp_type::IBV_QPT_UD)?;
        // SAFETY: the struct is plain C, and the objects are alive.
        unsafe {
            let values =
                ibv_qp_attr { pkey_index, port_num: id.port_num, qkey: from.qkey, ..zeroed() };
            this.start([Mask::IBV_QP_QKEY, 0, 0], values)?;
            done(
                "ibv_attach_mcast",
                ibv_attach_mcast(this.queue_pair, &from.ah_attr.grh.dgid, from.ah_attr.dlid),
            )?;
            to.ah_attr.sl = service_level;
            let ah = made("ibv_create_ah", ibv_create_ah((*this.queue_pair).pd, &mut to.ah_attr))?;
            let destination = &mut (*this.send).wr.ud;
            (destination.ah, destination.remote_qpn, destination.remote_qkey) =
                (ah, to.qp_num, to.qkey);
        }
        Ok(this)
    }
}

impl<M: Message> Bare<0, M> {
    /// Two connected queue pairs on the InfiniBand port that has `local` and `lid`.
    pub fn connected(local: Ipv4Addr, lid: u16) -> Result<[Self; 2]> {
        let id = bind(local)?;
        let make = || Self::new(id.verbs, ibv_qp_type::IBV_QPT_RC);
        let mut pair = [make()?, make()?];
        let to_receive = Mask::IBV_QP_AV
            | Mask::IBV_QP_PATH_MTU
            | Mask::IBV_QP_DEST_QPN
            | Mask::IBV_QP_RQ_PSN
            | Mask::IBV_QP_MAX_DEST_RD_ATOMIC
            | Mask::IBV_QP_MIN_RNR_TIMER;
        let to_send = Mask::IBV_QP_TIMEOUT
            | Mask::IBV_QP_RETRY_CNT
            | Mask::IBV_QP_RNR_RETRY
            | Mask::IBV_QP_MAX_QP_RD_ATOMIC;
        for side in 0..2 {
            // SAFETY: the struct is plain C, and the other queue pair is alive.
            let (mut values, peer) =
                unsafe { (zeroed::<ibv_qp_attr>(), (*pair[1 - side].queue_pair).qp_num) };
            (values.port_num, values.path_mtu, values.dest_qp_num) =
                (id.port_num, ibv_mtu::IBV_MTU_1024, peer);
            (values.ah_attr.dlid, values.ah_attr.port_num, values.timeout) = (lid, id.port_num, 14);
            pair[side].start([Mask::IBV_QP_ACCESS_FLAGS, to_receive, to_send], values)?;
        }
        Ok(pair)
    }
}
