//! Support for the tests that span crates, processes and hosts.

mod allocations;
mod namespace;
mod process;

use std::net::TcpListener;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

pub use allocations::{CountingAllocator, allocations_in};
pub use namespace::enter_network_namespace;
pub use process::{Process, role};

/// Compiles and runs the Rust blocks of the README.
#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
struct Readme;

/// How long a test waits for anything. It is long, because machines under load are slow.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Calls `step` until it gives a value, and panics after [`PATIENCE`]. It does not allocate.
#[track_caller]
pub fn wait_for<T>(what: &str, mut step: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(value) = step() {
            return value;
        }
        assert!(start.elapsed() < PATIENCE, "gave up waiting for {what}");
        std::thread::yield_now();
    }
}

/// Calls `step` until it is true, and panics after [`PATIENCE`].
#[track_caller]
pub fn wait_until(what: &str, mut step: impl FnMut() -> bool) {
    wait_for(what, || step().then_some(()));
}

/// A `shm://` endpoint that no other test uses.
pub fn shm_url() -> String {
    static COUNT: AtomicU32 = AtomicU32::new(0);
    format!("shm://test-{}-{}", std::process::id(), COUNT.fetch_add(1, Relaxed))
}

/// A port that was free on loopback a moment ago.
pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").and_then(|it| it.local_addr()).expect("a free port").port()
}

/// The address of the RDMA device under test.
pub fn rdma_address() -> String {
    std::env::var("TICKWIRE_TEST_ADDRESS")
        .expect("TICKWIRE_TEST_ADDRESS names the device's address")
}
