//! `cargo xtask cards` between two addresses on loopback, with scripts for the programs that it runs.

use std::fs;
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};

#[test]
fn both_hosts_write_one_report_and_fail_if_either_has_a_failure() {
    let folder = tempfile::tempdir().unwrap();
    let conformance = r#"echo "tests at $TICKWIRE_TEST_ADDRESS with $TICKWIRE_TEST_QUERY"
        [ "$TICKWIRE_TEST_ADDRESS ${TICKWIRE_TEST_QUERY##*=}" != "127.0.0.2 mlx5" ]"#;
    for (name, body) in [("tickwire", "exit 1"), ("conformance", conformance), ("verbs-bench", "")]
    {
        let path = folder.path().join(name);
        fs::write(&path, format!("#!/bin/sh\n{body}\n")).unwrap();
        fs::set_permissions(path, PermissionsExt::from_mode(0o755)).unwrap();
    }
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let hosts = ["127.0.0.2", "127.0.0.1"].map(|local| {
        let mut xtask = Command::new(env!("CARGO_BIN_EXE_xtask"));
        xtask.args([
            "cards",
            "127.0.0.1",
            "--local",
            local,
            "--sl=2",
            "--programs=.",
            "--out",
            local,
        ]);
        xtask.arg(format!("--port={port}")).current_dir(folder.path());
        (local, xtask.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap())
    });
    let [second, first] = hosts.map(|(local, mut child)| {
        assert_eq!(child.wait().unwrap().code(), Some(1));
        fs::read_to_string(folder.path().join(local)).unwrap()
    });
    assert_eq!(first, second);
    assert_eq!((first.matches("| passed |").count(), first.matches("FAILED").count()), (7, 1));
    for expected in [
        "| 127.0.0.2 | Conformance, datapath=mlx5 | FAILED |",
        "    tests at 127.0.0.2 with sl=2&pkey-index=0&datapath=mlx5\n",
        "pair 127.0.0.1 --serve --local=127.0.0.1 --datapath=mlx5 --sl=2",
    ] {
        assert!(first.contains(expected), "no {expected:?} in {first}");
    }
}
