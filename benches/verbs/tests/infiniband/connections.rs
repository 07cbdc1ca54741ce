//! RC between two ports: partitions, service levels and credits.

use tickwire::link::{AnyConnection, AnyConnector, Connection, Connector, Disconnect};
use tickwire::link::{PeerFault, RdmaError};
use tickwire::{Error, SendError};
use tickwire_tests::{free_port, wait_for, wait_until};

use crate::{fabric, world};

/// A listener on the first port, and a dialler on the second.
fn connectors(server: &str, client: &str, between: impl FnOnce()) -> [AnyConnector; 2] {
    let url = format!("rdma://127.0.0.1:{}", free_port());
    let listener = AnyConnector::listen(&format!("{url}?device=standin_0&{server}")).unwrap();
    between();
    [listener, AnyConnector::dial(&format!("{url}?local=192.0.2.2&{client}")).unwrap()]
}

fn connect(server: &str, client: &str) -> [AnyConnection; 2] {
    let mut ends = connectors(server, client, || ());
    ends.each_mut().map(|end| wait_for("a connection", || end.poll()).unwrap())
}

fn refusal([listener, mut dialler]: [AnyConnector; 2]) -> RdmaError {
    wait_until("the server to refuse", || listener.refused() > 0);
    match wait_for("the client to hear", || dialler.poll()) {
        Err(Error::Rdma(error)) => error,
        other => panic!("{other:?}"),
    }
}

#[test]
fn each_side_sets_its_own_pkey_index_and_the_urls_values() {
    let _turn = fabric(|fabric| {
        fabric.ports[0].pkeys = vec![0xffff, 0, 0, 0x8020];
        fabric.ports[1].pkeys = vec![0x7fff, 0x0020];
    });
    let _ends = connect("sl=5&pkey=0x0020", "sl=5&pkey-index=1&ack-timeout=9&retries=2");
    let fabric = &world().fabric;
    for (device, index, peer_lid, retry) in [(0, 3, 2, (14, 7)), (1, 1, 1, (9, 2))] {
        let steps: Vec<_> =
            fabric.modified.iter().filter(|it| it.0 == device).map(|it| &it.1).collect();
        let [.., init, receive, send] = steps[..] else { panic!("too few steps") };
        assert_eq!((init.pkey_index, init.qp_access_flags), (index, 0));
        assert_eq!(
            (receive.ah_attr.sl, receive.ah_attr.dlid, receive.ah_attr.is_global),
            (5, peer_lid, 0)
        );
        assert_eq!(((send.timeout, send.retry_cnt), send.rnr_retry), (retry, 0));
    }
    assert!(fabric.registered.iter().all(|&access| access == 1), "only local writes are allowed");
}

#[test]
fn a_pair_that_could_never_talk_is_refused() {
    let _turn = fabric(|fabric| {
        fabric.ports[0].pkeys = vec![0x0020, 0x8010];
        fabric.ports[1].pkeys = vec![0x0020, 0x8030];
    });
    let both = |query| refusal(connectors(query, query, || ()));
    assert!(matches!(both("sl=0&pkey-index=0"), RdmaError::BothLimited { pkey: 0x0020, .. }));
    assert!(matches!(
        both("sl=0&pkey-index=1"),
        RdmaError::PartitionsDiffer { ours: 0x8030, theirs: 0x8010, .. }
    ));
}

#[test]
fn a_client_learns_that_the_server_has_lost_its_partition() {
    let _turn = fabric(|_| ());
    let query = "sl=0&pkey=0xffff";
    let error = refusal(connectors(query, query, || world().fabric.ports[0].pkeys = vec![0x8001]));
    assert!(matches!(error, RdmaError::PeerFailed { fault: PeerFault::PKey, .. }), "{error}");
}

#[test]
fn a_port_is_found_only_when_it_is_the_only_active_one() {
    let _turn = fabric(|_| ());
    let listen = || AnyConnector::listen("rdma://127.0.0.1:0?sl=0&pkey=0xffff");
    assert!(matches!(listen(), Err(Error::Rdma(RdmaError::AmbiguousPort { .. }))));
    world().fabric.ports[0].state = 2;
    listen().unwrap();
    world().fabric.ports[1].state = 1;
    let expected = "port standin_0/1 is Init, not Active: start a subnet manager";
    assert_eq!(listen().unwrap_err().to_string(), expected);
}

#[test]
fn a_failure_is_reported_after_the_messages_that_had_arrived() {
    let _turn = fabric(|_| ());
    let [mut server, mut client] = connect("sl=0&pkey=0xffff", "sl=0&pkey=0xffff");
    server.try_send(3, |buffer| buffer.fill(9)).unwrap();
    world().fabric.ports[0].state = 1;
    client.try_send(3, |buffer| buffer.fill(1)).unwrap();
    assert_eq!(client.try_recv(&mut [0; 2048]), Ok(Some(3)));
    let end = wait_for("the end", || client.try_recv(&mut [0; 2048]).err());
    assert!(matches!(end, Disconnect::Fabric(reason) if reason.starts_with("retries ran out")));
}

/// One end, with how many messages it has sent and received.
struct End(AnyConnection, u64, u64);

impl End {
    fn send(&mut self) -> Result<(), SendError> {
        let sent = self.0.try_send(8, |buffer| buffer.copy_from_slice(&self.1.to_le_bytes()));
        sent.inspect(|()| self.1 += 1)
    }

    fn receive(&mut self) {
        let mut buffer = [0; 2048];
        if let Some(len) = self.0.try_recv(&mut buffer).unwrap() {
            assert_eq!(buffer[..len], self.2.to_le_bytes());
            self.2 += 1;
        }
    }

    fn act(&mut self, random: &mut fastrand::Rng) {
        match random.u8(..3) {
            0 => assert!(matches!(self.send(), Ok(()) | Err(SendError::Full))),
            1 if self.0.has_room(2, 8) => {
                self.receive();
                assert_eq!([self.send(), self.send()], [Ok(()); 2], "room was promised");
            }
            _ => self.receive(),
        }
    }
}

/// The stand-in delivers at once, so each seed is one exact order of events.
#[test]
fn in_any_order_of_calls_a_receive_is_posted_and_the_link_falls_quiet_with_room() {
    let _turn = fabric(|_| ());
    for depths in [[4, 4], [4, 5], [5, 6], [7, 4], [8, 9], [33, 4], [64, 64]] {
        let [server, client] = depths.map(|depth| format!("sl=0&pkey=0xffff&depth={depth}"));
        let mut ends = connect(&server, &client).map(|connection| End(connection, 0, 0));
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            for _ in 0..50 {
                let end = &mut ends[random.usize(..2)];
                (0..random.u8(1..12)).for_each(|_| end.act(&mut random));
            }
            let mut drain = || (0..70).for_each(|_| ends.iter_mut().for_each(End::receive));
            drain();
            let sends = world().fabric.sends;
            drain();
            assert_eq!(
                world().fabric.sends,
                sends,
                "credits went on flowing: {depths:?}, seed {seed}"
            );
            assert_eq!((ends[0].1, ends[1].1), (ends[1].2, ends[0].2), "{depths:?}, seed {seed}");
            assert!(ends.iter_mut().all(|end| end.0.has_room(2, 2048)), "{depths:?}, seed {seed}");
        }
    }
    assert_eq!(world().fabric.not_ready, 0);
}
