//! Heartbeats. Their times are all on the publisher's own monotonic clock.

use std::time::Duration;

use zerocopy::little_endian::{U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use super::{HEADER, Stamp, kind, lead};
use crate::feed::Source;

/// The shortest and longest heartbeat intervals.
pub(in crate::feed) const INTERVALS: std::ops::RangeInclusive<Duration> =
    Duration::from_millis(1)..=Duration::from_secs(60);
/// Heartbeat intervals of silence that make a feed stale.
pub(in crate::feed) const MISSED_BEATS: u32 = 5;
/// The interval that a subscriber assumes until a heartbeat states it.
pub(in crate::feed) const ASSUMED_INTERVAL: Duration = Duration::from_secs(1);
/// This many marks keep a heartbeat within the smallest packet.
pub(in crate::feed) const MAX_MARKS: usize = 20;
/// The id of a run whose epoch was configured has this bit. Any other run's id is its epoch.
pub(in crate::feed) const HAS_OWN_EPOCH: u64 = 1 << 63;

/// What a heartbeat or an end says, besides the next sequence.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::feed) struct Beat<'a> {
    /// Rises with each one, so that a late copy cannot bring back an old state.
    pub(in crate::feed) number: u64,
    pub(in crate::feed) epoch: u64,
    /// How long the run had been open when this was sent.
    pub(in crate::feed) age: Duration,
    pub(in crate::feed) interval: Duration,
    /// No message had waited in the inbox for longer than this.
    pub(in crate::feed) backlog: Duration,
    /// How many messages the inbox has refused in this run, and how long ago the last was.
    pub(in crate::feed) refused: u64,
    pub(in crate::feed) refused_ago: Duration,
    pub(in crate::feed) source: Source,
    pub(in crate::feed) ended: bool,
    /// The link showed that another run came before this one.
    pub(in crate::feed) has_predecessor: bool,
    /// The oldest is first.
    pub(in crate::feed) marks: &'a [Mark],
}

/// Where the run stood some time before a heartbeat.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    FromBytes,
    IntoBytes,
    Immutable,
    KnownLayout,
    Unaligned,
)]
#[repr(C)]
pub(in crate::feed) struct Mark {
    ago_micros: U32,
    messages_since: U32,
}

impl Mark {
    pub(in crate::feed) fn new(ago: Duration, messages_since: u64) -> Self {
        let messages_since = u32::try_from(messages_since).unwrap_or(u32::MAX).into();
        Self { ago_micros: micros(ago), messages_since }
    }

    pub(in crate::feed) fn ago(self) -> Duration {
        duration(self.ago_micros)
    }

    /// The next sequence at that time, given the heartbeat's.
    pub(in crate::feed) fn next(self, beat_next: u64) -> u64 {
        beat_next.saturating_sub(self.messages_since.get().into()).max(1)
    }
}

#[derive(FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
struct Fixed {
    number: U64,
    epoch: U64,
    age_nanos: U64,
    refused: U64,
    refused_ago_micros: U32,
    interval_micros: U32,
    backlog_micros: U32,
    source: u8,
    marks: u8,
    flags: u8,
    reserved: u8,
}

fn micros(time: Duration) -> U32 {
    u32::try_from(time.as_micros()).unwrap_or(u32::MAX).into()
}

fn duration(micros: U32) -> Duration {
    Duration::from_micros(micros.get().into())
}

impl<'a> Beat<'a> {
    pub(super) fn decode(bytes: &'a [u8], ended: bool) -> Option<Self> {
        let (fixed, rest) = Fixed::ref_from_prefix(bytes).ok()?;
        let (marks, _added_later) =
            <[Mark]>::ref_from_prefix_with_elems(rest, fixed.marks.into()).ok()?;
        let beat = Self {
            number: fixed.number.get(),
            epoch: fixed.epoch.get(),
            age: Duration::from_nanos(fixed.age_nanos.get()),
            interval: duration(fixed.interval_micros),
            backlog: duration(fixed.backlog_micros),
            refused: fixed.refused.get(),
            refused_ago: duration(fixed.refused_ago_micros),
            source: Source::from_code(fixed.source),
            ended,
            has_predecessor: fixed.flags & 1 == 1,
            marks,
        };
        INTERVALS.contains(&beat.interval).then_some(beat)
    }
}

impl Stamp {
    /// Writes a heartbeat at the front of `buffer`, and returns its length.
    pub(in crate::feed) fn beat(&self, next: u64, beat: &Beat<'_>, buffer: &mut [u8]) -> usize {
        let kind = if beat.ended { kind::END } else { kind::HEARTBEAT };
        let fixed = Fixed {
            number: beat.number.into(),
            epoch: beat.epoch.into(),
            age_nanos: (beat.age.as_nanos() as u64).into(),
            refused: beat.refused.into(),
            refused_ago_micros: micros(beat.refused_ago),
            interval_micros: micros(beat.interval),
            backlog_micros: micros(beat.backlog),
            source: beat.source.code(),
            marks: beat.marks.len() as u8,
            flags: beat.has_predecessor.into(),
            reserved: 0,
        };
        let header = self.header(lead(kind, self.stream), 0, next, 0);
        [header.as_bytes(), fixed.as_bytes(), beat.marks.as_bytes()].iter().fold(0, |len, part| {
            buffer[len..][..part.len()].copy_from_slice(part);
            len + part.len()
        })
    }
}

const _: () =
    assert!(HEADER + size_of::<Fixed>() + MAX_MARKS * size_of::<Mark>() <= super::MIN_PACKET);
