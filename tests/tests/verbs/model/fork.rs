//! A fork leaves the parent's queue pairs working, and gives the child no way to the card.

#![allow(unsafe_code)]

use std::fs;
use std::ops::Range;
use std::os::fd::BorrowedFd;
use std::panic::{AssertUnwindSafe, catch_unwind};

use rustix::net::{AddressFamily, getpeername};
use rustix::process::{Pid, WaitOptions, waitpid};
use tickwire::link::{AnyReceiver, AnySender, Connection, Sender};
use tickwire_model::{Link, Setup};

use crate::support::{ON_MODEL, connect, group, next_message, next_packet, on_each_datapath};
use crate::support::{pattern, patterned, publish};

/// Runs `child` in a forked process, and waits for it to succeed.
fn in_child(child: impl FnOnce()) {
    // SAFETY: the child runs only `child`, and the parent's other threads are the library's own.
    let id = unsafe {
        let id = libc::fork();
        if id == 0 {
            libc::_exit(catch_unwind(AssertUnwindSafe(child)).is_err().into());
        }
        id
    };
    let (_, status) = waitpid(Pid::from_raw(id), WaitOptions::empty()).unwrap().unwrap();
    assert_eq!(status.exit_status(), Some(0), "{status:?}");
}

fn tcp_connections() -> usize {
    // SAFETY: asking for the peer of a number that is not open only gives an error.
    let peer = |number| getpeername(unsafe { BorrowedFd::borrow_raw(number) }).ok().flatten();
    (0..1024).filter_map(peer).filter(|it| it.address_family() == AddressFamily::INET).count()
}

/// The permissions and the addresses of each mapping that a child does not get.
fn kept_from_children() -> Vec<(String, Range<usize>)> {
    let smaps = fs::read_to_string("/proc/self/smaps").unwrap();
    let address = |text| usize::from_str_radix(text, 16).ok();
    let heads = smaps.lines().filter_map(|line| {
        let (start, rest) = line.split_once('-')?;
        let (end, rest) = rest.split_once(' ')?;
        Some((rest[..4].to_owned(), address(start)?..address(end)?))
    });
    let flags = smaps.lines().filter(|line| line.starts_with("VmFlags:"));
    heads.zip(flags).filter(|(_, flags)| flags.contains(" dc")).map(|(head, _)| head).collect()
}

#[test]
#[ignore = "needs libmlx5: run `cargo xtask test model`"]
fn a_child_holds_no_connection_and_dropping_its_links_leaves_the_parents_working() {
    on_each_datapath(Setup::new(Link::InfiniBand, 1), |_| {
        let url = group(1, "");
        let feed = (AnyReceiver::open(&url).unwrap(), AnySender::open(&url).unwrap());
        let mut ends = Some((feed, connect("", "")));
        assert_eq!(tcp_connections(), 2);
        in_child(|| {
            assert_eq!(tcp_connections(), 0);
            drop(ends.take());
        });
        let ((mut receiver, mut sender), mut pair) = ends.unwrap();
        publish(&mut sender, 1, 16);
        assert_eq!(next_packet(&mut receiver), patterned(1, 16));
        pair.client.try_send(16, |buffer| pattern(2, buffer)).unwrap();
        assert_eq!(next_message(&mut pair.server), Ok(patterned(2, 16)));
    });
}

/// The model has no netlink to say that it copies pinned pages at a fork, so it is an old kernel.
#[test]
#[ignore = "needs libmlx5: run `cargo xtask test model`"]
fn a_child_shares_neither_the_send_ring_nor_the_doorbell_of_the_direct_path() {
    tickwire_model::run(Setup::new(Link::InfiniBand, 1), |_| {
        ON_MODEL.set(Some("mlx5"));
        let (mut sender, mut in_ring) = (AnySender::open(&group(1, "")).unwrap(), 0);
        sender.try_send(16, |inline| in_ring = inline.as_ptr().addr()).unwrap();
        let kept = kept_from_children();
        assert!(kept.iter().any(|(_, addresses)| addresses.contains(&in_ring)), "{kept:x?}");
        // The model's register pages allow no access.
        assert!(kept.iter().any(|(access, _)| access == "---p"), "{kept:x?}");
    });
}
