//! The logic behind `tickwire pingpong` and `tickwire demo`, and latency reports in files.
//!
//! This crate is a part of the `tickwire` program. To build on Tickwire, depend on `tickwire`.

#![forbid(unsafe_code)]

pub mod demo;
mod error;
pub mod pingpong;
pub mod report;

use std::time::Duration;

pub use error::Error;
use tickwire::clock::Time;

/// How long a drill waits for its peer to start.
const PEER_LIMIT: Duration = Duration::from_secs(60);

/// When each message of a fixed-rate run is due. Each is counted from the start, so none drifts.
#[derive(Clone, Copy, Debug)]
struct Schedule {
    start: Time,
    interval_nanos: f64,
}

impl Schedule {
    fn new(start: Time, rate: f64) -> Self {
        Self { start, interval_nanos: 1e9 / rate }
    }

    fn due(self, index: u64) -> Time {
        self.start + Duration::from_nanos((index as f64 * self.interval_nanos) as u64)
    }
}

/// Waits for a client's first connection. Returns false if `stop` was raised first.
fn connect(
    client: &mut tickwire::order::Client,
    stop: &std::sync::atomic::AtomicBool,
) -> Result<bool, Error> {
    let start = std::time::Instant::now();
    while !stop.load(std::sync::atomic::Ordering::Relaxed) {
        client.poll(0, |_, _| {})?;
        if client.is_connected() {
            return Ok(true);
        } else if start.elapsed() > PEER_LIMIT {
            client.wait_connected(Duration::from_secs(1))?;
        }
        std::thread::sleep(Duration::from_millis(1));
    }
    Ok(false)
}
