//! The stand-in's data path: a send is copied straight into the next posted receive.

use std::collections::VecDeque;
use std::ffi::c_int;
use std::ptr;

use rdma_mummy_sys::{ibv_send_flags as Flags, ibv_wc_status as Status, *};

use super::{World, verbs, world};

const GRH_LEN: u32 = 40;

#[derive(Clone, Copy, Default)]
pub(super) struct Completion {
    id: u64,
    status: Status::Type,
    len: u32,
    immediate: u32,
    /// Polling it frees this many slots of that queue pair's send queue.
    frees: u32,
    queue_pair: usize,
}

#[derive(Default)]
pub(super) struct QueuePair {
    pub(super) device: usize,
    pub(super) is_ready: bool,
    pub(super) pkey_index: u16,
    pub(super) qkey: u32,
    pub(super) peer: u32,
    pub(super) service_level: u8,
    /// The LID of the group that it is attached to.
    pub(super) group: u32,
    is_reliable: bool,
    inline: u32,
    send_cq: usize,
    receive_cq: usize,
    send_room: u32,
    unsignalled: u32,
    receive_depth: usize,
    /// Each posted receive's id, address and length.
    receives: VecDeque<(u64, u64, u32)>,
}

impl QueuePair {
    pub(super) fn new(
        device: usize,
        wanted: &ibv_qp_init_attr,
        [send_cq, receive_cq]: [usize; 2],
    ) -> Self {
        let receive_depth = wanted.cap.max_recv_wr as usize;
        Self {
            device,
            is_reliable: wanted.qp_type == ibv_qp_type::IBV_QPT_RC,
            inline: wanted.cap.max_inline_data,
            send_cq,
            receive_cq,
            send_room: wanted.cap.max_send_wr,
            receive_depth,
            receives: VecDeque::with_capacity(receive_depth),
            ..Self::default()
        }
    }
}

impl World {
    /// Whether a packet of one queue pair would be taken by the other.
    fn reaches(&self, from: usize, to: usize) -> bool {
        let key = |number: usize| {
            let pair = &self.queue_pairs[number];
            let port = &self.fabric.ports[pair.device];
            let key = port.pkeys.get(usize::from(pair.pkey_index)).copied();
            key.filter(|_| pair.is_ready && port.state == ibv_port_state::IBV_PORT_ACTIVE)
        };
        key(from).zip(key(to)).is_some_and(|(a, b)| (a ^ b) & 0x7fff == 0 && (a | b) & 0x8000 != 0)
    }

    /// Says whether a receive was posted.
    ///
    /// # Safety
    /// `part` names readable memory, and each posted receive names writable memory.
    unsafe fn deliver(&mut self, to: usize, part: ibv_sge, prefix: u32, immediate: u32) -> bool {
        let pair = &mut self.queue_pairs[to];
        let Some((id, address, room)) = pair.receives.pop_front() else { return false };
        let len = prefix + part.length;
        assert!(len <= room, "a message is larger than its receive buffer");
        let buffer = (address + u64::from(prefix)) as *mut u8;
        // SAFETY: the caller's promise, and the check above.
        unsafe { ptr::copy(part.addr as *const u8, buffer, part.length as usize) };
        self.cqs[pair.receive_cq].push_back(Completion {
            id,
            len,
            immediate,
            ..Completion::default()
        });
        true
    }

    /// # Safety
    /// The request is valid, as is each posted receive.
    unsafe fn carry(&mut self, from: usize, request: &ibv_send_wr, part: ibv_sge) -> Status::Type {
        // SAFETY: the caller's promise.
        unsafe {
            if !self.queue_pairs[from].is_reliable {
                let address = ((*request.wr.ud.ah).handle, request.wr.ud.remote_qkey);
                for to in 0..self.queue_pairs.len() {
                    if (self.queue_pairs[to].group, self.queue_pairs[to].qkey) == address
                        && self.reaches(from, to)
                    {
                        self.deliver(to, part, GRH_LEN, 0);
                    }
                }
                return Status::IBV_WC_SUCCESS;
            }
            let to = self.queue_pairs[from].peer as usize;
            if !self.reaches(from, to) {
                return Status::IBV_WC_RETRY_EXC_ERR;
            }
            if self.deliver(to, part, 0, request.imm_data_invalidated_rkey_union.imm_data) {
                return Status::IBV_WC_SUCCESS;
            }
        }
        self.fabric.not_ready += 1;
        Status::IBV_WC_RNR_RETRY_EXC_ERR
    }

    /// Puts a queue pair in the error state, which flushes its receives.
    pub(super) fn fail(&mut self, number: usize) {
        let pair = &mut self.queue_pairs[number];
        let flushed = |(id, _, _)| Completion {
            id,
            status: Status::IBV_WC_WR_FLUSH_ERR,
            ..Completion::default()
        };
        self.cqs[pair.receive_cq].extend(pair.receives.drain(..).map(flushed));
        pair.is_ready = false;
    }
}

verbs! {
    fn stand_in_post_send(pair: *mut ibv_qp, request: *mut ibv_send_wr, _: *mut *mut ibv_send_wr) -> c_int {
        let (world, number, request) = (&mut *world(), (*pair).qp_num as usize, &*request);
        let part = if request.num_sge == 0 { ibv_sge { addr: 1, length: 0, lkey: 0 } } else { *request.sg_list };
        let (pair, has) = (&mut world.queue_pairs[number], |flag: Flags| request.send_flags & flag.0 != 0);
        assert!(pair.send_room > 0, "the send queue overflowed");
        assert!(!has(Flags::IBV_SEND_INLINE) || part.length <= pair.inline, "too much is inline");
        (pair.send_room, pair.unsignalled) = (pair.send_room - 1, pair.unsignalled + 1);
        world.fabric.sends += 1;
        let status = world.carry(number, request, part);
        if status != Status::IBV_WC_SUCCESS {
            world.fail(number);
        }
        if status != Status::IBV_WC_SUCCESS || has(Flags::IBV_SEND_SIGNALED) {
            let pair = &mut world.queue_pairs[number];
            let (id, frees) = (request.wr_id, std::mem::take(&mut pair.unsignalled));
            world.cqs[pair.send_cq].push_back(Completion { id, status, frees, queue_pair: number, len: 0, immediate: 0 });
        }
        0
    }

    fn stand_in_post_recv(pair: *mut ibv_qp, chain: *mut ibv_recv_wr, _: *mut *mut ibv_recv_wr) -> c_int {
        let pair = &mut world().queue_pairs[(*pair).qp_num as usize];
        for request in std::iter::successors(chain.as_ref(), |request| request.next.as_ref()) {
            assert!(pair.receives.len() < pair.receive_depth, "the receive queue overflowed");
            pair.receives.push_back((request.wr_id, (*request.sg_list).addr, (*request.sg_list).length));
        }
        0
    }

    fn stand_in_poll_cq(cq: *mut ibv_cq, most: c_int, first: *mut ibv_wc) -> c_int {
        let world = &mut *world();
        for count in 0..most {
            let Some(done) = world.cqs[(*cq).handle as usize].pop_front() else { return count };
            world.queue_pairs[done.queue_pair].send_room += done.frees;
            let entry = first.add(count as usize);
            ((*entry).wr_id, (*entry).status, (*entry).byte_len) = (done.id, done.status, done.len);
            (*entry).imm_data_invalidated_rkey_union.imm_data = done.immediate;
        }
        most
    }
}
