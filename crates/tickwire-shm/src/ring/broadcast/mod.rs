//! One writer that never waits, and any number of readers that it may lap.
//!
//! The writer announces how far it may write, a thirty-second of a lap at a time. A reader copies
//! a record and then checks that this limit has not come round to it, so the whole ring is one
//! sequence lock. Readers may map it read-only: they use `Relaxed` loads alone, and fences do the
//! ordering.

mod layout;
mod reader;
mod writer;

pub use layout::{MAX_PACKET, RingSize};
pub use reader::Reader;
pub use writer::Writer;
