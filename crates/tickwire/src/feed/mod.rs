//! A sequenced feed from one [`Publisher`] to any number of [`Subscriber`]s.
//!
//! The publisher never waits for a subscriber. A subscriber gets each sequence exactly once: as a
//! message, or inside a gap with its exact range.
//!
//! ```
//! use tickwire::feed::{Event, Publisher, Start, Subscriber, Tag};
//!
//! # let url = &format!("shm://doc-feed-{}", std::process::id());
//! let mut publisher = Publisher::open(url)?;
//! let mut subscriber = Subscriber::builder().start(Start::Beginning).open(url)?;
//! publisher.try_publish(Tag::RAW, b"hello")?;
//! publisher.close()?;
//!
//! while !subscriber.has_ended() {
//!     subscriber.poll(64, |event| match event {
//!         Event::Message(message) => println!("{}: {:?}", message.sequence, message.payload),
//!         other => println!("{other:?}"),
//!     })?;
//! }
//! # Ok::<(), tickwire::Error>(())
//! ```

mod error;
mod health;
mod message;
mod publish;
mod subscribe;
#[cfg(test)]
mod testing;
#[cfg(test)]
mod tests;
mod wire;

use std::time::Duration;

pub use error::FeedError;
pub use health::{Fault, Health};
pub use message::{Message, Source, Tag};
pub use publish::{Publisher, PublisherBuilder, PublisherCounters, PublisherEvent};
pub use subscribe::{Event, Start, Subscriber, SubscriberBuilder, SubscriberCounters};

/// One of the two links that a feed may travel on. A feed with one link has only line A.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Line {
    /// The link that the endpoint was opened on.
    A,
    /// The second link.
    B,
}

/// How often `poll` runs timers and the links' housekeeping.
const TICK: Duration = Duration::from_millis(1);

/// A buffer whose pages are already mapped, which zeroed ones would not be.
fn touched(len: usize) -> Box<[u8]> {
    vec![0xff; len].into()
}
