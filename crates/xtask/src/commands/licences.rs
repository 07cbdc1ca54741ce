//! `cargo xtask licences`: every dependency must be one that a closed program can link.
//!
//! A manifest's `license` says nothing of the C sources that a crate carries, so their licence files
//! are read too.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use spdx::{Expression, ParseMode};
use xtask::cargo::Binding;
use xtask::process;

const ALLOWED: [&str; 10] = [
    "0BSD",
    "Apache-2.0",
    "BSD-2-Clause",
    "BSD-3-Clause",
    "BSL-1.0",
    "ISC",
    "MIT",
    "Unicode-3.0",
    "Unlicense",
    "Zlib",
];

/// Crates whose manifests name only a file, with the licence that the file holds.
const IN_A_FILE: [(&str, &str); 1] = [("rdma-sys", "MIT")];

/// Tools that run at build time and leave none of their code in a program. `tiny-keccak` is
/// inside a macro that Arrow uses only for WebAssembly.
const BUILD_TOOLS: [(&str, &str); 2] = [("cbindgen", "MPL-2.0"), ("tiny-keccak", "CC0-1.0")];

/// GPL texts that are one of a choice. Zstandard is offered under BSD-3-Clause too, and the MPL
/// names the GPL only as a licence that its code may be combined under.
const OPTIONAL_GPL: [(&str, &str); 2] = [("zstd-sys", "zstd/COPYING"), ("cbindgen", "LICENSE")];

pub(crate) fn check() -> Result<()> {
    let mut metadata = Binding::Default.cargo("metadata");
    metadata.args(["--format-version=1", "--all-features", "--locked"]);
    metadata
        .args(["x86_64", "aarch64"].map(|it| format!("--filter-platform={it}-unknown-linux-gnu")));
    let metadata: Value = serde_json::from_str(&process::read(&mut metadata)?)?;
    let packages = metadata["packages"].as_array().context("cannot read `cargo metadata`")?;
    let dependencies = packages.iter().filter(|package| !package["source"].is_null());
    let faults = dependencies.map(faults_of).collect::<Result<Vec<_>>>()?;
    ensure!(faults.iter().all(Vec::is_empty), "{}", faults.concat().join("\n"));
    eprintln!("xtask: all {} dependencies have permissive licences", faults.len());
    Ok(())
}

fn faults_of(package: &Value) -> Result<Vec<String>> {
    let name = package["name"].as_str().context("a package has no name")?;
    let folder = package["manifest_path"].as_str().and_then(|path| Path::new(path).parent());
    let folder = folder.with_context(|| format!("{name} has no folder"))?;
    let in_a_file = IN_A_FILE.iter().find(|it| it.0 == name).map(|it| it.1);
    let licence = package["license"].as_str().or(in_a_file).unwrap_or("none");
    let mut faults = Vec::new();
    let is_fine = is_allowed(licence) || BUILD_TOOLS.contains(&(name, licence));
    faults.extend((!is_fine).then(|| format!("{name} has the licence `{licence}`")));
    for file in licence_files(folder)? {
        let is_optional = OPTIONAL_GPL.iter().any(|it| it.0 == name && file == folder.join(it.1));
        let text = String::from_utf8_lossy(&fs::read(&file)?).to_uppercase();
        if !is_optional && text.contains("GENERAL PUBLIC LICENSE") {
            faults.push(format!("{name} carries code under a GPL: see {}", file.display()));
        }
    }
    Ok(faults)
}

fn is_allowed(licence: &str) -> bool {
    Expression::parse_mode(licence, ParseMode::LAX).is_ok_and(|expression| {
        expression.evaluate(|term| term.license.id().is_some_and(|id| ALLOWED.contains(&id.name)))
    })
}

fn licence_files(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in folder.read_dir().with_context(|| format!("cannot read {}", folder.display()))? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().to_uppercase();
        if entry.file_type()?.is_dir() {
            files.extend(licence_files(&entry.path())?);
        } else if name.starts_with("LICEN") || name.starts_with("COPYING") {
            files.push(entry.path());
        }
    }
    Ok(files)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_choice_needs_one_permissive_licence_and_a_conjunction_needs_all() {
        assert!(["MIT/Apache-2.0", "MIT OR LGPL-2.1-or-later"].into_iter().all(is_allowed));
        assert!(!["GPL-2.0", "MIT AND GPL-2.0-only", "none", ""].into_iter().any(is_allowed));
    }

    #[test]
    fn gpl_sources_inside_a_crate_that_says_mit_are_found() {
        let folder = tempfile::tempdir().unwrap();
        let manifest = folder.path().join("Cargo.toml");
        let package = serde_json::json!({"name": "x", "license": "MIT", "manifest_path": manifest});
        assert!(faults_of(&package).unwrap().is_empty());
        fs::create_dir(folder.path().join("loader")).unwrap();
        fs::write(folder.path().join("loader/LICENSE"), "GNU General Public License").unwrap();
        assert!(faults_of(&package).unwrap()[0].starts_with("x carries code under a GPL"));
    }
}
