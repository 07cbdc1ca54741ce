//! What a session tells its caller, and what it counts.

use std::ops::RangeInclusive;

use crate::link::{Disconnect, Peer};
use crate::market::Execution;
use crate::order::protocol::{Outcome, TradingState};
use crate::stats::counters;

/// What [`Session::poll`](super::Session::poll) delivers.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SessionEvent<'a> {
    /// The one outcome of a request. If a report gave it, that report is the next event.
    #[non_exhaustive]
    Outcome {
        /// The request.
        id: u64,
        /// What became of it.
        outcome: Outcome,
        /// Whether an earlier client of this session sent it, such as this program before a restart.
        earlier: bool,
    },
    /// Something happened to an order.
    #[non_exhaustive]
    Report {
        /// Its place in the gateway's journal, to pass to
        /// [`resume_after`](super::SessionBuilder::resume_after). Sequences rise, with gaps.
        /// A rejection that a full disk kept out of the journal repeats the last one.
        sequence: u64,
        /// The report, with its reason and the venue's bytes.
        execution: &'a Execution<'a>,
    },
    /// An earlier client of this session may have sent requests with some of these ids, and the
    /// journal has none of them.
    #[non_exhaustive]
    Unused {
        /// The ids.
        ids: RangeInclusive<u64>,
        /// What became of any that it did send.
        outcome: Outcome,
    },
    /// The session's positions and orders. It includes the reports that came before it and none
    /// that come after, so it takes the place of what the program has added up.
    ///
    /// It comes before each `Ready`, and again whenever something changes that no report tells of:
    /// the venue goes down or logs in, the venue gives another position, the day rolls or the
    /// limits change.
    State(&'a TradingState),
    /// The venue is not logged in, so the gateway holds new orders for a while and then rejects
    /// them. It also comes before a `Ready` that finds the venue down.
    #[non_exhaustive]
    VenueDown,
    /// The venue has logged in after a `VenueDown`. The last `State` has its positions.
    #[non_exhaustive]
    VenueReady,
    /// The session has logged in and has had every report that it missed. Orders can be sent.
    #[non_exhaustive]
    Ready {
        /// The gateway.
        peer: Peer,
    },
    /// The connection ended, and the session is making another. Requests in flight get their
    /// outcomes once it has.
    #[non_exhaustive]
    Disconnected {
        /// Why.
        cause: Disconnect,
    },
}

counters! {
    /// What a [`Session`](super::Session) has done.
    pub struct SessionCounters, Cells {
        /// Orders, cancels and replaces sent.
        requests,
        /// Requests that were rejected.
        rejected,
        /// Requests that were not applied.
        not_applied,
        /// Requests that ended in doubt.
        in_doubt,
        /// Orders and replaces that a feed guard stopped.
        guarded,
        /// Reports received.
        reports,
        /// Logins made.
        logins,
    }
}
