//! `cargo xtask setup` on machines that lack packages, with stand-ins for the package tools.

use std::os::unix::fs::PermissionsExt;
use std::process::Command;

/// Runs set-up with nothing on `PATH` but `scripts`, and returns all that it printed.
fn set_up_with(scripts: &[(&str, &str)]) -> String {
    let folder = tempfile::tempdir().unwrap();
    std::os::unix::fs::symlink("/usr/bin/env", folder.path().join("env")).unwrap();
    for (name, body) in scripts {
        let path = folder.path().join(name);
        std::fs::write(&path, format!("#!/bin/sh\n{body}\n")).unwrap();
        std::fs::set_permissions(path, PermissionsExt::from_mode(0o755)).unwrap();
    }
    let mut xtask = Command::new(env!("CARGO_BIN_EXE_xtask"));
    xtask.arg("setup").env("PATH", folder.path()).env("XDG_CACHE_HOME", folder.path());
    let output = xtask.output().unwrap();
    assert!(!output.status.success());
    String::from_utf8([output.stderr, output.stdout].concat()).unwrap()
}

#[test]
fn set_up_says_what_it_will_do_or_what_to_run() {
    let printed = set_up_with(&[]);
    assert!(printed.contains("sudo dnf install gcc\n"), "{printed}");

    let apt_get = r#"case "$*" in
        *--simulate*) echo 'Inst cmake (3.25 Debian)'; echo 'Inst make [4.2] (4.3 Debian)' ;;
        *install*) echo 'E: the disk is full' >&2; exit 100 ;;
    esac"#;
    let sudo = r#"shift; exec "$@""#;
    let printed = set_up_with(&[
        ("apt-get", apt_get),
        ("dpkg-query", "exit 1"),
        ("sudo", sudo),
        ("true", ""),
    ]);
    assert!(printed.contains("  install: cmake\n  replace: make 4.2 with 4.3\n"), "{printed}");
    assert!(printed.contains("sudo apt-get install --no-install-recommends gcc"), "{printed}");
    assert!(printed.contains("the disk is full"), "{printed}");
}
