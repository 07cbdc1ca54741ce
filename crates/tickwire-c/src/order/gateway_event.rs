//! What a gateway tells its caller.

use std::ffi::c_char;

use tickwire::order::GatewayEvent;

use crate::boundary::{EventText, NO_TEXT, tw_text};

/// What a gateway's event says. None of it needs an answer.
#[repr(u32)]
pub enum tw_gateway_event_kind {
    /// An event that has no kind of its own. Its `text` says what happened.
    TW_GATEWAY_OTHER = 0,
    /// Request `id` of `session` has been sent to the venue, held or refused.
    TW_GATEWAY_REQUEST = 1,
    /// A `session` logged in.
    TW_GATEWAY_LOGGED_IN = 2,
    /// The connection of a `session` ended.
    TW_GATEWAY_LOGGED_OUT = 3,
    /// A login was refused.
    TW_GATEWAY_LOGIN_REFUSED = 4,
    /// The venue has logged in, and orders go to it.
    TW_GATEWAY_VENUE_READY = 5,
    /// The venue has lost its connection, and orders are held.
    TW_GATEWAY_VENUE_DOWN = 6,
    /// The gateway has `count` orders left to cancel.
    TW_GATEWAY_CANCELS_LEFT = 7,
    /// The journal's disk is full, and new orders are rejected.
    TW_GATEWAY_JOURNAL_FULL = 8,
    /// The journal has room again.
    TW_GATEWAY_JOURNAL_FREED = 9,
}

use tw_gateway_event_kind::*;

/// A gateway's event. A field that its kind does not name is 0 or empty.
#[repr(C)]
pub struct tw_gateway_event {
    kind: tw_gateway_event_kind,
    session: tw_text,
    id: u64,
    count: usize,
    /// The event in words, for a log. It is empty for a request.
    text: *const c_char,
}

#[inline(always)]
pub(super) fn deliver(event: GatewayEvent<'_>, handler: impl FnOnce(&tw_gateway_event)) {
    let GatewayEvent::Request { session, id, .. } = event else {
        return deliver_rare(event, handler);
    };
    let session = tw_text::lend(session);
    handler(&tw_gateway_event { kind: TW_GATEWAY_REQUEST, session, id, count: 0, text: NO_TEXT });
}

#[cold]
fn deliver_rare(event: GatewayEvent<'_>, handler: impl FnOnce(&tw_gateway_event)) {
    let (kind, session, count) = match event {
        GatewayEvent::LoggedIn { session, .. } => (TW_GATEWAY_LOGGED_IN, session, 0),
        GatewayEvent::LoggedOut { session, .. } => (TW_GATEWAY_LOGGED_OUT, session, 0),
        GatewayEvent::LoginRefused { .. } => (TW_GATEWAY_LOGIN_REFUSED, "", 0),
        GatewayEvent::VenueReady { .. } => (TW_GATEWAY_VENUE_READY, "", 0),
        GatewayEvent::VenueDown { .. } => (TW_GATEWAY_VENUE_DOWN, "", 0),
        GatewayEvent::CancelsLeft { orders, .. } => (TW_GATEWAY_CANCELS_LEFT, "", orders),
        GatewayEvent::JournalFull => (TW_GATEWAY_JOURNAL_FULL, "", 0),
        GatewayEvent::JournalFreed => (TW_GATEWAY_JOURNAL_FREED, "", 0),
        _ => (TW_GATEWAY_OTHER, "", 0),
    };
    let (session, text) = (tw_text::lend(session), EventText::of(format_args!("{event:?}")));
    handler(&tw_gateway_event { kind, session, id: 0, count, text: text.as_ptr() });
}
