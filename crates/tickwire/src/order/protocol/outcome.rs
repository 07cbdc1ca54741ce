//! The one outcome of a request.

use std::fmt;

use crate::market::ReportKind;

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
