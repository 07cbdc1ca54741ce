//! When each message is due. Every due time counts from the start, so nothing drifts.

use std::time::Duration;

use tickwire::clock::Time;

use crate::error::Error;

/// How fast to send.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Pace {
    /// By the messages' own times, this many times faster than they happened.
    Speed(f64),
    /// This many messages a second, whatever their times.
    Rate(f64),
    /// As fast as the link takes them.
    Max,
}

impl Pace {
    pub(crate) fn check(self) -> Result<Self, Error> {
        let (name, value) = match self {
            Self::Speed(speed) => ("speed", speed),
            Self::Rate(rate) => ("rate", rate),
            Self::Max => return Ok(self),
        };
        if value.is_finite() && value > 0.0 {
            Ok(self)
        } else {
            Err(Error::option(name, format!("{value} is not a number above 0")))
        }
    }
}

/// Gives each message the time at which it is due.
///
/// Measure latency from that time, not from the send, or a stall hides the messages that it held up.
#[derive(Clone, Debug)]
pub struct Pacer {
    pace: Pace,
    start: Time,
    max_gap_ns: u64,
    /// The latest time seen, so that a step backwards is not counted twice on the way forward.
    latest_ns: Option<i64>,
    /// The messages' own time that has passed, without the gaps that were cut.
    elapsed_ns: u64,
    count: u64,
}

impl Pacer {
    /// A pacer whose first message is due at `start`.
    ///
    /// # Errors
    ///
    /// If the speed or rate is not a number above 0.
    pub fn new(pace: Pace, start: Time) -> Result<Self, Error> {
        let pace = pace.check()?;
        Ok(Self { pace, start, max_gap_ns: u64::MAX, latest_ns: None, elapsed_ns: 0, count: 0 })
    }

    /// Shortens any longer gap between messages, such as a session break, to `gap` of their time.
    #[must_use]
    pub fn max_gap(mut self, gap: Duration) -> Self {
        self.max_gap_ns = u64::try_from(gap.as_nanos()).unwrap_or(u64::MAX);
        self
    }

    /// When the next message is due, given its own time. Call it once for each message, in order.
    ///
    /// A message whose time steps backwards is due with the one before it. At [`Pace::Max`] every
    /// message is due at the start.
    #[inline]
    pub fn due(&mut self, time_ns: i64) -> Time {
        let after_ns = match self.pace {
            Pace::Speed(speed) => {
                let latest_ns = self.latest_ns.unwrap_or(time_ns);
                let gap_ns = time_ns.max(latest_ns).abs_diff(latest_ns).min(self.max_gap_ns);
                self.latest_ns = Some(latest_ns.max(time_ns));
                self.elapsed_ns = self.elapsed_ns.saturating_add(gap_ns);
                self.elapsed_ns as f64 / speed
            }
            Pace::Rate(rate) => self.count as f64 * 1e9 / rate,
            Pace::Max => 0.0,
        };
        self.count += 1;
        self.start + Duration::from_nanos(after_ns as u64)
    }
}
