//! A whole feed in virtual time: faults first, then calm, with every event checked.

mod archive;
mod cast;
mod checker;
mod listener;
mod script;
mod source;
mod strays;
#[cfg(test)]
mod tests;
mod truth;

use std::path::PathBuf;

use crate::feed::{Delivery, Start, SubscriberEvent, Tag};

/// Writes the payload of a sequence into an empty vector, and returns its tag.
type Payloads<'a> = Box<dyn FnMut(u64, &mut Vec<u8>) -> Tag + 'a>;

/// A publisher and a few subscribers, put through faults that are drawn from a seed.
///
/// The seed picks the lines, buffer sizes and subscribers' options, then loss, bursts, duplication,
/// reordering, delay, a late line, partitions, stalls, stray packets, inbox overflow, restarts,
/// handovers and a second publisher. A checker holds each event, and each subscriber's health at
/// every step, against what was published. Once the faults stop, every subscriber must catch up
/// with the live publisher and lose nothing more.
///
/// ```
/// use tickwire::feed::{SubscriberEvent, Tag};
/// use tickwire::sim::FeedScenario;
///
/// for seed in 0..3 {
///     let scenario = FeedScenario::new(seed).payloads(|sequence, payload| {
///         payload.extend(sequence.to_le_bytes());
///         Tag::new(256, sequence % 10)
///     });
///     scenario.run(|_subscriber, event| {
///         if let SubscriberEvent::Message(message) = event {
///             assert_eq!(message.payload.len(), 8); // Your handler goes here.
///         }
///     })?;
/// }
/// # Ok::<(), tickwire::sim::FeedViolation>(())
/// ```
#[must_use]
pub struct FeedScenario<'a> {
    seed: u64,
    start: Option<Start>,
    delivery: Option<Delivery>,
    payloads: Option<Payloads<'a>>,
    archive: Option<PathBuf>,
}

impl<'a> FeedScenario<'a> {
    /// The scenario that `seed` stands for in this release.
    pub fn new(seed: u64) -> Self {
        Self { seed, start: None, delivery: None, payloads: None, archive: None }
    }

    /// Gives every subscriber this start, instead of one from the seed.
    pub fn start(mut self, start: Start) -> Self {
        self.start = Some(start);
        self
    }

    /// Gives every subscriber this kind of delivery, instead of one from the seed.
    pub fn delivery(mut self, delivery: Delivery) -> Self {
        self.delivery = Some(delivery);
        self
    }

    /// Publishes your messages instead of generated ones. `write` gets a sequence and an empty
    /// vector for a payload of up to 4,096 bytes, and returns its tag. No subscriber then filters
    /// by key.
    pub fn payloads(mut self, write: impl FnMut(u64, &mut Vec<u8>) -> Tag + 'a) -> Self {
        self.payloads = Some(Box::new(write));
        self
    }

    /// Adds an archive, which stores in this empty folder. It is cut off, stalled and killed, and its
    /// files are damaged. Subscribers then name it, take messages in order, and start live, at the
    /// beginning, at a time, or where one that was killed left off.
    pub fn archive(mut self, folder: impl Into<PathBuf>) -> Self {
        self.archive = Some(folder.into());
        self
    }

    /// Runs it, and gives `handler` every event with its subscriber's number. A subscriber that is
    /// restarted gets a new number. If `handler` panics, the seed is printed.
    ///
    /// # Errors
    /// The feed broke one of its guarantees, or a payload of yours was too long.
    pub fn run(
        self,
        mut handler: impl FnMut(usize, SubscriberEvent<'_>),
    ) -> Result<(), FeedViolation> {
        let seed = NameOnPanic(self.seed);
        script::run(self, &mut handler).map_err(|problem| FeedViolation { seed: seed.0, problem })
    }
}

impl std::fmt::Debug for FeedScenario<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("FeedScenario").field("seed", &self.seed).finish_non_exhaustive()
    }
}

/// What went wrong in a [`FeedScenario`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{problem}: FeedScenario::new({seed}) repeats it")]
#[non_exhaustive]
pub struct FeedViolation {
    /// The seed that repeats it.
    pub seed: u64,
    /// Who saw what, and when.
    pub(crate) problem: String,
}

struct NameOnPanic(u64);

impl Drop for NameOnPanic {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("FeedScenario::new({}) repeats this panic", self.0);
        }
    }
}
