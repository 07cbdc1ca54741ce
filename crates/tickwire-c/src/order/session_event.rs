//! What a session tells its caller.

use std::ffi::c_char;

use tickwire::order::{Outcome, SessionEvent};

use super::trading_state::tw_trading_state;
use crate::boundary::{EventText, NO_TEXT};
use crate::market::tw_report;

/// What became of an order, a cancel or a replace. Each has exactly one outcome.
#[repr(u32)]
pub enum tw_outcome {
    /// The event has no outcome.
    TW_OUTCOME_NONE = 0,
    /// The venue took it.
    TW_OUTCOME_ACCEPTED = 1,
    /// The gateway or the venue refused it. The report names the rule.
    TW_OUTCOME_REJECTED = 2,
    /// It never reached the venue and never will, so it is safe to send again.
    TW_OUTCOME_NOT_APPLIED = 3,
    /// It may have reached the venue. Do not send it again: a later report settles it.
    TW_OUTCOME_IN_DOUBT = 4,
}

impl From<Outcome> for tw_outcome {
    #[inline(always)]
    fn from(outcome: Outcome) -> Self {
        match outcome {
            Outcome::Accepted => Self::TW_OUTCOME_ACCEPTED,
            Outcome::Rejected => Self::TW_OUTCOME_REJECTED,
            Outcome::NotApplied => Self::TW_OUTCOME_NOT_APPLIED,
            _ => Self::TW_OUTCOME_IN_DOUBT,
        }
    }
}

/// What a session's event says.
#[repr(u32)]
pub enum tw_session_event_kind {
    /// An event that has no kind of its own. Its `text` says what happened.
    TW_SESSION_OTHER = 0,
    /// The one `outcome` of request `id`. If a report gave it, that report is the next event.
    TW_SESSION_OUTCOME = 1,
    /// A `report` about an order, with its `sequence` in the gateway's journal.
    TW_SESSION_REPORT = 2,
    /// An earlier client of this session may have sent requests from `id` to `last_id`, and the
    /// journal has none of them. Any that it did send have this `outcome`.
    TW_SESSION_UNUSED = 3,
    /// The session has logged in and has had every report that it missed. Orders can be sent.
    TW_SESSION_READY = 4,
    /// The connection ended, and the session is making another.
    TW_SESSION_DISCONNECTED = 5,
    /// The session's `state` as of `sequence`, with `trading_day` and `is_venue_ready`. It includes
    /// the reports that came before it, and none that come after. It comes before each
    /// `TW_SESSION_READY`, and again when something changes that no report tells of.
    TW_SESSION_STATE = 6,
    /// The venue is not logged in. It also comes before a `TW_SESSION_READY` that finds it so.
    TW_SESSION_VENUE_DOWN = 7,
    /// The venue has logged in after that. The last state has its positions.
    TW_SESSION_VENUE_READY = 8,
}

use tw_session_event_kind::*;

/// A session's event. A field that its kind does not name is 0 or null.
#[repr(C)]
pub struct tw_session_event {
    kind: tw_session_event_kind,
    outcome: tw_outcome,
    id: u64,
    last_id: u64,
    sequence: u64,
    report: *const tw_report,
    /// The event in words, for a log. It is empty for an outcome or a report.
    text: *const c_char,
    /// Whether an outcome is of a request that an earlier client of this session sent.
    earlier: bool,
    is_venue_ready: bool,
    /// As `YYYYMMDD`, or 0 if the gateway has not been told it.
    trading_day: u32,
    state: *const tw_trading_state,
}

const BLANK: tw_session_event = tw_session_event {
    kind: TW_SESSION_OTHER,
    outcome: tw_outcome::TW_OUTCOME_NONE,
    id: 0,
    last_id: 0,
    sequence: 0,
    report: std::ptr::null(),
    text: NO_TEXT,
    earlier: false,
    is_venue_ready: false,
    trading_day: 0,
    state: std::ptr::null(),
};

#[inline(always)]
pub(super) fn deliver(event: SessionEvent<'_>, handler: impl FnOnce(&tw_session_event)) {
    match event {
        SessionEvent::Outcome { id, outcome, earlier, .. } => {
            let (kind, outcome) = (TW_SESSION_OUTCOME, outcome.into());
            handler(&tw_session_event { kind, id, outcome, earlier, ..BLANK });
        }
        SessionEvent::Report { sequence, execution, .. } => {
            let report = &tw_report::lend(execution);
            handler(&tw_session_event { kind: TW_SESSION_REPORT, sequence, report, ..BLANK });
        }
        _ => deliver_rare(event, handler),
    }
}

#[cold]
fn deliver_rare(event: SessionEvent<'_>, handler: impl FnOnce(&tw_session_event)) {
    let text = EventText::of(format_args!("{event:?}"));
    let mut it = tw_session_event { text: text.as_ptr(), ..BLANK };
    let copy;
    match event {
        SessionEvent::State(state) => {
            copy = tw_trading_state(state.clone());
            (it.kind, it.sequence, it.state) = (TW_SESSION_STATE, state.sequence, &raw const copy);
            (it.is_venue_ready, it.trading_day) =
                (state.is_venue_ready(), state.trading_day.yyyymmdd());
        }
        SessionEvent::VenueDown { .. } => it.kind = TW_SESSION_VENUE_DOWN,
        SessionEvent::VenueReady { .. } => it.kind = TW_SESSION_VENUE_READY,
        SessionEvent::Unused { ids, outcome, .. } => {
            (it.kind, it.outcome) = (TW_SESSION_UNUSED, outcome.into());
            (it.id, it.last_id) = ids.into_inner();
        }
        SessionEvent::Ready { .. } => it.kind = TW_SESSION_READY,
        SessionEvent::Disconnected { .. } => it.kind = TW_SESSION_DISCONNECTED,
        _ => {}
    }
    handler(&it);
}
