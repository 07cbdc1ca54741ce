//! The files of an archive. Each holds one stretch of one run, and has an index beside it.
//!
//! A file's name says where it begins, so damage to its contents never hides which messages it had.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use zerocopy::{FromZeros, IntoBytes};

use super::format::{HEAD_LEN, Head, Header, MAGIC, VERSION, kind};
use crate::Error;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Segment {
    /// Counts an archive's files from 1.
    pub(super) number: u64,
    pub(super) run: u64,
    pub(super) epoch: u64,
    /// The sequence and the time at which it begins.
    pub(super) first: u64,
    pub(super) time: i64,
    /// How many bytes may be read.
    pub(super) len: u64,
}

impl Segment {
    fn name(&self) -> String {
        let Self { number, run, epoch, first, time, .. } = self;
        format!("{number:08}_{run}_{epoch}_{first}_{time}")
    }

    fn parse(name: &str) -> Option<Self> {
        let name = name.strip_suffix(".twc")?;
        let fields: Vec<u64> = name.split('_').map(|it| it.parse().ok()).collect::<Option<_>>()?;
        let [number, run, epoch, first, time] = fields.try_into().ok()?;
        let segment = Self { number, run, epoch, first, time: time.try_into().ok()?, len: 0 };
        (segment.name() == name && number < 1 << 63).then_some(segment)
    }
}

/// The list of a folder's files, oldest first, which its writer shares with its readers.
#[derive(Clone, Debug)]
pub(in crate::feed) struct Catalog {
    folder: Arc<Path>,
    segments: Arc<Mutex<VecDeque<Segment>>>,
}

impl Catalog {
    pub(super) fn list(folder: &Path) -> Result<Self, Error> {
        let list = || {
            let mut segments = Vec::new();
            for entry in fs::read_dir(folder)? {
                let entry = entry?;
                if let Some(segment) = entry.file_name().to_str().and_then(Segment::parse) {
                    let len = fs::metadata(entry.path()).map_or(0, |data| data.len());
                    segments.push(Segment { len, ..segment });
                }
            }
            segments.sort_by_key(|segment| segment.number);
            let catalog =
                Self { folder: folder.into(), segments: Arc::new(Mutex::new(segments.into())) };
            catalog.check_version().map(|()| catalog)
        };
        list().map_err(|cause| Error::io(format!("read the archive {}", folder.display()), cause))
    }

    fn check_version(&self) -> io::Result<()> {
        let Some(newest) = self.segments().back().copied() else { return Ok(()) };
        let mut header = Header::new_zeroed();
        let read = File::open(self.path(&newest))?.read_exact(header.as_mut_bytes());
        if read.is_ok() && header.magic == MAGIC && header.version.get() > VERSION {
            return Err(io::Error::other(format!(
                "it holds a capture of version {}, and this build reads version {VERSION}: upgrade Tickwire",
                header.version
            )));
        }
        Ok(())
    }

    /// Nobody touches a disk while holding this, so a reader never holds up the writer.
    pub(super) fn segments(&self) -> MutexGuard<'_, VecDeque<Segment>> {
        self.segments.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn folder(&self) -> &Path {
        &self.folder
    }

    pub(super) fn path(&self, segment: &Segment) -> PathBuf {
        self.folder.join(segment.name() + ".twc")
    }

    pub(super) fn index_path(&self, segment: &Segment) -> PathBuf {
        self.folder.join(segment.name() + ".idx")
    }

    /// The sound entries of a file's index. With none, the file is read from its start.
    pub(super) fn index(&self, segment: &Segment) -> Vec<Head> {
        let bytes = fs::read(self.index_path(segment)).unwrap_or_default();
        let entries = bytes.chunks(HEAD_LEN).filter_map(Head::first_of);
        entries.filter(|entry| entry.kind == kind::INDEX && entry.head_sum == entry.sum()).collect()
    }
}
