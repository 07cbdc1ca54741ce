//! Captures of what a feed delivered: the format, its writer and its reader.

mod format;
mod reader;
mod writer;

pub(crate) use format::is_capture;
pub(crate) use reader::Frames;
pub use writer::{Capture, Recorded};
