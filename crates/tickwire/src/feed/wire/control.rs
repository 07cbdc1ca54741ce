//! What a subscriber and a recovery service say to each other, apart from messages.

use zerocopy::little_endian::U64;
use zerocopy::{FromBytes, IntoBytes};

use super::{HEADER, Header, Stamp, kind, lead};

/// The longest control packet. Every reliable link carries this much.
pub(in crate::feed) const MAX_CONTROL: usize = 1024;
pub(in crate::feed) const KEYS_PER_PACKET: usize = (MAX_CONTROL - HEADER) / size_of::<U64>();
/// The most keys in a filter.
pub(in crate::feed) const MAX_KEYS: usize = 1 << 16;
/// The most sequences that a subscriber may have asked for and not had an answer to.
pub(in crate::feed) const MAX_UNANSWERED: u64 = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::feed) enum Control<'a> {
    /// A subscriber sets `has_rival` while it hears this run and another at once.
    Keepalive {
        has_rival: bool,
    },
    /// Asks for messages. Each is answered once, in order: by itself, or by a `Gone`.
    Repair {
        first: u64,
        count: u64,
    },
    /// Answers for `count` sequences that are not held. Nothing below `end` is.
    Gone {
        count: u64,
        end: u64,
    },
    /// Adds to the keys that this connection's snapshots are limited to.
    Keys(&'a [U64]),
    /// Asks for a snapshot that covers at least the sequences below `next`.
    Snapshot {
        next: u64,
        is_filtered: bool,
    },
    /// The messages up to `SnapshotEnd` stand for all sequences below `next`.
    SnapshotBegin {
        next: u64,
    },
    SnapshotEnd,
    /// `is_final` if this run will never have one.
    SnapshotRefused {
        is_final: bool,
    },
}

impl<'a> Control<'a> {
    pub(super) fn decode(kind: u8, header: &Header, body: &'a [u8]) -> Option<Self> {
        let (sequence, flag) = (header.sequence.get(), header.detail() & 1 == 1);
        let count = || {
            let count = U64::read_from_prefix(body).ok()?.0.get();
            (1..=MAX_UNANSWERED).contains(&count).then_some(count)
        };
        Some(match kind {
            kind::KEEPALIVE => Self::Keepalive { has_rival: flag },
            kind::REPAIR => Self::Repair { first: sequence, count: count()? },
            kind::GONE => Self::Gone { count: count()?, end: sequence },
            kind::KEYS => Self::Keys(<[U64]>::ref_from_bytes(body).ok()?),
            kind::SNAPSHOT => Self::Snapshot { next: sequence, is_filtered: flag },
            kind::SNAPSHOT_BEGIN => Self::SnapshotBegin { next: sequence },
            kind::SNAPSHOT_END => Self::SnapshotEnd,
            kind::SNAPSHOT_REFUSED => Self::SnapshotRefused { is_final: flag },
            _ => return None,
        })
    }
}

impl Stamp {
    /// Writes a control packet at the front of `buffer`, and returns it.
    pub(in crate::feed) fn control<'a>(
        &self,
        control: Control<'_>,
        buffer: &'a mut [u8; MAX_CONTROL],
    ) -> &'a [u8] {
        let (kind, flag, sequence, body): (_, _, _, &[U64]) = match control {
            Control::Keepalive { has_rival } => (kind::KEEPALIVE, has_rival, 1, &[]),
            Control::Repair { first, count } => (kind::REPAIR, false, first, &[count.into()]),
            Control::Gone { count, end } => (kind::GONE, false, end, &[count.into()]),
            Control::Keys(keys) => (kind::KEYS, false, 1, keys),
            Control::Snapshot { next, is_filtered } => (kind::SNAPSHOT, is_filtered, next, &[]),
            Control::SnapshotBegin { next } => (kind::SNAPSHOT_BEGIN, false, next, &[]),
            Control::SnapshotEnd => (kind::SNAPSHOT_END, false, 1, &[]),
            Control::SnapshotRefused { is_final } => (kind::SNAPSHOT_REFUSED, is_final, 1, &[]),
        };
        let header = self.header(lead(kind, self.stream), flag.into(), sequence, 0);
        let packet = &mut buffer[..HEADER + size_of_val(body)];
        packet[..HEADER].copy_from_slice(header.as_bytes());
        packet[HEADER..].copy_from_slice(body.as_bytes());
        packet
    }
}
