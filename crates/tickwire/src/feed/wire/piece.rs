//! A message that is too long for one packet, as pieces under one sequence.

use zerocopy::little_endian::{U16, U32};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use super::{MESSAGE_HEAD, MIN_PACKET, MessageHead, Stamp, kind, lead};
use crate::feed::{MAX_MESSAGE_LEN, Message};

const PIECE_HEAD: usize = size_of::<PieceHead>();
const MIN_STRIDE: usize = MIN_PACKET - PIECE_HEAD;
/// The most pieces that one message has.
pub(in crate::feed) const MAX_PIECES: usize = MAX_MESSAGE_LEN.div_ceil(MIN_STRIDE);

#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
struct PieceHead {
    head: MessageHead,
    total: U32,
    stride: U16,
    index: U16,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::feed) struct Piece<'a> {
    /// The message, with this piece as its payload.
    pub(in crate::feed) part: Message<'a>,
    /// The length of the whole payload.
    pub(in crate::feed) total: usize,
    /// The length of every piece but the last.
    pub(in crate::feed) stride: usize,
    pub(in crate::feed) index: usize,
}

impl<'a> Piece<'a> {
    pub(super) fn decode(bytes: &'a [u8]) -> Option<Self> {
        let (piece, payload) = PieceHead::ref_from_prefix(bytes).ok()?;
        let total = piece.total.get() as usize;
        let (stride, index) = (usize::from(piece.stride.get()), usize::from(piece.index.get()));
        let rest = total.checked_sub(index * stride).filter(|&rest| rest > 0)?;
        let is_split = total <= MAX_MESSAGE_LEN && (MIN_STRIDE..total).contains(&stride);
        let part = piece.head.message(payload);
        (is_split && payload.len() == rest.min(stride)).then_some(Self {
            part,
            total,
            stride,
            index,
        })
    }

    pub(in crate::feed) fn count(&self) -> usize {
        self.total.div_ceil(self.stride)
    }

    pub(in crate::feed) fn is_last(&self) -> bool {
        self.index + 1 == self.count()
    }
}

/// How many bytes [`Stamp::pack`] writes for a payload of `len` bytes.
pub(in crate::feed) const fn packed_len(len: usize, max_packet: usize) -> usize {
    if MESSAGE_HEAD + len <= max_packet {
        MESSAGE_HEAD + len
    } else {
        len + len.div_ceil(max_packet - PIECE_HEAD) * PIECE_HEAD
    }
}

impl Stamp {
    /// Writes a message as one packet or as pieces. `packets` is [`packed_len`] bytes long, and
    /// each `max_packet` bytes of it become one packet.
    pub(in crate::feed) fn pack(
        &self,
        message: &Message<'_>,
        max_packet: usize,
        packets: &mut [u8],
    ) {
        let (sequence, sent) = (message.sequence, message.sent_nanos());
        if packets.len() <= max_packet {
            self.message(packets, sequence, message.tag(), sent).copy_from_slice(message.payload);
            return;
        }
        let header =
            self.header(lead(kind::PIECE, self.stream), message.payload_type, sequence, sent);
        let stride = max_packet - PIECE_HEAD;
        let pieces = packets.chunks_mut(max_packet).zip(message.payload.chunks(stride));
        for (index, (packet, part)) in (0u16..).zip(pieces) {
            let head = PieceHead {
                head: MessageHead { header, key: message.key.into() },
                total: (message.payload.len() as u32).into(),
                stride: (stride as u16).into(),
                index: index.into(),
            };
            packet[..PIECE_HEAD].copy_from_slice(head.as_bytes());
            packet[PIECE_HEAD..].copy_from_slice(part);
        }
    }
}
