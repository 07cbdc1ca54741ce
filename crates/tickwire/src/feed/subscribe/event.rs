//! What a subscriber tells its caller.

use crate::feed::{Line, Message, Source};
use crate::link::LinkEvent;

/// What [`Subscriber::poll`](super::Subscriber::poll) lends its callback.
///
/// Within a run, each sequence from the first up to the highest heard of comes exactly once: as a
/// message, or inside a gap.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Event<'a> {
    /// A message.
    Message(Message<'a>),
    /// These messages are lost, and will never be delivered.
    #[non_exhaustive]
    Gap {
        /// The first lost sequence.
        first: u64,
        /// How many were lost.
        count: u64,
    },
    /// The subscriber has heard its feed for the first time.
    #[non_exhaustive]
    Started {
        /// The publisher's run.
        epoch: u64,
        /// The first sequence that will be accounted for.
        first: u64,
    },
    /// The publisher restarted, or a standby took over. Sequences begin again at 1.
    #[non_exhaustive]
    Restarted {
        /// The new run.
        epoch: u64,
        /// The old run may have sent messages from this sequence on. `None` if it ended cleanly.
        unknown_from: Option<u64>,
    },
    /// Nothing has been heard for five heartbeat intervals.
    #[non_exhaustive]
    Stale {
        /// The publisher may have sent messages from this sequence on.
        unknown_from: u64,
    },
    /// A stale feed has been heard again.
    Resumed,
    /// The publisher reports a change in its source, which is live until it says otherwise.
    Source(Source),
    /// The publisher ended the feed, and all its sequences have been accounted for.
    #[non_exhaustive]
    Ended {
        /// The run's last sequence, or 0 if it had no message.
        last: u64,
    },
    /// A link changed state.
    #[non_exhaustive]
    Link {
        /// Whose link it is.
        line: Line,
        /// The change.
        event: LinkEvent,
    },
}

/// The caller's callback, and how many more events it will take in this poll.
pub(super) struct Outlet<'a> {
    pub(super) room: usize,
    pub(super) callback: &'a mut dyn FnMut(Event<'_>),
}

impl Outlet<'_> {
    /// The caller has checked that there is room.
    #[inline]
    pub(super) fn emit(&mut self, event: Event<'_>) {
        self.room -= 1;
        (self.callback)(event);
    }
}
