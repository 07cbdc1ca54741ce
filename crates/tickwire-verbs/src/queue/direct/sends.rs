//! Writing send entries, and ringing the doorbell.
//!
//! A send entry is 16 bytes of control, on UD 48 of address, and then either a 4-byte length with
//! the payload inline or a 16-byte pointer to it. It takes whole blocks of 64 bytes.

use std::ptr;

use super::fences::{flush_stores, order_stores};
use super::planted::{Bug, is_planted};
use crate::error::{Error, check};
use crate::queue::verbs::{Destination, Outgoing};
use crate::sys::{self, Zeroed};

/// The blocks in the largest entry, and in one half of a BlueFlame register.
pub(super) const MOST_BLOCKS: usize = 4;

/// What one store to the card moves. Every x86-64 processor has stores of 16 bytes.
#[cfg(target_arch = "x86_64")]
type Word = std::arch::x86_64::__m128i;
#[cfg(not(target_arch = "x86_64"))]
type Word = u64;

type Block = [Word; 64 / size_of::<Word>()];

/// Where an entry's data segment starts.
const fn data_at(is_ud: bool) -> usize {
    if is_ud { 64 } else { 16 }
}

/// A pointer to registered memory, as an entry holds it.
#[repr(C)]
pub(super) struct Pointer {
    pub(super) len: u32,
    pub(super) key: u32,
    pub(super) address: u64,
}

pub(in crate::queue) struct SendRing {
    /// Where the next entry starts. It may be `end` between runs.
    next: *mut Block,
    /// Blocks posted so far. The card keeps the low 16 bits.
    counter: u32,
    // These four are big-endian and in position already, so an entry takes them as they are.
    queue_pair: u32,
    flags: u32,
    key: u32,
    address: [u64; 6],
    record: *mut u32,
    /// The half of the BlueFlame register to write next, and the bits that turn it into the other.
    register: *mut Block,
    other_half: usize,
    has_blueflame: bool,
    is_ud: bool,
    start: *mut Block,
    end: *mut Block,
}

impl SendRing {
    /// # Safety
    /// `queues` describes a new queue pair, with a doorbell register that no other shares.
    pub(super) unsafe fn new(queues: &sys::mlx5dv_qp, number: u32, key: u32, is_ud: bool) -> Self {
        let (start, register) = (queues.sq.buf.cast::<Block>(), queues.bf.reg.cast::<Block>());
        Self {
            next: start,
            counter: 0,
            queue_pair: (number << 8).to_be(),
            flags: 0,
            key: key.to_be(),
            address: [0; 6],
            record: queues.dbrec.wrapping_add(sys::MLX5_SND_DBR as usize),
            register,
            other_half: register.addr() ^ (register.addr() + queues.bf.size as usize),
            has_blueflame: queues.bf.size as usize >= MOST_BLOCKS * size_of::<Block>(),
            is_ud,
            start,
            end: start.wrapping_add(queues.sq.wqe_cnt as usize),
        }
    }

    /// # Safety
    /// The address handle is alive, and is an mlx5 device's.
    pub(in crate::queue) unsafe fn aim(&mut self, to: Destination) -> Result<(), Error> {
        let (mut objects, mut handle) = (sys::mlx5dv_obj::zeroed(), sys::mlx5dv_ah::zeroed());
        (objects.ah.in_, objects.ah.out) = (to.handle, &raw mut handle);
        let kind = sys::mlx5dv_obj_type::MLX5DV_OBJ_AH.into();
        // SAFETY: the caller's promise. The transmute checks that the sizes agree.
        unsafe {
            check("mlx5dv_init_obj", sys::mlx5dv_init_obj(&mut objects, kind))?;
            let mut address = *handle.av;
            address.key.qkey.qkey = to.qkey.to_be();
            address.dqp_dct = (to.queue_pair | sys::MLX5_EXTENDED_UD_AV).to_be();
            self.address = std::mem::transmute::<sys::mlx5_wqe_av, [u64; 6]>(address);
        }
        Ok(())
    }

    /// Says whether the sends that follow ask for a completion, and returns how many of them may
    /// use [`post`](Self::post), whatever their sizes.
    pub(in crate::queue) fn begin_run(&mut self, is_signalled: bool) -> u64 {
        self.flags = if is_signalled { sys::MLX5_WQE_CTRL_CQ_UPDATE.to_be() } else { 0 };
        if self.next == self.end {
            self.next = self.start;
        }
        if self.has_blueflame { (self.bytes_to_end() / 64 / MOST_BLOCKS) as u64 } else { 0 }
    }

    fn bytes_to_end(&self) -> usize {
        self.end.addr() - self.next.addr()
    }

    /// Where the next entry's inline payload belongs.
    pub(in crate::queue) fn inline_at(&self) -> *mut u8 {
        self.next.cast::<u8>().wrapping_add(data_at(self.is_ud) + 4)
    }

    /// Posts a message that is not empty, and returns the next [`inline_at`](Self::inline_at).
    ///
    /// # Safety
    /// The ring has room, `begin_run` allows it, and an inline payload is in place already.
    #[inline(always)]
    pub(in crate::queue) unsafe fn post<const UD: bool>(&mut self, message: Outgoing) -> *mut u8 {
        let entry = self.next;
        // SAFETY: the caller's promise, by which the entry ends before the ring does.
        unsafe {
            let blocks = self.write::<UD>(entry.cast(), message).div_ceil(64);
            self.ring(blocks, |register| copy_to_card(register, entry, blocks));
            self.next = entry.add(blocks);
            self.next.cast::<u8>().wrapping_add(data_at(UD) + 4)
        }
    }

    /// Posts any message. Its entry is put together on the stack, and may wrap around the ring.
    ///
    /// # Safety
    /// The ring has room, and the message is within the inline limit if it is inline.
    pub(in crate::queue) unsafe fn post_staged<const UD: bool>(&mut self, message: Outgoing) {
        // SAFETY: any bits are a valid block, and the entry fits in these. The ring has room for
        // it, up to its end and then from its start.
        unsafe {
            let mut staged: [Block; MOST_BLOCKS] = std::mem::zeroed();
            let entry = staged.as_mut_ptr().cast::<u8>();
            let len = self.write::<UD>(entry, message);
            if message.is_inline {
                ptr::copy_nonoverlapping(message.start, entry.add(data_at(UD) + 4), message.len);
            }
            let (before_end, blocks) = (len.min(self.bytes_to_end()), len.div_ceil(64));
            ptr::copy_nonoverlapping(entry, self.next.cast(), before_end);
            if !is_planted(Bug::Wrap) {
                ptr::copy_nonoverlapping(
                    entry.add(before_end),
                    self.start.cast(),
                    len - before_end,
                );
            }
            let (mut next, start, end) = (self.next, self.start, self.end);
            // As in libmlx5, an entry of control alone gets the short doorbell: its first 8 bytes.
            let is_short = !self.has_blueflame || len == data_at(false);
            self.ring(blocks, |register| {
                if is_short {
                    register.cast::<u64>().write_volatile(next.cast::<u64>().read());
                }
                for block in 0..blocks {
                    if !is_short {
                        copy_to_card(register.add(block), next, 1);
                    }
                    next = if next.add(1) == end { start } else { next.add(1) };
                }
            });
            self.next = next;
        }
    }

    /// Writes all of an entry but an inline payload, and returns its length in bytes.
    #[inline(always)]
    unsafe fn write<const UD: bool>(&self, entry: *mut u8, message: Outgoing) -> usize {
        // SAFETY: the caller gives room for the largest entry, aligned as a block is.
        unsafe {
            let data = entry.add(data_at(UD));
            let data_len = if message.len == 0 {
                0
            } else if message.is_inline {
                let len = message.len as u32 - u32::from(is_planted(Bug::Length));
                data.cast::<u32>().write((len | sys::MLX5_INLINE_SEG).to_be());
                4 + message.len
            } else {
                let address = (message.start.expose_provenance() as u64).to_be();
                let len = (message.len as u32).to_be();
                data.cast::<Pointer>().write(Pointer { len, key: self.key, address });
                size_of::<Pointer>()
            };
            let len = data_at(UD) + data_len;
            let opcode = if UD { sys::MLX5_OPCODE_SEND } else { sys::MLX5_OPCODE_SEND_IMM };
            entry.cast::<[u32; 4]>().write([
                ((self.counter & 0xffff) << 8 | opcode).to_be(),
                self.queue_pair | (len.div_ceil(16) as u32).to_be(),
                self.flags,
                if UD { 0 } else { message.immediate.to_le() },
            ]);
            if UD {
                entry.add(16).cast::<[u64; 6]>().write(self.address);
            }
            len
        }
    }

    /// Hands the card an entry of `blocks`, which is in the ring. `write` writes the register.
    #[inline(always)]
    unsafe fn ring(&mut self, blocks: usize, write: impl FnOnce(*mut Block)) {
        let counted = if is_planted(Bug::Doorbell) { 1 } else { blocks as u32 };
        let recorded = self.counter.wrapping_add(counted) & 0xffff;
        let (record, register) = (self.record, self.register);
        self.counter = self.counter.wrapping_add(blocks as u32);
        // The card may read the record at any time, so the entry and its payload must be there first.
        order_stores();
        // SAFETY: the record lives as long as the queue pair.
        unsafe { record.write_volatile(recorded.to_be()) };
        // The card may drop what BlueFlame brings and fetch the entry instead, going by the record.
        // So the record must not be overtaken by the writes to the register.
        flush_stores();
        write(register);
        // Without this the entry would sit in a write-combining buffer for as long as the processor
        // liked, and could be overtaken by the next one.
        flush_stores();
        self.register = register.map_addr(|address| address ^ self.other_half);
    }
}

/// Each block is written whole and in rising order, so that it crosses the bus as one write.
#[inline(always)]
unsafe fn copy_to_card(register: *mut Block, entry: *const Block, blocks: usize) {
    for block in 0..blocks {
        // SAFETY: the caller gives that many blocks at each end.
        unsafe {
            let to = register.add(block).cast::<Word>();
            for (at, word) in entry.add(block).read().into_iter().enumerate() {
                to.add(at).write_volatile(word);
            }
        }
    }
}
