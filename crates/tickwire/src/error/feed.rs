//! Faults of the feed layer.

/// A fault of the feed layer.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum FeedError {
    /// [`Publisher::close`](crate::feed::Publisher::close) ran out of time.
    #[error(
        "the link had no room to announce the end of the feed, so subscribers will see it go \
         stale: check the link"
    )]
    #[non_exhaustive]
    EndNotAnnounced,
    /// A subscriber's recovery endpoint belongs to another feed.
    #[error("{endpoint} repairs another stream than {stream}: check the recovery endpoint")]
    #[non_exhaustive]
    OtherStream {
        /// The recovery endpoint.
        endpoint: String,
        /// The subscriber's stream.
        stream: u16,
    },
    /// A subscriber's recovery endpoint has its stream, but belongs to another publisher.
    #[error("{endpoint} repairs another publisher than the one heard: check the recovery endpoint")]
    #[non_exhaustive]
    OtherPublisher {
        /// The recovery endpoint.
        endpoint: String,
    },
}

/// Why a feed is not fit to trade on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Fault {
    /// Messages are missing, or were lost and nothing has made up for them.
    #[error("the feed has a gap")]
    Gap,
    /// The feed has not been heard yet, has fallen silent or has ended, or its subscriber is
    /// further behind than the stale time, is catching up from an archive, is not being polled
    /// or is gone.
    #[error("the feed is stale")]
    Stale,
    /// The publisher says that its source is down.
    #[error("the feed's source is down")]
    SourceDown,
    /// Two live publishers are sending on the feed's stream.
    #[error("the feed has two publishers")]
    TwoPublishers,
}
