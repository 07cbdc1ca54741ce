//! Publishing from other threads than the publisher's.

use tickwire::feed::{Inbox, Tag};

use super::source::source_in;
use crate::boundary::{call, free_shared, given, tw_bytes, tw_status};
use crate::market::tw_tick;

/// A queue to a publisher, for any threads at once, such as those of a broker's library.
pub struct tw_inbox(pub(super) Inbox);

/// Queues a message for the publisher's next poll. After `TW_FULL` or `TW_TOO_LARGE` it counts as
/// lost, and the publisher and every subscriber are told.
#[unsafe(no_mangle)]
#[must_use]
pub extern "C" fn tw_inbox_publish(
    inbox: Option<&tw_inbox>,
    payload_type: u16,
    key: u64,
    payload: tw_bytes,
) -> tw_status {
    let tag = Tag::new(payload_type, key);
    call(|| Ok(given(inbox, "inbox")?.0.try_publish(tag, payload.get("payload")?)?))
}

/// As `tw_inbox_publish`, for a tick under its instrument's key.
#[unsafe(no_mangle)]
#[must_use]
pub unsafe extern "C" fn tw_inbox_publish_tick(
    inbox: Option<&tw_inbox>,
    tick: *const tw_tick,
) -> tw_status {
    call(|| {
        // SAFETY: C promises that the struct has its size.
        let (tag, tick) = unsafe { tw_tick::read(tick) }?;
        Ok(given(inbox, "inbox")?.0.try_publish(tag, tick.encode())?)
    })
}

/// As `tw_publisher_set_source`. It takes effect within a millisecond, if the publisher is polled.
#[unsafe(no_mangle)]
pub extern "C" fn tw_inbox_set_source(inbox: Option<&tw_inbox>, source: u32) -> tw_status {
    call(|| {
        given(inbox, "inbox")?.0.set_source(source_in(source)?);
        Ok(())
    })
}

/// Frees the handle.
#[unsafe(no_mangle)]
pub extern "C" fn tw_inbox_free(inbox: Option<Box<tw_inbox>>) {
    free_shared(inbox);
}
