//! A message as the publisher labels it and as the subscriber gets it.

use crate::clock::{Time, Timestamp};

/// What a publisher says about a payload: its type, its key, and when it was due.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tag {
    pub(crate) payload_type: u16,
    pub(crate) key: u64,
    pub(super) due: Option<Time>,
}

impl Tag {
    /// Raw bytes with key 0.
    pub const RAW: Self = Self::new(0, 0);

    /// Labels a payload. Type 0 is raw bytes, 1 to 255 are Tickwire's, and 256 and up are yours.
    /// The key is yours too, and usually names an instrument.
    #[inline]
    pub const fn new(payload_type: u16, key: u64) -> Self {
        Self { payload_type, key, due: None }
    }

    /// Makes latency count from `due` instead of from the call, so that a late send shows.
    #[inline]
    #[must_use]
    pub const fn with_due(mut self, due: Time) -> Self {
        self.due = Some(due);
        self
    }
}

/// One message, lent to a subscriber's callback.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Message<'a> {
    /// Its place in the publisher's run, from 1.
    pub sequence: u64,
    /// The type in the publisher's [`Tag`].
    pub payload_type: u16,
    /// The key in the publisher's [`Tag`].
    pub key: u64,
    /// The bytes, at no particular alignment.
    pub payload: &'a [u8],
    /// When it was sent or due, by the publisher's clock. `None` if the publisher has latency off.
    pub sent: Option<Timestamp>,
    /// When the card received it, on this host's clock. `None` if the link does not say, or if the
    /// message did not come live.
    pub received: Option<Time>,
    /// How it got here.
    pub origin: Origin,
    /// Whether a later message with the same key has already been delivered. Only
    /// [`Delivery::NewestFirst`](super::Delivery::NewestFirst) lets that happen.
    pub is_superseded: bool,
}

/// How a message reached its subscriber.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Origin {
    /// On line A or line B.
    Live,
    /// From the publisher's history.
    Repair,
    /// As part of a snapshot. Its sequence is the last one that the snapshot covers.
    Snapshot,
    /// From an archive, which does not keep the time at which it was sent.
    Archive,
}

impl<'a> Message<'a> {
    /// A message as the wire has it, where a time of zero means none.
    #[inline]
    pub(super) fn new(sequence: u64, tag: Tag, sent: i64, payload: &'a [u8]) -> Self {
        let sent = (sent != 0).then_some(Timestamp::from_nanos(sent));
        let Tag { payload_type, key, .. } = tag;
        Self {
            sequence,
            payload_type,
            key,
            payload,
            sent,
            received: None,
            origin: Origin::Live,
            is_superseded: false,
        }
    }

    #[inline]
    pub(super) fn tag(&self) -> Tag {
        Tag::new(self.payload_type, self.key)
    }

    #[inline]
    pub(super) fn sent_nanos(&self) -> i64 {
        self.sent.map_or(0, Timestamp::as_nanos)
    }

    /// The same message with its payload somewhere else.
    #[inline]
    pub(super) fn with_payload(self, payload: &[u8]) -> Message<'_> {
        let Self { sequence, payload_type, key, sent, received, origin, is_superseded, payload: _ } =
            self;
        Message { sequence, payload_type, key, payload, sent, received, origin, is_superseded }
    }
}

/// The state of whatever the publisher gets its data from, as its application reports it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Source {
    /// Data is flowing, or would if the market moved.
    #[default]
    Live,
    /// The market is closed, so silence is expected.
    Closed,
    /// The publisher has lost its upstream, so silence means nothing.
    Down,
}

impl Source {
    pub(super) fn code(self) -> u8 {
        match self {
            Self::Live => 0,
            Self::Closed => 1,
            Self::Down => 2,
        }
    }

    /// A state that this build does not know must not look well.
    pub(super) fn from_code(code: u8) -> Self {
        [Self::Live, Self::Closed].into_iter().find(|it| it.code() == code).unwrap_or(Self::Down)
    }
}
