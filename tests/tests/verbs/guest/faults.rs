//! What the links do when the port, its address or its MTU changes under them.

use std::process::Command;

use tickwire::clock::Time;
use tickwire::link::{AnyConnector, AnyReceiver, AnySender, Disconnect, LinkEvent, RdmaError};
use tickwire::link::{Connection, Receiver, Sender};
use tickwire::{Error, SendError};

use crate::support::{address, connect, endpoint, free_socket, group};
use crate::support::{next_message, next_packet, pattern, patterned, publish, wait};

fn ip(arguments: &str) {
    assert!(Command::new("ip").args(arguments.split(' ')).status().unwrap().success());
}

struct Feed {
    sender: AnySender,
    receiver: AnyReceiver,
}

impl Feed {
    fn open(number: u8) -> Self {
        let url = group(number, "");
        Self { receiver: AnyReceiver::open(&url).unwrap(), sender: AnySender::open(&url).unwrap() }
    }

    fn events(&mut self) -> [LinkEvent; 2] {
        [wait(|| self.sender.maintain(Time::ZERO)), wait(|| self.receiver.maintain(Time::ZERO))]
    }

    fn carries(&mut self, number: u32) {
        publish(&mut self.sender, number, 16);
        assert_eq!(next_packet(&mut self.receiver), patterned(number, 16));
    }

    fn survives(&mut self, fault: &str, cure: &str) {
        self.carries(1);
        ip(fault);
        assert!(matches!(self.events(), [LinkEvent::Down(_), LinkEvent::Down(_)]));
        // More than the send queue holds: each is taken, filled in and dropped.
        let mut filled = 0;
        (0..2000).for_each(|_| self.sender.try_send(16, |_| filled += 1).unwrap());
        assert_eq!(filled, 2000);
        ip(cure);
        assert_eq!(self.events(), [LinkEvent::Up; 2]);
        self.carries(2);
    }
}

#[test]
#[ignore = "needs a lab guest"]
fn both_ends_join_again_after_each_port_flap() {
    let mut feed = Feed::open(10);
    (0..3).for_each(|_| feed.survives("link set eth0 down", "link set eth0 up"));
}

#[test]
#[ignore = "needs a lab guest"]
fn both_ends_join_again_when_their_gid_goes_and_comes_back() {
    let address = format!("{}/24 dev eth0", address());
    Feed::open(11).survives(&format!("address del {address}"), &format!("address add {address}"));
}

#[test]
#[ignore = "needs a lab guest"]
fn a_change_to_another_gid_costs_no_packet() {
    let mut feed = Feed::open(12);
    for change in ["add", "del"] {
        ip(&format!("address {change} 198.51.100.9/32 dev eth0"));
        for number in 0..2000 {
            feed.carries(number);
            assert_eq!(
                feed.sender.maintain(Time::ZERO).or(feed.receiver.maintain(Time::ZERO)),
                None
            );
        }
    }
}

#[test]
#[ignore = "needs a lab guest"]
fn a_port_that_is_down_is_named() {
    let orders = endpoint(free_socket(), "");
    ip("link set eth0 down");
    let errors = [AnySender::open(&group(13, "")).err(), AnyConnector::listen(&orders).err()];
    ip("link set eth0 up");
    for error in errors {
        assert!(
            matches!(error, Some(Error::Rdma(RdmaError::PortNotActive { state: "Down", .. }))),
            "{error:?}"
        );
    }
}

#[test]
#[ignore = "needs a lab guest"]
fn a_size_above_the_mtu_is_refused() {
    let error = AnySender::open(&group(14, "max-len=2048")).unwrap_err();
    assert!(matches!(error, Error::Rdma(RdmaError::AboveMtu { max_len: 2048, mtu: 1024, .. })));
}

#[test]
#[ignore = "needs a lab guest"]
fn a_connection_whose_packets_cannot_leave_ends_with_the_cards_reason() {
    let mut pair = connect("", "ack-timeout=10&retries=1");
    let address = format!("{}/24 dev eth0", address());
    ip(&format!("address del {address}"));
    pair.client.try_send(16, |buffer| pattern(1, buffer)).unwrap();
    let end = next_message(&mut pair.client);
    ip(&format!("address add {address}"));
    assert!(matches!(end, Err(Disconnect::Fabric(_))), "{end:?}");
    assert_eq!(pair.client.try_send(16, |_| ()), Err(SendError::Closed));
}

#[test]
#[ignore = "needs a lab guest"]
fn an_idle_connection_ends_when_its_port_goes_down() {
    let mut pair = connect("", "");
    ip("link set eth0 down");
    let ends = [&mut pair.client, &mut pair.server].map(next_message);
    ip("link set eth0 up");
    assert!(ends.iter().all(|end| matches!(end, Err(Disconnect::Fabric(_)))), "{ends:?}");
}

#[test]
#[ignore = "needs a lab guest"]
fn the_direct_path_is_refused_on_soft_roce() {
    let errors = [
        AnySender::open(&group(15, "datapath=mlx5")).unwrap_err(),
        AnyConnector::listen(&endpoint(free_socket(), "datapath=mlx5")).unwrap_err(),
    ];
    for error in errors {
        assert!(matches!(error, Error::Rdma(RdmaError::Datapath { .. })), "{error}");
        assert!(error.to_string().contains("it is not an mlx5 device"), "{error}");
    }
}
