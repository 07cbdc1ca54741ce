//! The four bytes before each order and report, which let a reader skip what it does not know.

use zerocopy::FromBytes;

use crate::market::MarketError;

pub(super) const HEAD_LEN: usize = 4;

pub(super) const NEW: u8 = 1;
pub(super) const CANCEL: u8 = 2;
pub(super) const REPLACE: u8 = 3;
pub(super) const REPORT: u8 = 16;

/// A payload in its parts: a struct, a reason, and the venue's own bytes.
pub(super) struct Envelope<'a> {
    pub(super) kind: u8,
    pub(super) fields: &'a [u8],
    /// At most 255 bytes.
    pub(super) reason: &'a [u8],
    pub(super) venue: &'a [u8],
}

impl<'a> Envelope<'a> {
    #[inline(always)]
    pub(super) fn len(&self) -> usize {
        HEAD_LEN + self.fields.len() + self.reason.len() + self.venue.len()
    }

    /// Always inlined, so that the struct is copied at its known size.
    #[inline(always)]
    pub(super) fn write(&self, buffer: &mut [u8]) -> usize {
        let [low, high] = (self.fields.len() as u16).to_le_bytes();
        let (head, rest) = buffer[..self.len()].split_at_mut(HEAD_LEN);
        head.copy_from_slice(&[self.kind, self.reason.len() as u8, low, high]);
        let (fields, rest) = rest.split_at_mut(self.fields.len());
        fields.copy_from_slice(self.fields);
        if !rest.is_empty() {
            let (reason, venue) = rest.split_at_mut(self.reason.len());
            reason.copy_from_slice(self.reason);
            venue.copy_from_slice(self.venue);
        }
        self.len()
    }

    #[inline]
    pub(super) fn read(bytes: &'a [u8], payload: &'static str) -> Result<Self, MarketError> {
        let short = |needed| MarketError::Short { payload, len: bytes.len(), needed };
        let Some((&[kind, reason_len, low, high], rest)) = bytes.split_first_chunk() else {
            return Err(short(HEAD_LEN));
        };
        let fields_len = usize::from(u16::from_le_bytes([low, high]));
        let known_len = fields_len + usize::from(reason_len);
        let Some((known, venue)) = rest.split_at_checked(known_len) else {
            return Err(short(HEAD_LEN + known_len));
        };
        let (fields, reason) = known.split_at(fields_len);
        Ok(Self { kind, fields, reason, venue })
    }

    /// The struct at the start of the fields. A newer sender's fields follow it.
    #[inline]
    pub(super) fn fields<T: FromBytes>(&self, payload: &'static str) -> Result<T, MarketError> {
        match T::read_from_prefix(self.fields) {
            Ok((fields, _)) => Ok(fields),
            Err(_) => Err(self.short(payload, size_of::<T>())),
        }
    }

    #[cold]
    pub(super) fn short(&self, payload: &'static str, needed: usize) -> MarketError {
        MarketError::Short { payload, len: HEAD_LEN + self.fields.len(), needed: HEAD_LEN + needed }
    }
}
