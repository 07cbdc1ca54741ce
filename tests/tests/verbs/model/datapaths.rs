//! Each data path does what the device tests ask, and talks to each other one.

use std::collections::BTreeSet;

use tickwire::Error;
use tickwire::link::{AnyConnector, AnyReceiver, AnySender, Connection, Connector, RdmaError};
use tickwire_model::{Link, Setup};

use crate::rdma::{multicast, reliable};
use crate::support::{ON_MODEL, connect, endpoint, free_socket, group, next_message, next_packet};
use crate::support::{on_each_datapath, pattern, patterned, publish, wait};

#[test]
#[ignore = "needs libmlx5: run `cargo xtask test model`"]
fn multicast_keeps_a_backlog_in_order_and_counts_a_dry_ring() {
    on_each_datapath(Setup::new(Link::Roce, 1), |_| {
        multicast::a_backlog_is_delivered_in_order_even_after_its_sender_has_gone();
        multicast::a_ring_that_ran_dry_is_counted_and_never_slows_the_sender();
    });
}

#[test]
#[ignore = "needs libmlx5: run `cargo xtask test model`"]
fn connections_keep_their_credits_sizes_and_last_messages() {
    on_each_datapath(Setup::new(Link::InfiniBand, 1), |fabric| {
        reliable::sides_of_different_depths_keep_their_credits_and_have_room_for_two_when_idle();
        reliable::credits_behind_unread_messages_still_reach_a_sender_that_never_reads();
        reliable::the_smaller_size_limit_holds_both_ways_and_may_be_above_the_mtu();
        reliable::a_close_arrives_after_every_message_even_when_no_credit_was_left();
        assert_eq!(fabric.counters().receiver_not_ready, 0);
    });
}

#[test]
#[ignore = "needs libmlx5: run `cargo xtask test model`"]
fn each_end_chooses_its_data_path_alone() {
    on_each_datapath(Setup::new(Link::Roce, 1), |_| {
        reliable::flood(&mut connect("datapath=mlx5", ""), 300, 200);
        let mut receivers = ["datapath=mlx5&depth=7", "datapath=verbs&depth=7"]
            .map(|more| AnyReceiver::open(&group(1, more)).unwrap());
        let mut sender = AnySender::open(&group(1, "depth=8")).unwrap();
        for len in 1..=300 {
            publish(&mut sender, len, len as usize);
            assert!(receivers.iter_mut().all(|it| next_packet(it) == patterned(len, len as usize)));
        }
    });
}

/// libmlx5 locks a doorbell register that queue pairs share, and a page holds two registers.
#[test]
#[ignore = "needs libmlx5: run `cargo xtask test model`"]
fn no_two_of_a_hundred_sessions_share_a_doorbell_register() {
    tickwire_model::run(Setup::new(Link::Roce, 1), |fabric| {
        ON_MODEL.set(Some("verbs"));
        let url = endpoint(free_socket(), "depth=4");
        let mut listener = AnyConnector::listen(&url).unwrap();
        let mut clients = vec![];
        let mut sessions: Vec<_> = (0..100)
            .map(|_| {
                let mut dialler = AnyConnector::dial(&url).unwrap();
                clients.push(wait(|| dialler.poll()?.ok()));
                wait(|| listener.poll()).unwrap()
            })
            .collect();
        let pages: Vec<_> = fabric.queue_pairs().iter().map(|it| it.doorbell_page).collect();
        for page in pages.iter().collect::<BTreeSet<_>>() {
            assert!(pages.iter().filter(|&it| it == page).count() <= 2, "{pages:?}");
        }
        sessions[99].try_send(16, |buffer| pattern(9, buffer)).unwrap();
        assert_eq!(next_message(&mut clients[99]), Ok(patterned(9, 16)));
    });
}

#[test]
#[ignore = "needs libmlx5: run `cargo xtask test model`"]
fn the_direct_path_does_not_open_if_its_messages_do_not_come_back() {
    tickwire_model::run(Setup::new(Link::InfiniBand, 1), |fabric| {
        ON_MODEL.set(Some("mlx5"));
        fabric.drop_datagrams(|_| true);
        let error = AnyReceiver::open(&group(1, "")).unwrap_err();
        assert!(matches!(error, Error::Rdma(RdmaError::Datapath { .. })), "{error}");
        assert!(error.to_string().contains("self-test: message 1, of 1 bytes, did not come back"));
    });
}

#[test]
#[ignore = "needs libmlx5: run `cargo xtask test model`"]
fn the_direct_path_opens_on_a_limited_member_that_cannot_hear_itself() {
    let mut setup = Setup::new(Link::InfiniBand, 1);
    setup.port_mut(0, 0).pkeys = vec![0x7fff];
    tickwire_model::run(setup, |fabric| {
        ON_MODEL.set(Some("mlx5"));
        AnyConnector::listen(&endpoint(free_socket(), "")).unwrap();
        assert!(fabric.counters().sends > 0 && fabric.counters().receives == 0);
    });
}
