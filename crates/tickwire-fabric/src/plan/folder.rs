//! Brings an output folder up to date, and keeps what it replaces.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use super::opensm::{PARTITIONS, POLICY};
use super::units;
use crate::{Error, document};

/// The first line of each file, by which a later run knows that it may remove the file.
pub(super) const HEADER: &str = "# Written by `tickwire plan`. Edit the plan, not this file.";
/// Each change keeps the files that it found in a numbered folder under this one.
const PREVIOUS: &str = "previous";

type Files = BTreeMap<String, Vec<u8>>;

/// What writing a plan, or rolling one back, would do to a folder. Nothing is written until
/// [`apply`](Self::apply).
#[derive(Debug)]
pub struct Update {
    folder: PathBuf,
    old: Files,
    new: Files,
}

/// One file that would change.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Change {
    /// The file's name.
    pub file: String,
    /// `create`, `change` or `remove`.
    pub action: &'static str,
    /// The change as a unified diff.
    pub diff: String,
}

impl Update {
    pub(super) fn to(folder: &Path, new: Files) -> Result<Self, Error> {
        // A file that somebody else wrote is never removed, but may be replaced and kept.
        let mut old = read_files(folder)?;
        old.retain(|name, bytes| new.contains_key(name) || bytes.starts_with(HEADER.as_bytes()));
        Ok(Self { folder: folder.to_owned(), old, new })
    }

    /// The update that brings back the files from before the last change. It is a change too, so
    /// a second rollback undoes the first.
    ///
    /// # Errors
    /// The folder cannot be read, or holds no previous files.
    pub fn rollback(folder: impl AsRef<Path>) -> Result<Self, Error> {
        let folder = folder.as_ref();
        let kept = folder.join(PREVIOUS);
        let last = last_kept(folder).map(|last| read_files(&kept.join(last.to_string())));
        // Going back to no files would remove the partitions, and OpenSM would let all ports talk.
        let Some(files) = last.transpose()?.filter(|files| !files.is_empty()) else {
            return Err(Error::Option(format!("{} holds nothing to roll back to", kept.display())));
        };
        Self::to(folder, files)
    }

    /// The files that differ, by name.
    pub fn changes(&self) -> Vec<Change> {
        let names: BTreeSet<_> = self.old.keys().chain(self.new.keys()).collect();
        let change = |name: &String| {
            let (old, new) = (self.old.get(name), self.new.get(name));
            let action = match (old, new) {
                _ if old == new => return None,
                (None, _) => "create",
                (_, None) => "remove",
                _ => "change",
            };
            let [old, new] = [old, new].map(|it| String::from_utf8_lossy(it.map_or(&[], |it| it)));
            let diff = similar::TextDiff::from_lines(&*old, &*new);
            let diff = diff.unified_diff().context_radius(2).to_string();
            Some(Change { file: name.clone(), action, diff })
        };
        names.into_iter().filter_map(change).collect()
    }

    /// Makes the changes, each file in one step. Returns the folder that keeps the previous
    /// files, if any were replaced.
    ///
    /// # Errors
    /// A file cannot be written. The previous files are kept before any is touched.
    pub fn apply(self) -> Result<Option<PathBuf>, Error> {
        if self.old == self.new {
            return Ok(None);
        }
        fs::create_dir_all(&self.folder).map_err(Error::io("make", &self.folder))?;
        let folder = File::open(&self.folder).and_then(|folder| folder.lock().map(|()| folder));
        let folder = folder.map_err(Error::io("lock", &self.folder))?;
        // Read again under the lock, so that what is kept is what is replaced.
        let this = Self::to(&self.folder, self.new)?;
        let kept = if this.old.is_empty() { None } else { Some(this.keep_old()?) };
        for (name, bytes) in this.new.iter().filter(|(name, it)| this.old.get(*name) != Some(it)) {
            document::replace(&this.folder.join(name), bytes)?;
        }
        for name in this.old.keys().filter(|name| !this.new.contains_key(*name)) {
            let path = this.folder.join(name);
            fs::remove_file(&path).map_err(Error::io("remove", &path))?;
        }
        folder.sync_all().map_err(Error::io("flush", &this.folder))?;
        Ok(kept)
    }

    fn keep_old(&self) -> Result<PathBuf, Error> {
        // The copy gets its number only when it is whole.
        let partial = self.folder.join(PREVIOUS).join("partial");
        let _ = fs::remove_dir_all(&partial);
        fs::create_dir_all(&partial).map_err(Error::io("make", &partial))?;
        for (name, bytes) in &self.old {
            document::replace(&partial.join(name), bytes)?;
        }
        let number = last_kept(&self.folder).map_or(1, |last| last.saturating_add(1));
        let kept = partial.with_file_name(number.to_string());
        fs::rename(&partial, &kept).map_err(Error::io("make", &kept))?;
        Ok(kept)
    }
}

fn last_kept(folder: &Path) -> Option<u64> {
    let entries = folder.join(PREVIOUS).read_dir().ok()?.flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).max()
}

/// The files in `folder` that have the names that a plan writes.
fn read_files(folder: &Path) -> Result<Files, Error> {
    let entries = match folder.read_dir() {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Files::new()),
        entries => entries.map_err(Error::io("list", folder))?,
    };
    let mut files = Files::new();
    for entry in entries {
        let entry = entry.map_err(Error::io("list", folder))?;
        let (name, path) = (entry.file_name().to_string_lossy().into_owned(), entry.path());
        let is_options = name.starts_with("opensm-") && name.ends_with(".conf");
        let is_unit = name.starts_with(units::PREFIX) && name.ends_with(units::SUFFIX);
        if is_options || is_unit || name == PARTITIONS || name == POLICY {
            files.insert(name, fs::read(&path).map_err(Error::io("read", &path))?);
        }
    }
    Ok(files)
}
