//! A private network, so that a test's multicast reaches nothing else.

#![allow(unsafe_code)]

use std::process::Command;

/// Moves this thread, and the threads and processes that it starts, into a new network namespace
/// that has only loopback. A child of [`Process::rerun`](crate::Process::rerun) stays in its parent's.
pub fn enter_network_namespace() {
    if crate::role().is_some() {
        return;
    }
    // SAFETY: it takes no pointer, and `CLONE_NEWNET` leaves descriptors and memory shared.
    let status = unsafe { libc::unshare(libc::CLONE_NEWNET) };
    assert_eq!(status, 0, "cannot make a network namespace: {}", std::io::Error::last_os_error());
    let up = Command::new("ip").args(["link", "set", "lo", "up", "multicast", "on"]).status();
    assert!(up.expect("iproute2 is installed").success());
}
