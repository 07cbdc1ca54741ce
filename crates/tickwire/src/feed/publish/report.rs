//! What a publisher tells its caller: events and counters.

use crate::feed::Line;
use crate::link::LinkEvent;
use crate::stats::counters;

/// What [`Publisher::poll`](super::Publisher::poll) lends its callback.
#[derive(Debug)]
#[non_exhaustive]
pub enum PublisherEvent {
    /// A link changed state.
    #[non_exhaustive]
    Link {
        /// Whose link it is.
        line: Line,
        /// The change.
        event: LinkEvent,
    },
}

counters! {
    /// What a publisher has done, as of its last poll.
    pub struct PublisherCounters, LiveCounters {
        /// Messages published.
        published,
        /// Heartbeats sent, announcements of the end included.
        heartbeats,
        /// Times that a message was refused because the link had no room.
        full,
    }
}
