//! Captures of what a feed delivered: their writer and their reader.

mod reader;
mod writer;

pub(crate) use reader::Frames;
pub use writer::{Capture, Recorded};
