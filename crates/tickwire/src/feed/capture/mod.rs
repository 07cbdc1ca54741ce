//! The format of a capture, and an archive's folder of captures.
//!
//! The `spool` carries frames off a polling thread.
//! The `writer` adds files to a `folder`. A `cursor` reads them as one capture, with damage as gaps.

mod cursor;
mod folder;
pub mod format;
mod reader;
pub mod spool;
mod writer;

pub(super) use cursor::Cursor;
pub(super) use folder::Catalog;
pub use reader::ArchiveReader;
pub(super) use writer::{Limits, Writer};
