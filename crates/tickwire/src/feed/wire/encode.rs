//! Writing packets.

use zerocopy::IntoBytes;

use super::{
    DETAIL_SHIFT, HEADER, Header, MAX_BATCH, MESSAGE_HEAD, MessageHead, RecordHead, kind, lead,
};
use crate::feed::Tag;

/// The words that every packet of one run shares, worked out once.
#[derive(Clone, Copy, Debug)]
pub(in crate::feed) struct Stamp {
    pub(super) message_lead: u64,
    /// The id of the run, which no other run shares.
    pub(in crate::feed) run: u64,
    pub(in crate::feed) stream: u16,
}

impl Stamp {
    pub(in crate::feed) const fn new(stream: u16, run: u64) -> Self {
        Self { message_lead: lead(kind::MESSAGE, stream), run, stream }
    }

    #[inline]
    pub(super) fn header(&self, lead: u64, detail: u16, sequence: u64, sent: i64) -> Header {
        Header {
            lead: (lead | u64::from(detail) << DETAIL_SHIFT).into(),
            run: self.run.into(),
            sequence: sequence.into(),
            sent: sent.into(),
        }
    }

    /// Writes the head of a one-message packet, and returns the part that is the payload's.
    #[inline]
    pub(in crate::feed) fn message<'a>(
        &self,
        packet: &'a mut [u8],
        sequence: u64,
        tag: Tag,
        sent: i64,
    ) -> &'a mut [u8] {
        let header = self.header(self.message_lead, tag.payload_type, sequence, sent);
        let (head, payload) = packet.split_at_mut(MESSAGE_HEAD);
        head.copy_from_slice(MessageHead { header, key: tag.key.into() }.as_bytes());
        payload
    }
}

/// A packet of several messages, part-way through being written.
#[derive(Debug)]
pub(in crate::feed) struct Batch<'a> {
    packet: &'a mut [u8],
    len: usize,
    count: usize,
}

impl<'a> Batch<'a> {
    /// Starts a batch that may fill `packet`, which is at most `MAX_PACKET` bytes long.
    #[inline]
    pub(in crate::feed) fn new(packet: &'a mut [u8]) -> Self {
        Self { packet, len: HEADER, count: 0 }
    }

    /// Adds a message, unless the packet is full.
    #[inline]
    pub(in crate::feed) fn push(&mut self, tag: Tag, payload: &[u8]) -> bool {
        let end = self.len + size_of::<RecordHead>() + payload.len();
        let Some(record) = self.packet.get_mut(self.len..end).filter(|_| self.count < MAX_BATCH)
        else {
            return false;
        };
        let head = RecordHead {
            key: tag.key.into(),
            payload_type: tag.payload_type.into(),
            len: (payload.len() as u16).into(),
        };
        let (front, back) = record.split_at_mut(size_of::<RecordHead>());
        front.copy_from_slice(head.as_bytes());
        back.copy_from_slice(payload);
        (self.len, self.count) = (end, self.count + 1);
        true
    }

    /// Writes the header, and returns the packet's length and how many messages it holds.
    #[inline]
    pub(in crate::feed) fn finish(self, stamp: &Stamp, first: u64, sent: i64) -> (usize, usize) {
        let header = stamp.header(lead(kind::BATCH, stamp.stream), self.count as u16, first, sent);
        self.packet[..HEADER].copy_from_slice(header.as_bytes());
        (self.len, self.count)
    }
}
