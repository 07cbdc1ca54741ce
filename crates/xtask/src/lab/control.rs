//! The folder through which the host hands guests their jobs and takes back the results.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use super::{DEVICE, Lab, address, image, temporary};
use crate::cargo;
use crate::process::quote;

/// Folders that a guest has its own copy of, and that therefore hide the host's.
const PRIVATE: [&str; 3] = ["/tmp", "/run", "/dev/shm"];

/// A host folder that guests mount at the same path, on top of the read-only root.
pub(super) struct Share {
    pub(super) tag: String,
    pub(super) path: PathBuf,
    pub(super) writable: bool,
}

pub(super) struct Control {
    folder: TempDir,
    pub(super) shares: Vec<Share>,
}

impl Control {
    pub(super) fn write(lab: &Lab) -> Result<Self> {
        let folder = temporary("tickwire-lab-")?;
        let at = |name: &str| folder.path().join(name);
        fs::create_dir(at("bin"))?;
        fs::write(at("boot.sh"), include_str!("guest/boot.sh"))?;
        image::write_program(&at("bin/barrier"), include_str!("guest/barrier.sh"))?;
        for (number, script) in (1..).zip(&lab.scripts) {
            fs::write(at(&format!("job.{number}")), script)?;
        }

        let start = real(lab.folder.as_deref().unwrap_or(lab.scratch()))?;
        let mut readable = vec![real(&cargo::root())?, start.clone()];
        readable.extend(std::env::current_exe()?.parent().map(Path::to_owned));
        let mut variables: Vec<(String, OsString)> = vec![
            ("HOME".into(), "/tmp".into()),
            ("LAB_FOLDER".into(), start.into()),
            ("SCRATCH".into(), lab.scratch().into()),
            ("TICKWIRE_TEST_DEVICE".into(), DEVICE.into()),
        ];
        if let Some(program) = &lab.program {
            let program = real(program)?;
            std::os::unix::fs::symlink(&program, at("bin/tickwire"))?;
            readable.extend(program.parent().map(Path::to_owned));
        }
        let samples = std::env::var_os("TICKWIRE_SAMPLES");
        if let Some(samples) = samples.and_then(|path| fs::canonicalize(path).ok()) {
            readable.push(samples.clone());
            variables.push(("TICKWIRE_SAMPLES".into(), samples.into()));
        }
        variables.extend(lab.variables.iter().cloned());

        let shares = shares(lab, readable)?;
        fs::write(at("settings.sh"), settings(&shares, &variables)?)?;
        Ok(Self { folder, shares })
    }

    pub(super) fn path(&self) -> &Path {
        self.folder.path()
    }

    /// One guest's file of a kind, such as `stdout`.
    pub(super) fn file(&self, kind: &str, guest: usize) -> PathBuf {
        self.path().join(format!("{kind}.{guest}"))
    }

    /// The text of such a file, which is empty until the guest has written it.
    pub(super) fn read(&self, kind: &str, guest: usize) -> String {
        String::from_utf8_lossy(&fs::read(self.file(kind, guest)).unwrap_or_default()).into_owned()
    }

    /// The exit status of a guest's script, once the whole line is there.
    pub(super) fn status(&self, guest: usize) -> Option<i32> {
        self.read("status", guest).strip_suffix('\n')?.parse().ok()
    }
}

fn real(path: &Path) -> Result<PathBuf> {
    path.canonicalize().with_context(|| format!("cannot find {}", path.display()))
}

/// The folders to mount, parents before their children.
fn shares(lab: &Lab, readable: Vec<PathBuf>) -> Result<Vec<Share>> {
    let hidden = |path: &PathBuf| PRIVATE.iter().any(|private| path.starts_with(private));
    let mut folders: BTreeMap<_, _> =
        readable.into_iter().filter(hidden).map(|path| (path, false)).collect();
    for path in lab.writable.iter().map(PathBuf::as_path).chain([lab.scratch()]) {
        folders.insert(real(path)?, true);
    }
    let mut shares: Vec<Share> = Vec::new();
    for (path, writable) in folders {
        ensure!(
            !["/", "/run", "/dev"].iter().any(|own| path == Path::new(own)),
            "guests cannot share {}, which would hide their own files: use a folder inside it",
            path.display()
        );
        let covers = |share: &Share| path.starts_with(&share.path) && share.writable >= writable;
        if !shares.iter().any(covers) {
            shares.push(Share { tag: format!("share{}", shares.len()), path, writable });
        }
    }
    Ok(shares)
}

/// The part of the boot script that differs from run to run.
fn settings(shares: &[Share], variables: &[(String, OsString)]) -> Result<String> {
    let mut text = String::new();
    for Share { tag, path, writable } in shares {
        let options = if *writable { "cache=mmap" } else { "ro,cache=mmap" };
        writeln!(text, "share {tag} {options} {}", quote(path))?;
    }
    for guest in [1, 2] {
        let address = address(guest);
        writeln!(text, "[ $HOST != {guest} ] || export TICKWIRE_TEST_ADDRESS={address}")?;
    }
    for (name, value) in variables {
        writeln!(text, "export {}={}", quote(name), quote(value))?;
    }
    Ok(text)
}
