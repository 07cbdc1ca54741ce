//! Segments of shared memory: how one is put under a name, and who may open it.

use std::ffi::CString;
use std::fs::{self, File, OpenOptions, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, chown};
use std::path::Path;

use rustix::fs::{MemfdFlags, SealFlags, fcntl_add_seals, fcntl_get_seals, memfd_create};

use crate::Words;
use crate::lease::{self, Lease, sibling};

/// Where named segments live.
pub const DIRECTORY: &str = "/dev/shm";
const GROUP_READS: u32 = 0o040;

/// The sole right to put something at a path, which the kernel takes back if the process is killed.
#[derive(Debug)]
pub struct Claim {
    lease: Lease,
    group: Option<u32>,
}

/// Tells a file from another that later takes its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FileId(u64);

impl FileId {
    /// That of an open file.
    pub fn of(metadata: &fs::Metadata) -> Self {
        Self(metadata.ino())
    }

    /// That of whatever is at `path` now.
    pub fn at(path: &Path) -> Option<Self> {
        fs::symlink_metadata(path).ok().as_ref().map(Self::of)
    }
}

impl Claim {
    /// Claims `path`, or returns `None` if a live process holds it. What is published there is
    /// private to this user, unless a `group` is given.
    ///
    /// # Errors
    /// The system's error.
    pub fn take(path: &Path, group: Option<u32>) -> io::Result<Option<Self>> {
        Ok(Lease::own(path)?.map(|lease| Self { lease, group }))
    }

    /// The path that it is for.
    pub fn path(&self) -> &Path {
        self.lease.path()
    }

    /// Lets the claim's group use what is at `path`, with the permission bits given.
    ///
    /// # Errors
    /// The system's error, such as when this user is not in the group.
    pub fn share(&self, path: &Path, group_bits: u32) -> io::Result<()> {
        chown(path, None, self.group)?;
        fs::set_permissions(path, Permissions::from_mode(self.mode(group_bits)))
    }

    fn mode(&self, group_bits: u32) -> u32 {
        0o600 | self.group.map_or(0, |_| group_bits)
    }

    /// Whether a segment has the owner and the readers that [`publish`](Self::publish) would give it.
    pub fn would_publish(&self, metadata: &fs::Metadata) -> bool {
        metadata.uid() == rustix::process::geteuid().as_raw()
            && metadata.mode() & 0o777 == self.mode(GROUP_READS)
            && self.group.is_none_or(|group| group == metadata.gid())
    }

    /// Makes a segment of `len` words, and puts it at the path once `prepare` has written its
    /// header. The group may read it.
    ///
    /// # Errors
    /// The system's error. The path is left as it was.
    pub fn publish(&self, len: usize, prepare: impl FnOnce(&Words)) -> io::Result<(Words, FileId)> {
        let draft = sibling(self.path(), "new");
        let _ = fs::remove_file(&draft);
        let publish = || {
            let file = options().write(true).create_new(true).open(&draft)?;
            let words = Words::create(&file, len)?;
            self.share(&draft, GROUP_READS)?;
            prepare(&words);
            fs::rename(&draft, self.path())?;
            Ok((words, FileId::of(&file.metadata()?)))
        };
        publish().inspect_err(|_| _ = fs::remove_file(&draft))
    }
}

/// Removes every feed, server socket and board of counters that no live process uses.
pub fn sweep() {
    lease::sweep(Path::new(DIRECTORY), &["tickwire.feed.", "tickwire.conn.", "tickwire.stat."]);
}

/// Opens a published segment.
///
/// # Errors
/// The system's error, or the one from [`check_private`].
pub fn open(path: &Path, writable: bool) -> io::Result<File> {
    let file = options().write(writable).open(path)?;
    check_private(&file.metadata()?)?;
    Ok(file)
}

/// Refuses a file that every user may use. No [`Claim`] makes one, so a stranger may have.
///
/// # Errors
/// `PermissionDenied`, naming the owner.
pub fn check_private(metadata: &fs::Metadata) -> io::Result<()> {
    if metadata.mode() & 0o007 == 0 {
        return Ok(());
    }
    let problem = format!("user {} left it open to every user: remove it", metadata.uid());
    Err(io::Error::new(io::ErrorKind::PermissionDenied, problem))
}

/// Refuses a stranger's file: one that belongs to neither this user, nor root, nor `group`.
///
/// # Errors
/// `PermissionDenied`, naming the owner.
pub fn check_owner(metadata: &fs::Metadata, group: Option<u32>) -> io::Result<()> {
    let (owner, theirs) = (metadata.uid(), metadata.gid());
    if [0, rustix::process::geteuid().as_raw()].contains(&owner) || group == Some(theirs) {
        return Ok(());
    }
    let problem = format!("it belongs to user {owner}: if you trust it, add `group={theirs}`");
    Err(io::Error::new(io::ErrorKind::PermissionDenied, problem))
}

/// Makes a nameless segment of `len` words whose size no holder can change.
///
/// # Errors
/// The system's error.
pub fn create_sealed(len: usize) -> io::Result<(File, Words)> {
    let file = memfd_create("tickwire", MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?.into();
    let words = Words::create(&file, len)?;
    fcntl_add_seals(&file, SealFlags::SHRINK | SealFlags::GROW | SealFlags::SEAL)?;
    Ok((file, words))
}

/// Maps a segment of `len` words from [`create_sealed`].
///
/// # Errors
/// It has another size, or its sender could shrink it and so crash this process.
pub fn map_sealed(file: &File, len: usize) -> io::Result<Words> {
    let sealed = fcntl_get_seals(file)?.contains(SealFlags::SHRINK);
    if !sealed || file.metadata()?.len() != len as u64 * 8 {
        return Err(io::Error::other("the segment is not sealed at the size announced"));
    }
    Words::map(file)
}

/// The id of a group, from its name or number.
pub fn group_id(name: &str) -> Option<u32> {
    if let Ok(id) = name.parse() {
        return Some(id);
    }
    let name = CString::new(name).ok()?;
    // The entry lists the group's members, so a large group needs a large buffer.
    let mut strings = vec![0; 1 << 20];
    let mut group = std::mem::MaybeUninit::uninit();
    let mut found = std::ptr::null_mut();
    // SAFETY: every pointer is valid for the call, and the length is the buffer's. `found` is left
    // null, or points to `group` once that is filled in.
    unsafe {
        let (buffer, len) = (strings.as_mut_ptr(), strings.len());
        libc::getgrnam_r(name.as_ptr(), group.as_mut_ptr(), buffer, len, &raw mut found);
        found.as_ref().map(|group| group.gr_gid)
    }
}

/// Anyone can put a link or a pipe in the directory, so neither is followed or waited on.
fn options() -> OpenOptions {
    let mut options = File::options();
    options.read(true).mode(0o600).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK);
    options
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_has_one_holder_and_is_removed_with_it() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("ring");
        let claim = Claim::take(&path, None).unwrap().unwrap();
        claim.publish(8, |_| {}).unwrap();
        assert!(Claim::take(&path, None).unwrap().is_none());
        assert!(lease::is_owned(&path));
        assert_eq!(fs::metadata(&path).unwrap().mode() & 0o777, 0o600);
        drop(claim);
        assert!(!lease::is_owned(&path));
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
    }

    #[test]
    fn a_named_group_may_read_and_a_file_open_to_all_is_refused() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("ring");
        let claim = Claim::take(&path, Some(rustix::process::getegid().as_raw())).unwrap().unwrap();
        claim.publish(8, |_| {}).unwrap();
        assert_eq!(open(&path, false).unwrap().metadata().unwrap().mode() & 0o777, 0o640);
        fs::set_permissions(&path, Permissions::from_mode(0o644)).unwrap();
        assert!(open(&path, false).unwrap_err().to_string().contains("open to every user"));
    }

    #[test]
    fn a_sealed_segment_keeps_its_size() {
        let (file, _words) = create_sealed(512).unwrap();
        assert!(file.set_len(0).is_err());
        assert_eq!(map_sealed(&file, 512).unwrap().len(), 512);
        assert!(map_sealed(&file, 1024).is_err());
        assert!(map_sealed(&tempfile::tempfile().unwrap(), 0).is_err());
    }

    #[test]
    fn groups_are_found_by_name_or_number() {
        let found = ["root", "42", "no such group"].map(group_id);
        assert_eq!(found, [Some(0), Some(42), None]);
    }
}
