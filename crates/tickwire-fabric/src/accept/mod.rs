//! Measures the path between two hosts, and judges it against limits and a baseline.
//!
//! ```no_run
//! use tickwire_fabric::accept::{Accept, Limits, Report};
//!
//! // The other host runs `Accept::new().serve(url)`.
//! let url = "rdma://192.0.2.2:7000?sl=2&pkey=0x0020";
//! let report = Accept::new().measure(url)?;
//! for check in Limits::for_url(url).baseline(Report::open("before.toml")?, 25).judge(&report) {
//!     println!("{} {}: {}", check.status, check.name, check.found);
//! }
//! # Ok::<(), tickwire_fabric::Error>(())
//! ```

mod host;
mod judge;
mod measure;
mod report;
mod serve;
mod wire;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

pub use judge::Limits;
pub use report::Report;
use tickwire::thread::Idle;

use crate::Error;

const MAX_PHASE: Duration = Duration::from_secs(600);

/// One side of an acceptance test. It runs on the caller's thread, which should be pinned.
#[derive(Clone, Debug)]
#[must_use]
pub struct Accept {
    feed: Option<String>,
    phase: Duration,
    flood_rate: u32,
    idle: Idle,
    stop: Arc<AtomicBool>,
}

impl Default for Accept {
    fn default() -> Self {
        let phase = Duration::from_secs(2);
        Self { feed: None, phase, flood_rate: 500_000, idle: Idle::Spin, stop: Arc::default() }
    }
}

impl Accept {
    /// A test with the default settings, and no feed.
    pub fn new() -> Self {
        Self::default()
    }

    /// This side's URL for the feed that the server floods. Without one on both sides, multicast
    /// loss and latency under a flood are not measured.
    pub fn feed(mut self, url: impl Into<String>) -> Self {
        self.feed = Some(url.into());
        self
    }

    /// How long each of the three measurements lasts, from 0.1 to 600 seconds. The default is 2.
    pub fn phase(mut self, duration: Duration) -> Self {
        self.phase = duration;
        self
    }

    /// How many messages of 256 bytes a second the flood has. The default is 500,000.
    pub fn flood_rate(mut self, per_second: u32) -> Self {
        self.flood_rate = per_second;
        self
    }

    /// What the loop does when it has no work. The default is to spin.
    pub fn idle(mut self, idle: Idle) -> Self {
        self.idle = idle;
        self
    }

    /// Ends the test with [`Error::Stopped`] when the flag is set.
    pub fn stop_flag(mut self, flag: Arc<AtomicBool>) -> Self {
        self.stop = flag;
        self
    }

    /// Answers one measuring side at `url`, and returns when that has finished.
    ///
    /// # Errors
    /// An endpoint cannot be opened, or the measuring side left before the end.
    pub fn serve(&self, url: &str) -> Result<(), Error> {
        serve::run(self, &with_room_for_bulk(url))
    }

    /// Measures against the serving side at `url`, which may start up to a minute later.
    ///
    /// # Errors
    /// A setting is out of range, an endpoint cannot be opened, or the other side failed.
    pub fn measure(&self, url: &str) -> Result<Report, Error> {
        if !(Duration::from_millis(100)..=MAX_PHASE).contains(&self.phase) {
            let phase = self.phase;
            return Err(Error::Option(format!(
                "a phase of {phase:?} is not from 0.1 to 600 seconds"
            )));
        }
        if self.flood_rate == 0 {
            return Err(Error::Option("a flood needs at least 1 message a second".to_owned()));
        }
        measure::run(self, &with_room_for_bulk(url))
    }

    #[inline]
    fn check_stop(&self) -> Result<(), Error> {
        if self.stop.load(Ordering::Relaxed) { Err(Error::Stopped) } else { Ok(()) }
    }
}

/// An RDMA link is sized for orders unless its URL says otherwise, and bandwidth needs more.
fn with_room_for_bulk(url: &str) -> String {
    let is_sized = url.contains("max-len=") || url.contains("depth=");
    match url.starts_with("rdma://") && url.contains('?') && !is_sized {
        true => format!("{url}&max-len=64k&depth=16"),
        false => url.to_owned(),
    }
}
