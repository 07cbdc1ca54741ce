//! What a session tells its caller, and what it counts.

use std::fmt;
use std::ops::RangeInclusive;

use crate::link::{Disconnect, Peer};
use crate::market::{Execution, ReportKind};
use crate::stats::counters;

/// What became of an order, a cancel or a replace. Each has exactly one outcome.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Outcome {
    /// The venue took it.
    Accepted,
    /// The gateway or the venue refused it. The report names the rule.
    Rejected,
    /// It never reached the venue and never will, so it is safe to send again.
    NotApplied,
    /// It may have reached the venue. Do not send it again: a later report settles it.
    InDoubt,
}

impl Outcome {
    /// Its name in lower case, such as `not_applied`.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Accepted => "accepted",
            Self::Rejected => "rejected",
            Self::NotApplied => "not_applied",
            Self::InDoubt => "in_doubt",
        }
    }

    /// A kind that this build does not know leaves the request in doubt.
    #[inline]
    pub(crate) const fn of_report(kind: ReportKind) -> Self {
        use ReportKind as Kind;
        match kind {
            Kind::ACCEPTED | Kind::CANCELLED | Kind::REPLACED => Self::Accepted,
            Kind::REJECTED | Kind::CANCEL_REJECTED | Kind::REPLACE_REJECTED => Self::Rejected,
            Kind::NOT_APPLIED => Self::NotApplied,
            _ => Self::InDoubt,
        }
    }

    pub(crate) const fn of_void(in_doubt: bool) -> Self {
        if in_doubt { Self::InDoubt } else { Self::NotApplied }
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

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
