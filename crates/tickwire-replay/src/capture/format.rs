//! The format of a capture.
//!
//! A capture is a 16-byte header and then frames, each a 40-byte head and a payload. The head has a
//! checksum of its own, so a damaged length is never mistaken for a tail that was cut short.

use zerocopy::little_endian::{I64, U16, U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

pub(super) const MAGIC: [u8; 8] = *b"\x89TWCAP\r\n";
pub(super) const VERSION: u32 = 1;
/// The largest payload of a frame.
pub(super) const MAX_PAYLOAD: usize = 16 << 20;

pub(crate) fn is_capture(magic: &[u8]) -> bool {
    magic.starts_with(&MAGIC)
}

#[derive(FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub(super) struct Header {
    pub(super) magic: [u8; 8],
    pub(super) version: U32,
    pub(super) reserved: U32,
}

/// What a frame records. A reader skips a kind that it does not know.
pub(super) mod kind {
    /// A message, with its sequence and key.
    pub(crate) const MESSAGE: u16 = 1;
    /// Messages that the feed lost: the first sequence, and the count in place of the key.
    pub(crate) const GAP: u16 = 2;
    /// The same for messages that came and did not fit in the recorder's buffer.
    pub(crate) const OVERFLOW: u16 = 3;
    /// A run of the publisher begins: its first sequence, and its epoch in place of the key.
    pub(crate) const RUN: u16 = 4;
    /// The recorder finished, so nothing is missing at the end.
    pub(crate) const END: u16 = 5;
}

#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub(super) struct Head {
    /// CRC-32 of the rest of the head.
    pub(super) head_sum: U32,
    pub(super) payload_sum: U32,
    pub(super) len: U32,
    pub(super) kind: U16,
    pub(super) payload_type: U16,
    pub(super) received_ns: I64,
    pub(super) sequence: U64,
    pub(super) key: U64,
}

impl Head {
    #[inline]
    pub(super) fn new(kind: u16, received_ns: i64, sequence: u64, key: u64) -> Self {
        let (received_ns, sequence, key) = (received_ns.into(), sequence.into(), key.into());
        Self { kind: kind.into(), received_ns, sequence, key, ..Self::default() }
    }

    pub(super) fn sum(&self) -> u32 {
        crc32fast::hash(&self.as_bytes()[size_of::<U32>()..])
    }
}
