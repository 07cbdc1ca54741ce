//! An allocator that counts, to show that a hot path does not use it.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

thread_local! {
    static CALLS: Cell<u64> = const { Cell::new(0) };
}

/// The system's allocator, counting each thread's calls. Declare it as `#[global_allocator]`.
#[derive(Debug)]
pub struct CountingAllocator;

// SAFETY: it passes every call on to `System`.
unsafe impl GlobalAlloc for CountingAllocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        CALLS.set(CALLS.get() + 1);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        CALLS.set(CALLS.get() + 1);
        // SAFETY: the caller's promise.
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        CALLS.set(CALLS.get() + 1);
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(pointer, layout) }
    }
}

/// How many times this thread allocates or frees during `work`.
///
/// It panics if [`CountingAllocator`] is not the program's allocator.
pub fn allocations_in(work: impl FnOnce()) -> u64 {
    let before_probe = CALLS.get();
    drop(std::hint::black_box(Box::new(0)));
    let before = CALLS.get();
    assert!(before > before_probe, "CountingAllocator is not the #[global_allocator]");
    work();
    CALLS.get() - before
}
