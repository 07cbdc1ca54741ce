//! Posting receive buffers.

use super::fences::order_stores;
use super::sends::Pointer;
use crate::queue::shape::Shape;
use crate::sys;

pub(in crate::queue) struct ReceiveRing {
    entries: *mut Pointer,
    /// One less than the number of entries, which is a power of two.
    mask: usize,
    counter: usize,
    record: *mut u32,
    /// With as many buffers as entries, each entry names the same buffer on every lap.
    is_fixed: bool,
    first_buffer: usize,
    stride: usize,
}

impl ReceiveRing {
    /// # Safety
    /// `queues` describes a new queue pair of this shape, whose receive entries are one pointer.
    pub(super) unsafe fn new(
        queues: &sys::mlx5dv_qp,
        buffers: *mut u8,
        key: u32,
        shape: &Shape,
    ) -> Self {
        let ring = Self {
            entries: queues.rq.buf.cast(),
            mask: queues.rq.wqe_cnt as usize - 1,
            counter: 0,
            record: queues.dbrec.wrapping_add(sys::MLX5_RCV_DBR as usize),
            is_fixed: queues.rq.wqe_cnt == shape.receive_depth,
            first_buffer: buffers.expose_provenance() + shape.first_receive() - shape.prefix(),
            stride: shape.stride(),
        };
        let (len, key) = (((shape.prefix() + shape.max_len) as u32).to_be(), key.to_be());
        for index in 0..=ring.mask {
            let address = ring.address(index % shape.receive_depth as usize);
            // SAFETY: the entry is in the ring, and the card has not been given it.
            unsafe { ring.entries.add(index).write(Pointer { len, key, address }) };
        }
        ring
    }

    fn address(&self, slot: usize) -> u64 {
        ((self.first_buffer + slot * self.stride) as u64).to_be()
    }

    /// Posts `count` buffers from slot `first` on. A receive needs no doorbell but the record.
    ///
    /// # Safety
    /// They all exist and are next in order, and neither the card nor a borrow holds any.
    #[inline]
    pub(in crate::queue) unsafe fn post(&mut self, first: usize, count: usize) {
        // SAFETY: the entries are in the ring, and the card is done with them.
        unsafe {
            for at in 0..if self.is_fixed { 0 } else { count } {
                let entry = self.entries.add(self.counter.wrapping_add(at) & self.mask);
                (*entry).address = self.address(first + at);
            }
            self.counter = self.counter.wrapping_add(count);
            // The card may use an entry as soon as the record covers it, and must by then have
            // been told that there is room for its completion.
            order_stores();
            self.record.write_volatile((self.counter as u32 & 0xffff).to_be());
        }
    }
}
