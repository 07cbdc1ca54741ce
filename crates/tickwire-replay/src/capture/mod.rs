//! Captures of what a feed delivered: their writer and their reader.

mod reader;
mod writer;

pub(crate) use reader::Frames;
pub use writer::{Capture, Recorded};

pub(crate) fn is_capture(magic: &[u8]) -> bool {
    magic.starts_with(&tickwire::feed::capture::format::MAGIC)
}
