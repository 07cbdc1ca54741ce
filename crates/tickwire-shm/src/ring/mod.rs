//! Two rings: one writer to many readers, and one producer to one consumer.
//!
//! In both, a reader watches a stamp that lies in the same cache line as the message it announces.

mod answer;
mod broadcast;
mod cells;
mod queue;

pub use broadcast::{MAX_PACKET, Reader, RingSize, Writer};
pub use cells::{CELL_BYTES, Shape, ShapeError};
pub use queue::{Consumer, Corrupt, Producer};
