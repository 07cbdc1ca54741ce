//! An archive's folder as the bytes of one capture.

use std::io::{self, Read};
use std::path::Path;

use zerocopy::IntoBytes;

use super::cursor::Cursor;
use super::folder::Catalog;
use super::format::{HEADER, Head, kind};
use crate::Error;
use crate::clock::Timestamp;
use crate::feed::wire::Place;

/// Reads an [`Archive`](crate::feed::Archive)'s folder as one capture, which `tickwire-replay`
/// takes. It gives what was stored when it opened, with a gap for whatever is damaged. The
/// capture is marked as whole only if its last run ended.
#[derive(Debug)]
pub struct ArchiveReader {
    /// `None` once all has been read.
    cursor: Option<Cursor>,
    frames: io::Cursor<Vec<u8>>,
    stored_bytes: u64,
}

impl ArchiveReader {
    /// Opens a folder, which may be in use. The index finds the first message received at `from`
    /// or later.
    ///
    /// # Errors
    /// The folder cannot be read, holds no archive, or is of a later version.
    pub fn open(folder: impl AsRef<Path>, from: Option<Timestamp>) -> Result<Self, Error> {
        let catalog = Catalog::list(folder.as_ref())?;
        let place = Place::Time(from.map_or(i64::MIN, Timestamp::as_nanos));
        let cursor = Cursor::seek(&catalog, place).ok_or_else(|| {
            let problem = "it holds no files of an archive: name a file, or an archive's folder";
            Error::io(
                format!("read the folder {}", folder.as_ref().display()),
                io::Error::other(problem),
            )
        })?;
        let stored_bytes = catalog.segments().iter().map(|segment| segment.len).sum();
        Ok(Self {
            cursor: Some(cursor),
            frames: io::Cursor::new(HEADER.as_bytes().into()),
            stored_bytes,
        })
    }

    /// The size of all the archive's captures.
    pub fn stored_bytes(&self) -> u64 {
        self.stored_bytes
    }
}

impl Read for ArchiveReader {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        while self.frames.position() == self.frames.get_ref().len() as u64
            && let Some(cursor) = &mut self.cursor
        {
            self.frames.set_position(0);
            let frames = self.frames.get_mut();
            frames.clear();
            if !cursor.read(frames) {
                if cursor.finish(frames) {
                    Head::new(kind::END, 0, 0, 0).append(&[], frames);
                }
                self.cursor = None;
            }
        }
        self.frames.read(bytes)
    }
}
