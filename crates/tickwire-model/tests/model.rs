//! The model under rdma-core's own example programs, which check what they receive.

use std::net::TcpListener;
use std::process::{Child, Output, Stdio};
use std::time::{Duration, Instant};

use tickwire_model::{Fabric, Link, Setup};

const ROUND_TRIPS: u64 = 100;

/// Runs a program's server on the first host and its client on the second, until the client ends.
fn pingpong(fabric: &Fabric, line: &str) -> (Child, Output) {
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let line = format!("{line} --chk --iters={ROUND_TRIPS} --port={port}");
    let (program, arguments) = line.split_once(' ').unwrap();
    let command = |host| {
        let mut command = fabric.command(host, program);
        command.args(arguments.split(' '));
        command
    };
    let (server, start) = (command(0).stdout(Stdio::null()).spawn().unwrap(), Instant::now());
    loop {
        let client = command(1).arg("127.0.0.1").output().unwrap();
        let is_early = String::from_utf8_lossy(&client.stderr).contains("Couldn't connect");
        if !is_early || start.elapsed() > Duration::from_secs(60) {
            return (server, client);
        }
        std::thread::sleep(Duration::from_millis(20));
    }
}

#[test]
#[ignore = "needs libmlx5 and ibverbs-utils: run `cargo xtask test model`"]
fn rdma_cores_pingpongs_run_on_both_link_layers() {
    for (link, line) in [
        (Link::InfiniBand, "ibv_rc_pingpong --size=16 --ts --new_send"),
        (Link::InfiniBand, "ibv_ud_pingpong --size=100"),
        (Link::Roce, "ibv_rc_pingpong --size=5000 --gid-idx=3"),
        (Link::Roce, "ibv_ud_pingpong --size=4096 --gid-idx=3"),
    ] {
        let fabric = Fabric::start(Setup::new(link, 2));
        let (mut server, client) = pingpong(&fabric, line);
        assert!(client.status.success() && server.wait().unwrap().success(), "{line}: {client:?}");
        assert!(!String::from_utf8_lossy(&client.stdout).contains("invalid data"), "{line}");
        assert_eq!(fabric.counters().receives, 2 * ROUND_TRIPS, "{line}");
    }
}

#[test]
#[ignore = "needs libmlx5 and ibverbs-utils: run `cargo xtask test model`"]
fn a_packet_crosses_only_within_one_partition_that_has_a_full_member() {
    for (pkeys, crosses) in
        [([0x8020, 0x0020], true), ([0x0020; 2], false), ([0x8020, 0x8030], false)]
    {
        let mut setup = Setup::new(Link::InfiniBand, 2);
        (0..2).for_each(|host| setup.port_mut(host, 0).pkeys = vec![pkeys[host]]);
        let fabric = Fabric::start(setup);
        let (mut server, client) = pingpong(&fabric, "ibv_rc_pingpong --size=16");
        server.kill().and_then(|()| server.wait()).unwrap();
        let errors = String::from_utf8_lossy(&client.stderr);
        assert_eq!(client.status.success(), crosses, "{pkeys:x?}: {errors}");
        assert_eq!(errors.contains("retry counter exceeded"), !crosses, "{pkeys:x?}: {errors}");
    }
}
