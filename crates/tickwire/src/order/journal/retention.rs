//! Works out which of a journal's files are no longer needed.

use std::path::{Path, PathBuf};

use super::checkpoint::Checkpoint;
use super::cursor::Cursor;
use super::folder::{self, segment_path};
use crate::Error;
use crate::order::OrderError;

/// Which of a journal's files may be moved away, also while its gateway runs.
///
/// ```no_run
/// for file in tickwire::order::Retention::of("/var/lib/gateway")?.archivable {
///     println!("{}", file.display());
/// }
/// # Ok::<(), tickwire::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Retention {
    /// Segments and checkpoints that neither start-up nor any session needs. Start-up can still
    /// fall back by one checkpoint without them.
    pub archivable: Vec<PathBuf>,
    /// Each session whose unread reports keep segments that start-up does not need, with the first
    /// of those segments.
    pub unread: Vec<(String, PathBuf)>,
}

impl Retention {
    /// Reads the two newest checkpoints in `folder`. It changes nothing.
    ///
    /// # Errors
    /// The folder cannot be read, or holds no journal.
    pub fn of(folder: impl AsRef<Path>) -> Result<Self, Error> {
        let folder = folder.as_ref();
        let (segments, checkpoints) = (folder::segments(folder)?, Checkpoint::all_in(folder)?);
        if segments.is_empty() {
            return Err(OrderError::NoJournal { folder: folder.into() }.into());
        }
        let summaries = checkpoints.iter().filter_map(|it| Some(it.read().ok()?.0));
        let mut good = summaries.filter(|it| Cursor::open_after(folder, it).is_ok());
        let (Some(newest), Some(fallback)) = (good.next(), good.next()) else {
            return Ok(Self::default());
        };
        let (mut retention, mut first_kept) = (Self::default(), fallback.next_segment());
        for (name, sequence) in &newest.unread {
            let segment = newest.starts.partition_point(|start| start <= sequence).max(1) as u32;
            if segment < fallback.next_segment() {
                retention.unread.push((name.as_str().into(), segment_path(folder, segment)));
                first_kept = first_kept.min(segment);
            }
        }
        let old = segments.iter().filter(|&&number| number < first_kept);
        retention.archivable.extend(old.map(|&number| segment_path(folder, number)));
        let old =
            checkpoints.into_iter().rev().filter(|it| it.sequence < fallback.last.sequence.get());
        retention.archivable.extend(old.map(|it| it.path));
        Ok(retention)
    }
}
