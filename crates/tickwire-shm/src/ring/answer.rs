//! Gets the cell for an answer ready while the question is still being read.
//!
//! A waiting reader holds the line that the writer fills next, so a send starts by taking it back.
//! A thread that has sent and then receives is likely to send again. Taking the line as the message
//! arrives overlaps that transfer with the caller's work. It is done once for each send, so a
//! thread that only listens disturbs nobody.

use std::cell::Cell;
use std::ptr;

use crate::cpu::prefetch_to_write;

thread_local! {
    /// The next message's first cell, or null, and its second if the last one had two. They are only
    /// ever prefetched, so they may outlive their ring.
    static FIRST: Cell<*const ()> = const { Cell::new(ptr::null()) };
    static SECOND: Cell<*const ()> = const { Cell::new(ptr::null()) };
}

#[inline(always)]
pub(super) fn expect_in<T>(first: &T, second: &T) {
    FIRST.set(ptr::from_ref(first).cast());
    SECOND.set(ptr::from_ref(second).cast());
}

#[inline(always)]
pub(super) fn prepare() {
    let first = FIRST.get();
    if !first.is_null() {
        prefetch_to_write(first);
        prefetch_to_write(SECOND.get());
        FIRST.set(ptr::null());
    }
}
