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
    /// Only ever prefetched, so it may outlive its ring.
    static NEXT_CELL: Cell<*const ()> = const { Cell::new(ptr::null()) };
}

#[inline(always)]
pub(super) fn expect_in<T>(cell: &T) {
    NEXT_CELL.set(ptr::from_ref(cell).cast());
}

#[inline(always)]
pub(super) fn prepare() {
    let cell = NEXT_CELL.get();
    if !cell.is_null() {
        prefetch_to_write(cell);
        NEXT_CELL.set(ptr::null());
    }
}
