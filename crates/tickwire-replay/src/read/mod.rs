//! The reader: opens files, merges them by time, and keeps what was asked for.

mod options;
mod reader;
mod schedule;
mod source;

pub use reader::{Reader, ReaderBuilder};
