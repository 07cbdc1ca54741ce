//! What a subscriber counts.

use crate::stats::counters;

counters! {
    /// What a subscriber has seen, as of its last poll.
    pub struct SubscriberCounters, LiveCounters {
        /// Messages delivered.
        delivered,
        /// Messages reported lost.
        lost,
        /// Gaps reported.
        gaps,
        /// Messages that the recovery service supplied.
        recovered,
        /// Messages that came after a later one, in time to be delivered.
        reordered,
        /// Messages dropped because their sequence was already accounted for.
        duplicates,
        /// Times that the feed went stale.
        stale,
        /// Times that a new run of the publisher was followed.
        restarts,
        /// Packets of a run that is not being followed.
        other_epoch,
        /// Packets of another stream.
        other_stream,
        /// Packets of another protocol, wire version or kind.
        foreign,
        /// Packets that were cut short, or claimed something impossible.
        malformed,
        /// Times that the receive ring ran dry, or packets that a full socket dropped.
        ring_dry,
        /// Times that the publisher lapped this reader on shared memory.
        lapped,
    }
}
