//! Captures of what a feed delivered: the format, its writer and its reader.
//!
//! A capture is a 16-byte header and then frames, each a 40-byte head and a payload. The head has a
//! checksum of its own, so a damaged length is never mistaken for a tail that was cut short.

mod reader;
mod writer;

use zerocopy::little_endian::{I64, U16, U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

pub(crate) use reader::Frames;
pub use writer::{Capture, Recorded};

const MAGIC: [u8; 8] = *b"\x89TWCAP\r\n";
const VERSION: u32 = 1;
/// The largest payload of a frame.
const MAX_PAYLOAD: usize = 16 << 20;

pub(crate) fn is_capture(magic: &[u8]) -> bool {
    magic.starts_with(&MAGIC)
}

#[derive(FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
struct Header {
    magic: [u8; 8],
    version: U32,
    reserved: U32,
}

/// What a frame records. A reader skips a kind that it does not know.
mod kind {
    /// A message, with its sequence and key.
    pub(super) const MESSAGE: u16 = 1;
    /// Messages that the feed lost: the first sequence, and the count in place of the key.
    pub(super) const GAP: u16 = 2;
    /// The same for messages that came and did not fit in the recorder's buffer.
    pub(super) const OVERFLOW: u16 = 3;
    /// A run of the publisher begins: its first sequence, and its epoch in place of the key.
    pub(super) const RUN: u16 = 4;
    /// The recorder finished, so nothing is missing at the end.
    pub(super) const END: u16 = 5;
}

#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
struct Head {
    /// CRC-32 of the rest of the head.
    head_sum: U32,
    payload_sum: U32,
    len: U32,
    kind: U16,
    payload_type: U16,
    received_ns: I64,
    sequence: U64,
    key: U64,
}

impl Head {
    #[inline]
    fn new(kind: u16, received_ns: i64, sequence: u64, key: u64) -> Self {
        let (received_ns, sequence, key) = (received_ns.into(), sequence.into(), key.into());
        Self { kind: kind.into(), received_ns, sequence, key, ..Self::default() }
    }

    fn sum(&self) -> u32 {
        crc32fast::hash(&self.as_bytes()[size_of::<U32>()..])
    }
}
