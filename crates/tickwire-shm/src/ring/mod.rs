//! Two rings of 64-byte cells: one writer to many readers, and one producer to one consumer.
//!
//! A cell is an 8-byte stamp and 56 bytes of payload, so one cache line carries both the news and
//! the data. A longer message takes the cells that follow, and is whole once its last is stamped.

mod answer;
mod broadcast;
mod cells;
mod queue;

pub use broadcast::{Reader, Writer};
pub use cells::{CELL_BYTES, Shape, ShapeError};
pub use queue::{Consumer, Corrupt, Producer};
