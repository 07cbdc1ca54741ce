//! The format of a capture, and an archive's folder of captures.
//!
//! The `writer` adds files to a `folder`. A `cursor` reads them as one capture, with damage as gaps.

mod cursor;
mod folder;
pub mod format;
mod reader;
mod writer;

pub(super) use cursor::Cursor;
pub(super) use folder::Catalog;
pub use reader::ArchiveReader;
pub(super) use writer::{Limits, Writer};
