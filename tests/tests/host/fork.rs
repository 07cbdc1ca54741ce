//! A forked child neither disturbs its parent's endpoints nor keeps them once the parent has gone.
//!
//! Each test forks in a process of its own, where no other test's thread can hold a lock.

#![allow(unsafe_code)]

use std::io::{BufRead, BufReader};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use rustix::process::{Pid, Signal, WaitOptions, kill_process, waitpid};
use tickwire::feed::{Publisher, Subscriber, Tag};
use tickwire::order::{Client, Server};
use tickwire::{Error, SendError};
use tickwire_tests::{PATIENCE, Process, free_port, role, shm_url, wait_until};

use crate::{deliver, payloads, round_trip};

/// Runs `child` in a forked process, which exits with 0 unless that panics.
fn fork(child: impl FnOnce()) -> Pid {
    // SAFETY: the child runs only `child`, and the parent's other threads are the library's own.
    unsafe {
        let id = libc::fork();
        if id == 0 {
            libc::_exit(catch_unwind(AssertUnwindSafe(child)).is_err().into());
        }
        Pid::from_raw(id).unwrap()
    }
}

/// A feed and an order endpoint on each link, with a space between.
fn links() -> [String; 2] {
    let (name, port) = (shm_url(), free_port());
    [format!("{name} {name}"), format!("udp://127.0.0.1:{port} tcp://127.0.0.1:{port}")]
}

#[test]
fn a_child_that_drops_everything_leaves_its_parents_endpoints_working() {
    let Some(urls) = role() else {
        return links().iter().for_each(|urls| assert!(Process::rerun(urls).finish().success()));
    };
    let (feed, orders) = urls.split_once(' ').unwrap();
    let (subscriber, mut publisher) =
        (Subscriber::open(feed).unwrap(), Publisher::open(feed).unwrap());
    let (mut server, mut client) = (Server::open(orders).unwrap(), Client::open(orders).unwrap());
    let mut subscribers = vec![subscriber];
    deliver(&mut publisher, &mut subscribers, b"before");
    round_trip(&mut client, &mut server);

    let mut ends = Some((publisher, subscribers, server, client));
    let child = fork(|| {
        let (mut publisher, _subscribers, _server, mut client) = ends.take().unwrap();
        assert_eq!(publisher.try_publish(Tag::RAW, b"child"), Err(SendError::Closed));
        assert_eq!(client.try_request(b"child"), Err(SendError::Closed));
        publisher.end();
    });
    let (_, status) = waitpid(Some(child), WaitOptions::empty()).unwrap().unwrap();
    assert_eq!(status.exit_status(), Some(0));

    let (mut publisher, mut subscribers, mut server, mut client) = ends.unwrap();
    assert!(matches!(Server::open(orders), Err(Error::InUse { .. })));
    if feed.starts_with("shm") {
        assert!(matches!(Publisher::open(feed), Err(Error::InUse { .. })));
        subscribers.push(Subscriber::open(feed).unwrap());
    }
    deliver(&mut publisher, &mut subscribers, b"after");
    round_trip(&mut client, &mut server);
    round_trip(&mut Client::open(orders).unwrap(), &mut server);
}

/// A forked child of a process that this test started.
struct Orphan(Pid);

impl Drop for Orphan {
    fn drop(&mut self) {
        let _ = kill_process(self.0, Signal::KILL);
    }
}

#[test]
fn a_child_that_outlives_its_parent_blocks_no_restart() {
    if let Some(urls) = role() {
        let (feed, orders) = urls.split_once(' ').unwrap();
        let mut ends = (Subscriber::open(feed).unwrap(), Publisher::open(feed).unwrap());
        let mut server = Server::open(orders).unwrap();
        wait_until("the client", || server.poll(1, |_, _| {}).is_ok() && server.clients() > 0);
        fork(|| {
            println!("\n{}", std::process::id());
            std::thread::sleep(PATIENCE * 2);
        });
        return wait_until("the kill", || (payloads(&mut ends.0), false).1);
    }
    for urls in links() {
        let (feed, orders) = urls.split_once(' ').unwrap();
        // Only a hang-up can tell this client in time that its server has gone.
        let mut client = Client::builder().keepalive(Duration::from_secs(60)).open(orders).unwrap();
        let mut parent = Process::rerun(&urls);
        client.wait_connected(PATIENCE).unwrap();
        let mut lines = BufReader::new(parent.stdout.take().unwrap()).lines();
        let id = lines.find_map(|line| line.unwrap().parse().ok()).unwrap();
        let _orphan = Orphan(Pid::from_raw(id).unwrap());
        drop(parent);

        let subscriber = Subscriber::open(feed).unwrap();
        deliver(&mut Publisher::open(feed).unwrap(), &mut [subscriber], b"again");
        wait_until("the hang-up", || client.poll(16, |_, _| {}).is_ok() && !client.is_connected());
        round_trip(&mut client, &mut Server::open(orders).unwrap());
    }
}
