//! Secret keys, and which of them an endpoint accepts.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use hmac::{Hmac, Mac};
use sha2::Sha256;

use super::Name;
use crate::Error;
use crate::order::OrderError;

const KEY_LENS: std::ops::RangeInclusive<usize> = 16..=1024;

/// A session's secret. It is never sent, shown or logged.
#[derive(Clone)]
pub struct Key(Hmac<Sha256>);

impl Key {
    /// Reads a key of 16 to 1,024 bytes. White space at either end is not part of it.
    /// `(umask 077; openssl rand -hex 32 > NAME.key)` makes one.
    ///
    /// # Errors
    /// The file cannot be read, has a wrong size, or is open to every user.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        let failed = |cause| Error::io(format!("read the key {}", path.display()), cause);
        let file = File::open(path).map_err(failed)?;
        if file.metadata().map_err(failed)?.permissions().mode() & 0o007 != 0 {
            return Err(bad_key(path, "every user has access to it: run `chmod 600` on it"));
        }
        let mut bytes = vec![];
        file.take(2 * *KEY_LENS.end() as u64).read_to_end(&mut bytes).map_err(failed)?;
        if !KEY_LENS.contains(&bytes.trim_ascii().len()) {
            return Err(bad_key(path, "a key has 16 to 1,024 bytes: try `openssl rand -hex 32`"));
        }
        Ok(Self::new(bytes.trim_ascii()))
    }

    pub(crate) fn new(secret: &[u8]) -> Self {
        Self(Hmac::new_from_slice(secret).expect("HMAC takes a key of any length"))
    }

    pub(super) fn sign(&self, parts: &[&[u8]]) -> [u8; 32] {
        self.over(parts).finalize().into_bytes().into()
    }

    /// Takes the same time wherever the proof differs.
    pub(crate) fn has_signed(&self, parts: &[&[u8]], proof: &[u8]) -> bool {
        self.over(parts).verify_slice(proof).is_ok()
    }

    fn over(&self, parts: &[&[u8]]) -> Hmac<Sha256> {
        parts.iter().fold(self.0.clone(), Mac::chain_update)
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Key(..)")
    }
}

fn bad_key(path: &Path, problem: &'static str) -> Error {
    OrderError::BadKey { path: path.to_owned(), problem }.into()
}

/// Who may log in at an endpoint. Keys prove who connects, but traffic is not encrypted.
#[derive(Clone, Debug, Default)]
pub struct Access {
    pub(super) keys: Option<HashMap<Name, Key>>,
    /// The names among `keys` that may change nothing.
    pub(super) read_only: HashSet<Name>,
    pub(super) from_anywhere: bool,
}

impl Access {
    /// Any name with no key, on `shm://` or on `tcp://` at a loopback address only. This is the default.
    pub fn local() -> Self {
        Self::default()
    }

    /// Any name with no key, from any host that can reach the endpoint.
    pub fn anyone() -> Self {
        Self { from_anywhere: true, ..Self::default() }
    }

    /// Each name for which `folder` has a file `NAME.key`, with that [`Key`].
    ///
    /// # Errors
    /// The folder has no key, or has one that [`Key::from_file`] refuses.
    pub fn keys_in(folder: impl AsRef<Path>) -> Result<Self, Error> {
        let folder = folder.as_ref();
        let failed = |cause| Error::io(format!("list the keys in {}", folder.display()), cause);
        let mut keys = HashMap::new();
        for entry in fs::read_dir(folder).map_err(failed)? {
            let path = entry.map_err(failed)?.path();
            if path.extension().is_some_and(|extension| extension == "key") {
                let name = Name::new(&path.file_stem().unwrap_or_default().to_string_lossy());
                let problem = "its name must be 1 to 32 letters, digits, `_`, `-` or `.`";
                keys.insert(name.map_err(|_| bad_key(&path, problem))?, Key::from_file(&path)?);
            }
        }
        if keys.is_empty() {
            return Err(bad_key(folder, "the folder has no file named SESSION.key"));
        }
        Ok(Self { keys: Some(keys), ..Self::anyone() })
    }

    /// Adds the keys in `folder`, as [`keys_in`](Self::keys_in) finds them, for names that may look
    /// and not change. They get a control endpoint's queries, and no session. Nobody logs in
    /// without a key after this.
    ///
    /// # Errors
    /// As [`keys_in`](Self::keys_in), or a name or a key is already here.
    pub fn read_only_keys_in(mut self, folder: impl AsRef<Path>) -> Result<Self, Error> {
        let more = Self::keys_in(&folder)?;
        let is_shared = self.shares_a_key_with(&more);
        let keys = self.keys.get_or_insert_default();
        for (name, key) in more.keys.into_iter().flatten() {
            if keys.insert(name, key).is_some() || is_shared {
                let problem =
                    "a read-only name or key there can also make changes: give each its own";
                return Err(bad_key(folder.as_ref(), problem));
            }
            self.read_only.insert(name);
        }
        Ok(Self { from_anywhere: true, ..self })
    }

    /// Whether one secret is in both, under any names.
    pub(crate) fn shares_a_key_with(&self, other: &Self) -> bool {
        let [own, others] = [self, other].map(|access| -> HashSet<_> {
            access.keys.iter().flat_map(HashMap::values).map(|key| key.sign(&[])).collect()
        });
        !own.is_disjoint(&others)
    }
}
