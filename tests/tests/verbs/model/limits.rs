//! Depths, pinned memory, and a card or a host with no multicast.

use tickwire::Error;
use tickwire::clock::Time;
use tickwire::link::{AnyConnector, AnyReceiver, AnySender, Connection, LinkEvent};
use tickwire::link::{RdmaError, Receiver};
use tickwire_model::{Fabric, Link, Setup};

use crate::support::{connect, endpoint, free_socket, group, next_message, next_packet};
use crate::support::{on_each_datapath, pattern, patterned, publish, wait, with_memlock};

/// The length of the last send entry, which is 32 or 80 bytes if the payload was not inline.
fn last_entry_len(fabric: &Fabric) -> usize {
    fabric.take_entries().last().unwrap().bytes.len()
}

#[test]
#[ignore = "needs libmlx5: run `cargo xtask test model`"]
fn the_deepest_connection_opens_and_still_sends_236_bytes_inline() {
    on_each_datapath(Setup::new(Link::InfiniBand, 1), |fabric| {
        let mut pair = connect("depth=8192&max-len=1024", "depth=8192&max-len=1024");
        fabric.take_entries();
        pair.client.try_send(236, |buffer| pattern(1, buffer)).unwrap();
        assert_eq!(last_entry_len(fabric), 256);
        assert_eq!(next_message(&mut pair.server), Ok(patterned(1, 236)));
    });
}

fn limit_in(error: Error) -> u32 {
    let text = error.to_string();
    let Error::Rdma(RdmaError::Depth { depth, most, .. }) = error else { panic!("{text}") };
    assert!(text.contains(&format!("depth={depth} is above the limit of mlx5_0, which is {most}")));
    most
}

#[test]
#[ignore = "needs libmlx5: run `cargo xtask test model`"]
fn a_depth_above_the_devices_is_refused_with_a_limit_that_works() {
    on_each_datapath(Setup::new(Link::InfiniBand, 1), |fabric| {
        // Older kernels report more requests than a send queue of 32,768 blocks can hold.
        for reported in [8192, 32768] {
            fabric.change(|setup| setup.hosts[0].devices[0].max_qp_wr = reported);
            let open = |depth| AnySender::open(&group(1, &format!("depth={depth}&max-len=256")));
            let most = limit_in(open(32768).unwrap_err());
            assert!([4096, 8192].contains(&most), "{most}");
            let mut sender = open(most).unwrap();
            fabric.take_entries();
            publish(&mut sender, 1, 188);
            assert_eq!(last_entry_len(fabric), 256);
        }
        fabric.change(|setup| setup.hosts[0].devices[0].max_qp_wr = 1024);
        let listener = AnyConnector::listen(&endpoint(free_socket(), "depth=1025"));
        assert_eq!(limit_in(listener.unwrap_err()), 1024);
        assert_eq!(limit_in(AnyReceiver::open(&group(1, "depth=1025")).unwrap_err()), 1024);
    });
}

#[test]
#[ignore = "needs libmlx5: run `cargo xtask test model`"]
fn two_default_subscribers_open_and_join_again_within_the_usual_memlock_limit() {
    const USUAL: u64 = 8 << 20;
    let mut setup = Setup::new(Link::InfiniBand, 1);
    setup.hosts[0].memlock = USUAL;
    on_each_datapath(setup, |fabric| {
        let open = |line| with_memlock(USUAL, || AnyReceiver::open(&group(line, "")).unwrap());
        let mut lines = [1, 2].map(open);
        let _recovery = AnyConnector::listen(&endpoint(free_socket(), "")).unwrap();
        fabric.end_memberships();
        for line in &mut lines {
            assert!(matches!(wait(|| line.maintain(Time::ZERO)), LinkEvent::Down(_)));
        }
        // Neither old ring goes until its line is maintained again, so all four exist at once.
        wait(|| (fabric.queue_pairs().len() == 4).then_some(()));
        for line in &mut lines {
            assert_eq!(wait(|| line.maintain(Time::ZERO)), LinkEvent::Up);
        }
        publish(&mut AnySender::open(&group(1, "depth=4")).unwrap(), 1, 16);
        assert_eq!(next_packet(&mut lines[0]), patterned(1, 16));
    });
}

#[test]
#[ignore = "needs libmlx5: run `cargo xtask test model`"]
fn a_feed_names_the_missing_rdma_cm_device() {
    on_each_datapath(Setup::new(Link::Roce, 1), |fabric| {
        fabric.change(|setup| setup.hosts[0].has_rdma_cm = false);
        let error = AnyReceiver::open(&group(1, "")).unwrap_err().to_string();
        assert!(error.contains("run `modprobe rdma_ucm`"), "{error}");
    });
}

#[test]
#[ignore = "needs libmlx5: run `cargo xtask test model`"]
fn a_card_with_no_multicast_says_so_and_can_still_publish() {
    let mut setup = Setup::new(Link::Roce, 1);
    setup.hosts[0].devices[0].attaches_multicast = false;
    on_each_datapath(setup, |_| {
        let error = AnyReceiver::open(&group(1, "")).unwrap_err();
        assert!(matches!(error, Error::Rdma(RdmaError::NoMulticast { .. })), "{error}");
        assert!(error.to_string().starts_with("mlx5_0 cannot subscribe"), "{error}");
        publish(&mut AnySender::open(&group(1, "")).unwrap(), 1, 16);
    });
}
