//! Debian's package tools: ask, install, or download and unpack without installing.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result, bail};

use super::is_root;
use crate::process;

pub(crate) fn is_present() -> bool {
    process::find("apt-get").is_some() && process::find("dpkg-query").is_some()
}

pub(super) fn is_installed(name: &str) -> bool {
    let mut query = Command::new("dpkg-query");
    query.args(["--show", "--showformat=${db:Status-Status}\n", name]);
    process::read(&mut query).is_ok_and(|states| states.lines().any(|state| state == "installed"))
}

fn can_be_root() -> bool {
    is_root() || process::succeeds(Command::new("sudo").args(["--non-interactive", "true"]))
}

fn apt_get() -> Command {
    let mut command = Command::new(if is_root() { "env" } else { "sudo" });
    command.args((!is_root()).then_some(["--non-interactive", "env"]).into_iter().flatten());
    command.args(["DEBIAN_FRONTEND=noninteractive", "LC_ALL=C", "apt-get"]);
    command.args(["-o", "DPkg::Lock::Timeout=300"]);
    command
}

/// Refreshes apt's lists, once in a run.
fn update() -> Result<()> {
    static DONE: AtomicBool = AtomicBool::new(false);
    if !can_be_root() {
        bail!("apt's package lists are missing or out of date. Run:\n    sudo apt-get update");
    }
    if !DONE.swap(true, Ordering::Relaxed) {
        eprintln!("xtask: refreshing apt's package lists");
        // One unreachable source fails the update, though the others may hold all that is needed.
        if let Err(error) = process::read(apt_get().arg("update")) {
            eprintln!("xtask: going on with the lists that there are: {error}");
        }
    }
    Ok(())
}

/// Installs packages. Where it cannot, the error gives the command to run.
pub(super) fn install(purpose: &str, names: &[&str]) -> Result<()> {
    let by_hand = format!(
        "sudo apt-get update && sudo apt-get install --no-install-recommends {}",
        names.join(" ")
    );
    if !can_be_root() {
        bail!("{purpose} needs packages that only root can install. Run:\n    {by_hand}");
    }
    announce_and_install(purpose, names)
        .with_context(|| format!("cannot install the packages for {purpose} (`{by_hand}`)"))
}

fn announce_and_install(purpose: &str, names: &[&str]) -> Result<()> {
    update()?;
    let install = ["install", "--yes", "--no-install-recommends"];
    let plan = process::read(apt_get().arg("--simulate").args(install).args(names))?;
    eprintln!("xtask: {purpose} needs {}. apt-get will", names.join(", "));
    eprint!("{}", describe(&plan));
    process::read(apt_get().args(install).args(names)).map(drop)
}

/// Tries `job` again after refreshing the lists, which on a new machine are empty.
fn with_lists<T>(job: impl Fn() -> Result<T>) -> Result<T> {
    job().or_else(|_| update().and_then(|()| job()))
}

/// The names of the packages that `name` depends on.
fn dependencies(name: &str) -> Result<Vec<String>> {
    let text = process::read(Command::new("apt-cache").env("LC_ALL", "C").args(["depends", name]))?;
    let names = text.lines().filter_map(|line| line.trim().strip_prefix("Depends: "));
    Ok(names.map(str::to_owned).collect())
}

/// Downloads a package into `folder`, which holds no other, and returns its file.
fn download(name: &str, folder: &Path) -> Result<PathBuf> {
    process::read(Command::new("apt-get").args(["download", name]).current_dir(folder))?;
    let mut files = folder.read_dir()?.flatten().map(|entry| entry.path());
    let file = files.find(|file| file.extension().is_some_and(|end| end == "deb"));
    file.with_context(|| format!("apt-get downloaded no package for {name}"))
}

/// Downloads the package of Debian's current kernel into `folder`.
pub(crate) fn download_kernel(folder: &Path) -> Result<PathBuf> {
    with_lists(|| {
        let mut names = dependencies("linux-image-amd64")?.into_iter();
        let name = names.find(|name| name.starts_with("linux-image-"));
        let name = name.context("apt knows no linux-image-amd64")?;
        eprintln!("xtask: downloading {name} for the guests; it is not installed on this host");
        download(&name, folder)
    })
}

/// Puts the files of a package file in `folder`.
pub(crate) fn extract(package: &Path, folder: &Path) -> Result<()> {
    process::read(Command::new("dpkg-deb").arg("--extract").arg(package).arg(folder)).map(drop)
}

/// Puts a package's files in `folder`, and installs only the shared libraries that they link.
pub(super) fn unpack(name: &str, folder: &Path) -> Result<()> {
    let work = tempfile::tempdir_in(folder.parent().context("the cache has no parent")?)?;
    let package = with_lists(|| download(name, work.path()))?;
    let mut libraries = dependencies(name)?;
    libraries.retain(|name| name.starts_with("lib") && !name.starts_with("libjs-"));
    libraries.retain(|name| !is_installed(name));
    if !libraries.is_empty() {
        install(name, &libraries.iter().map(String::as_str).collect::<Vec<_>>())?;
    }
    extract(&package, &work.path().join("files"))?;
    let _ = fs::remove_dir_all(folder);
    Ok(fs::rename(work.path().join("files"), folder)?)
}

/// Sums up the output of `apt-get --simulate`.
fn describe(plan: &str) -> String {
    let (mut install, mut replace, mut remove) = (Vec::new(), Vec::new(), Vec::new());
    for line in plan.lines() {
        match line.split_whitespace().collect::<Vec<_>>()[..] {
            ["Inst", name, old, new, ..] if old.starts_with('[') => {
                let (old, new) = (old.trim_matches(['[', ']']), new.trim_start_matches('('));
                replace.push(format!("{name} {old} with {new}"));
            }
            ["Inst", name, ..] => install.push(name.to_owned()),
            ["Remv", name, ..] => remove.push(name.to_owned()),
            _ => {}
        }
    }
    [("install", install), ("replace", replace), ("remove", remove)]
        .iter()
        .filter(|(_, names)| !names.is_empty())
        .map(|(verb, names)| format!("  {verb}: {}\n", names.join(", ")))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_apt_plan_is_told_as_installs_replacements_and_removals() {
        let plan = "Reading package lists...\n\
                    Remv qemu-utils [1:10.0]\n\
                    Inst libc6 [2.36-8] (2.36-9 Debian:12/stable [amd64])\n\
                    Inst cmake (3.25.1-1 Debian:12/stable [amd64])\n\
                    Conf cmake (3.25.1-1 Debian:12/stable [amd64])\n";
        let expected =
            "  install: cmake\n  replace: libc6 2.36-8 with 2.36-9\n  remove: qemu-utils\n";
        assert_eq!(describe(plan), expected);
    }
}
