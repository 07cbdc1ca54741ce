//! Puts split messages together again, in fixed memory.

use crate::feed::MAX_MESSAGE_LEN;
use crate::feed::wire::{MAX_PIECES, Piece};
use crate::memory::touched;

/// How many messages the lines may have part-way here at once. One more pushes out the oldest.
const LINE_SLOTS: usize = 4;

#[derive(Debug, Default)]
struct Slot {
    /// The sequence, the total length and the stride, or zeros for a free slot.
    shape: (u64, usize, usize),
    /// One bit for each piece that has come.
    present: [u64; MAX_PIECES.div_ceil(64)],
    bytes: Box<[u8]>,
}

/// A whole message, borrowed from its slot until it is put back.
#[derive(Debug)]
pub(super) struct Whole(usize, Slot);

impl Whole {
    pub(super) fn payload(&self) -> &[u8] {
        &self.1.bytes[..self.1.shape.1]
    }
}

/// The last slot is the recovery connection's, whose pieces come in order.
#[derive(Debug)]
pub(super) struct Assembly([Slot; LINE_SLOTS + 1]);

impl Assembly {
    pub(super) fn new() -> Self {
        Self(std::array::from_fn(|_| Slot { bytes: touched(MAX_MESSAGE_LEN), ..Slot::default() }))
    }

    pub(super) fn clear(&mut self) {
        self.0.iter_mut().for_each(|slot| slot.shape = (0, 0, 0));
    }

    /// Whether a line has brought part of this message.
    pub(super) fn has_begun(&self, sequence: u64) -> bool {
        self.0[..LINE_SLOTS].iter().any(|slot| slot.shape.0 == sequence)
    }

    /// Adds a piece, and returns the message if it is whole. Adding a piece twice does no harm.
    pub(super) fn add(&mut self, piece: &Piece<'_>, is_from_line: bool) -> Option<Whole> {
        let shape = (piece.part.sequence, piece.total, piece.stride);
        let at = if is_from_line {
            (0..LINE_SLOTS).min_by_key(|&at| (self.0[at].shape != shape, self.0[at].shape.0))?
        } else {
            LINE_SLOTS
        };
        let slot = &mut self.0[at];
        if slot.shape != shape || (!is_from_line && piece.index == 0) {
            (slot.shape, slot.present) = (shape, Default::default());
        }
        let part = piece.part.payload;
        slot.bytes[piece.index * piece.stride..][..part.len()].copy_from_slice(part);
        slot.present[piece.index / 64] |= 1 << (piece.index % 64);
        let count: u32 = slot.present.iter().map(|word| word.count_ones()).sum();
        (count as usize == piece.count()).then(|| Whole(at, std::mem::take(slot)))
    }

    /// A message that `was_taken` frees its slot. Any other stays whole, to be offered again.
    pub(super) fn put_back(&mut self, Whole(at, mut slot): Whole, was_taken: bool) {
        if was_taken {
            slot.shape = (0, 0, 0);
        }
        self.0[at] = slot;
    }
}
