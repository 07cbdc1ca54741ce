//! What the links do when the port goes down, the driver is reloaded or a datagram is too large.

use std::fs;

use tickwire::clock::Time;
use tickwire::link::{AnyConnector, AnyReceiver, AnySender, Connection, Connector};
use tickwire::link::{Disconnect, Receiver};
use tickwire::order::{Client, ClientEvent, Server, ServerEvent};
use tickwire_model::{Device, Link, PortState, Setup};

use crate::support::{connect, endpoint, free_socket, group, next_message, next_packet};
use crate::support::{on_each_datapath, pattern, patterned, publish, wait};

#[test]
#[ignore = "needs libmlx5: run `cargo xtask test model`"]
fn an_idle_connection_ends_when_its_own_port_goes_down_and_not_for_another() {
    let mut setup = Setup::new(Link::InfiniBand, 1);
    setup.hosts[0].devices.push(Device::new(Link::InfiniBand, 0, 1));
    on_each_datapath(setup, |fabric| {
        let set = |device, state| fabric.change(|it| it.port_mut(0, device).state = state);
        let (mut kept, mut cut) = (connect("", ""), connect("local=127.0.1.1", "local=127.0.1.1"));
        set(1, PortState::Down);
        let ends = [&mut cut.client, &mut cut.server].map(next_message);
        assert_eq!(ends, [const { Err(Disconnect::Fabric("the port went down")) }; 2]);
        kept.client.try_send(16, |buffer| pattern(1, buffer)).unwrap();
        assert_eq!(next_message(&mut kept.server), Ok(patterned(1, 16)));
        set(1, PortState::Active);
    });
}

/// Polls both until the client has an event of which `is_wanted` approves. Neither may fail.
fn poll_until(client: &mut Client, server: &mut Server, is_wanted: fn(&ClientEvent<'_>) -> bool) {
    let mut is_done = false;
    wait(|| {
        let answered = server.poll(8, |event, responder| {
            if let ServerEvent::Request { ticket, payload, .. } = event {
                responder.try_reply(ticket, payload).unwrap();
            }
        });
        answered.and(client.poll(1, |event, _| is_done |= is_wanted(&event))).unwrap();
        is_done.then_some(())
    });
}

#[test]
#[ignore = "needs libmlx5: run `cargo xtask test model`"]
fn a_client_and_its_server_come_back_after_a_port_flap_and_after_a_driver_reload() {
    let outages: [fn(&mut Setup, bool); 2] = [
        |it, is_up| {
            it.port_mut(0, 0).state = if is_up { PortState::Active } else { PortState::Down }
        },
        |it, is_up| it.hosts[0].devices[0].is_present = is_up,
    ];
    on_each_datapath(Setup::new(Link::Roce, 1), |fabric| {
        let url = endpoint(free_socket(), "");
        let (mut server, mut client) = (Server::open(&url).unwrap(), Client::open(&url).unwrap());
        poll_until(&mut client, &mut server, |it| matches!(it, ClientEvent::Connected { .. }));
        for outage in outages {
            fabric.change(|setup| outage(setup, false));
            poll_until(&mut client, &mut server, |it| {
                matches!(it, ClientEvent::Disconnected { .. })
            });
            let refused = server.monitor().counters().refused;
            wait(|| {
                server.poll(8, |_, _| ()).and(client.poll(8, |_, _| ())).unwrap();
                (server.monitor().counters().refused > refused + 1).then_some(())
            });
            fabric.change(|setup| outage(setup, true));
            poll_until(&mut client, &mut server, |it| matches!(it, ClientEvent::Connected { .. }));
            client.try_request(b"again").unwrap();
            poll_until(&mut client, &mut server, |it| matches!(it, ClientEvent::Response { .. }));
        }
    });
}

#[test]
#[ignore = "needs libmlx5: run `cargo xtask test model`"]
fn a_removed_device_is_closed_once_its_connections_have_gone() {
    let descriptors = || fs::read_dir("/proc/self/fd").unwrap().count();
    on_each_datapath(Setup::new(Link::Roce, 1), |fabric| {
        let reload = || {
            let url = endpoint(free_socket(), "");
            let (mut listener, mut dialler) =
                (AnyConnector::listen(&url).unwrap(), AnyConnector::dial(&url).unwrap());
            let mut ends = [wait(|| dialler.poll()?.ok()), wait(|| listener.poll()).unwrap()];
            fabric.change(|setup| setup.hosts[0].devices[0].is_present = false);
            assert!(ends.iter_mut().all(|end| next_message(end).is_err()));
            fabric.change(|setup| setup.hosts[0].devices[0].is_present = true);
        };
        reload();
        let before = descriptors();
        (0..3).for_each(|_| reload());
        wait(|| (descriptors() <= before).then_some(()));
    });
}

#[test]
#[ignore = "needs libmlx5: run `cargo xtask test model`"]
fn a_datagram_above_the_subscribers_mtu_is_delivered_and_fails_nothing() {
    let mut setup = Setup::new(Link::Roce, 1);
    setup.hosts[0].devices.push(Device::new(Link::Roce, 0, 1));
    setup.port_mut(0, 0).mtu = 1024;
    on_each_datapath(setup, |_| {
        let mut receiver = AnyReceiver::open(&group(1, "depth=16")).unwrap();
        let mut sender = AnySender::open(&group(1, "").replace("127.0.0.1", "127.0.1.1")).unwrap();
        for len in [1025, 4096, 16] {
            publish(&mut sender, 1, len);
            assert_eq!(next_packet(&mut receiver), patterned(1, len));
        }
        assert_eq!(receiver.maintain(Time::ZERO), None);
    });
}
