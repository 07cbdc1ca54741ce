//! Reading completion entries.

use super::fences::order_loads;
use super::planted::{Bug, is_planted};
use crate::failure::describe;
use crate::queue::verbs::{Arrival, Polled};
use crate::sys::{self, ibv_wc_status as Status};

/// The card writes each entry's last byte last. Its lowest bit is that of the lap number.
pub(in crate::queue) struct CompletionRing {
    /// It may be one past the last entry, until the next [`turn`](Self::turn).
    next: *mut sys::mlx5_cqe64,
    lap: u32,
    start: *mut sys::mlx5_cqe64,
    /// A power of two.
    len: usize,
    record: *mut u32,
}

impl CompletionRing {
    /// # Safety
    /// `queue` describes a new completion queue with entries of 64 bytes.
    pub(super) unsafe fn new(queue: &sys::mlx5dv_cq) -> Self {
        let (start, len) = (queue.buf.cast::<sys::mlx5_cqe64>(), queue.cqe_cnt as usize);
        for index in 0..len {
            // libmlx5 marks an empty entry by its opcode. Setting the owner bit too, as if the entry
            // were from the lap before the first, lets a poll test that bit alone.
            // SAFETY: the entry is in the ring, and no request has been posted yet.
            unsafe { (*start.add(index)).op_own |= sys::MLX5_CQE_OWNER_MASK as u8 };
        }
        Self { next: start, lap: 0, start, len, record: queue.dbrec }
    }

    fn index(&self) -> usize {
        (self.next.addr() - self.start.addr()) / size_of::<sys::mlx5_cqe64>()
    }

    /// Goes back to the start if the end has been reached, and returns how far off the end is.
    #[inline]
    pub(in crate::queue) fn turn(&mut self) -> usize {
        if self.index() == self.len {
            self.next = self.start;
            self.lap = self.lap.wrapping_add(u32::from(!is_planted(Bug::OwnerBit)));
        }
        self.len - self.index()
    }

    /// Tells the card that it may write over the entries that have been taken.
    #[inline]
    pub(in crate::queue) fn release(&mut self) {
        let taken = self.lap.wrapping_mul(self.len as u32).wrapping_add(self.index() as u32);
        // Those entries, and their buffers, must have been read before the card can reuse them.
        order_loads();
        // SAFETY: the record lives as long as the queue.
        unsafe { self.record.write_volatile((taken & 0xff_ffff).to_be()) };
    }

    /// Whether at least `count` entries wait, for a count no larger than the ring.
    pub(in crate::queue) fn holds(&self, count: usize) -> bool {
        let Some(last) = count.checked_sub(1).map(|ahead| self.index() + ahead) else {
            return true;
        };
        let lap = self.lap.wrapping_add(u32::from(last >= self.len));
        // SAFETY: the entry is in the ring.
        let mark =
            unsafe { (&raw const (*self.start.add(last & (self.len - 1))).op_own).read_volatile() };
        (mark ^ lap as u8) & 1 == 0
    }

    /// Takes the next entry and its last byte.
    ///
    /// # Safety
    /// The end of the ring has not been reached since the last turn.
    #[inline(always)]
    unsafe fn take(&mut self) -> Polled<(*const sys::mlx5_cqe64, u8)> {
        let entry = self.next;
        // SAFETY: the entry is in the ring, and is the host's once its owner bit says so.
        unsafe {
            let mark = (&raw const (*entry).op_own).read_volatile();
            if (mark ^ self.lap as u8) & 1 != 0 {
                return Ok(None);
            }
            // The rest of the entry, and the payload, must not be read before the owner bit was.
            order_loads();
            // The opcode is the high four bits. Those of a send and a receive are all below 8.
            if mark >= 0x80 {
                return Err(failure(&*entry.cast()));
            }
            self.next = entry.add(1);
            Ok(Some((entry, mark)))
        }
    }

    pub(in crate::queue) fn take_send(&mut self) -> Polled<()> {
        self.turn();
        // SAFETY: the ring has just been turned.
        Ok(unsafe { self.take() }?.map(|_| self.release()))
    }

    /// Gives the start of the payload, which is `buffer` unless it came inside the entry.
    ///
    /// # Safety
    /// The end of the ring has not been reached since the last turn.
    #[inline(always)]
    pub(in crate::queue) unsafe fn take_receive<const UD: bool>(
        &mut self,
        buffer: *const u8,
    ) -> Polled<(*const u8, Arrival)> {
        // SAFETY: the caller's promise. The ring is longer than the receive queue, so the card
        // cannot come round to this entry before the message's buffer has been posted again.
        unsafe {
            let Some((entry, mark)) = self.take()? else { return Ok(None) };
            // An RC payload of up to 32 bytes is in the entry's first half. UD's prefix is longer.
            let is_inside = !UD && u32::from(mark) & sys::MLX5_INLINE_SCATTER_32 != 0;
            let arrival = Arrival {
                len: u32::from_be((*entry).byte_cnt),
                immediate: u32::from_le((*entry).imm_inval_pkey),
                ticks: u64::from_be((*entry).timestamp),
            };
            Ok(Some((if is_inside { entry.cast() } else { buffer }, arrival)))
        }
    }
}

#[cold]
fn failure(entry: &sys::mlx5_err_cqe) -> &'static str {
    let status = match u32::from(entry.syndrome) {
        sys::MLX5_CQE_SYNDROME_LOCAL_LENGTH_ERR => Status::IBV_WC_LOC_LEN_ERR,
        sys::MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR => Status::IBV_WC_LOC_QP_OP_ERR,
        sys::MLX5_CQE_SYNDROME_LOCAL_PROT_ERR => Status::IBV_WC_LOC_PROT_ERR,
        sys::MLX5_CQE_SYNDROME_WR_FLUSH_ERR => Status::IBV_WC_WR_FLUSH_ERR,
        sys::MLX5_CQE_SYNDROME_MW_BIND_ERR => Status::IBV_WC_MW_BIND_ERR,
        sys::MLX5_CQE_SYNDROME_BAD_RESP_ERR => Status::IBV_WC_BAD_RESP_ERR,
        sys::MLX5_CQE_SYNDROME_LOCAL_ACCESS_ERR => Status::IBV_WC_LOC_ACCESS_ERR,
        sys::MLX5_CQE_SYNDROME_REMOTE_INVAL_REQ_ERR => Status::IBV_WC_REM_INV_REQ_ERR,
        sys::MLX5_CQE_SYNDROME_REMOTE_ACCESS_ERR => Status::IBV_WC_REM_ACCESS_ERR,
        sys::MLX5_CQE_SYNDROME_REMOTE_OP_ERR => Status::IBV_WC_REM_OP_ERR,
        sys::MLX5_CQE_SYNDROME_TRANSPORT_RETRY_EXC_ERR => Status::IBV_WC_RETRY_EXC_ERR,
        sys::MLX5_CQE_SYNDROME_RNR_RETRY_EXC_ERR => Status::IBV_WC_RNR_RETRY_EXC_ERR,
        sys::MLX5_CQE_SYNDROME_REMOTE_ABORTED_ERR => Status::IBV_WC_REM_ABORT_ERR,
        _ => Status::IBV_WC_GENERAL_ERR,
    };
    describe(status, entry.vendor_err_synd.into())
}
