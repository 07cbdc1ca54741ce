//! RC between two ports: partitions, service levels and credits.

use tickwire::link::{AnyConnection, AnyConnector, Connection, Connector, Disconnect};
use tickwire::link::{PeerFault, RdmaError};
use tickwire::{Error, SendError};
use tickwire_model::{PortState, Status};
use tickwire_tests::{free_port, wait_for, wait_until};

use crate::on_infiniband;

/// A listener on the first port, and a dialler on the second.
fn connectors(server: &str, client: &str, between: impl FnOnce()) -> [AnyConnector; 2] {
    let url = format!("rdma://127.0.0.1:{}", free_port());
    let listener = AnyConnector::listen(&format!("{url}?device=mlx5_0&{server}")).unwrap();
    between();
    [listener, AnyConnector::dial(&format!("{url}?local=127.0.1.1&{client}")).unwrap()]
}

pub(crate) fn connect(server: &str, client: &str) -> [AnyConnection; 2] {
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
#[ignore = "needs libmlx5: run `cargo xtask test model`"]
fn each_side_sets_its_own_pkey_index_and_the_urls_values() {
    on_infiniband(
        |setup| {
            setup.port_mut(0, 0).pkeys = vec![0xffff, 0, 0, 0x8020];
            setup.port_mut(0, 1).pkeys = vec![0x7fff, 0x0020];
        },
        |fabric| {
            let _ends = connect("sl=5&pkey=0x0020", "sl=5&pkey-index=1&ack-timeout=9&retries=2");
            for (device, index, retry) in [(0, 3, (14, 7)), (1, 1, (9, 2))] {
                let own =
                    fabric.queue_pairs().into_iter().rfind(|it| it.port.device == device).unwrap();
                let set = own.attributes;
                assert_eq!((set.pkey_index, set.access_flags), (index, 0));
                assert_eq!(
                    (set.path.sl, set.path.dlid, set.path.is_global),
                    (5, [0x101, 1][device], false)
                );
                assert_eq!(((set.timeout, set.retry_cnt), set.rnr_retry), (retry, 0));
            }
        },
    );
}

#[test]
#[ignore = "needs libmlx5: run `cargo xtask test model`"]
fn a_pair_that_could_never_talk_is_refused() {
    on_infiniband(
        |setup| {
            setup.port_mut(0, 0).pkeys = vec![0x0020, 0x8010];
            setup.port_mut(0, 1).pkeys = vec![0x0020, 0x8030];
        },
        |_| {
            let absent = AnyConnector::listen("rdma://127.0.0.1:0?sl=0&pkey=0x0040").unwrap_err();
            assert!(
                matches!(absent, Error::Rdma(RdmaError::PKeyAbsent { pkey: 0x0040, .. })),
                "{absent}"
            );
            let both = |query| refusal(connectors(query, query, || ()));
            assert!(matches!(
                both("sl=0&pkey-index=0"),
                RdmaError::BothLimited { pkey: 0x0020, .. }
            ));
            assert!(matches!(
                both("sl=0&pkey-index=1"),
                RdmaError::PartitionsDiffer { ours: 0x8030, theirs: 0x8010, .. }
            ));
        },
    );
}

#[test]
#[ignore = "needs libmlx5: run `cargo xtask test model`"]
fn a_client_learns_that_the_server_has_lost_its_partition() {
    on_infiniband(
        |_| (),
        |fabric| {
            let query = "sl=0&pkey=0xffff";
            let error = refusal(connectors(query, query, || {
                fabric.change(|setup| setup.port_mut(0, 0).pkeys = vec![0x8001])
            }));
            assert!(
                matches!(error, RdmaError::PeerFailed { fault: PeerFault::PKey, .. }),
                "{error}"
            );
        },
    );
}

#[test]
#[ignore = "needs libmlx5: run `cargo xtask test model`"]
fn a_port_is_found_only_when_it_is_the_only_active_one() {
    on_infiniband(
        |_| (),
        |fabric| {
            let listen = || AnyConnector::listen("rdma://127.0.0.9:0?sl=0&pkey=0xffff");
            assert!(matches!(listen(), Err(Error::Rdma(RdmaError::AmbiguousPort { .. }))));
            fabric.change(|setup| setup.port_mut(0, 0).state = PortState::Init);
            listen().unwrap();
            fabric.change(|setup| setup.port_mut(0, 1).state = PortState::Down);
            let expected = "port mlx5_0/1 is Init, not Active: start a subnet manager";
            assert_eq!(listen().unwrap_err().to_string(), expected);
        },
    );
}

#[test]
#[ignore = "needs libmlx5: run `cargo xtask test model`"]
fn a_failure_is_reported_after_the_messages_that_had_arrived() {
    on_infiniband(
        |_| (),
        |fabric| {
            let [mut server, mut client] = connect("sl=0&pkey=0xffff", "sl=0&pkey=0xffff");
            server.try_send(3, |buffer| buffer.fill(9)).unwrap();
            let ours = fabric.queue_pairs().into_iter().rfind(|it| it.port.device == 1).unwrap();
            fabric.fail_next_send(ours.number, Status::RetryExceeded.into());
            client.try_send(3, |buffer| buffer.fill(1)).unwrap();
            assert_eq!(client.try_recv(&mut [0; 2048]), Ok(Some(3)));
            let end = wait_for("the end", || client.try_recv(&mut [0; 2048]).err());
            assert!(
                matches!(end, Disconnect::Fabric(reason) if reason.starts_with("retries ran out"))
            );
        },
    );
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

/// The model delivers at once, so each seed is one exact order of events.
#[test]
#[ignore = "needs libmlx5: run `cargo xtask test model`"]
fn in_any_order_of_calls_a_receive_is_posted_and_the_link_falls_quiet_with_room() {
    on_infiniband(
        |_| (),
        |fabric| {
            for depths in [[4, 4], [4, 5], [5, 6], [7, 4], [8, 9], [33, 4], [64, 64]] {
                let [server, client] =
                    depths.map(|depth| format!("sl=0&pkey=0xffff&depth={depth}"));
                let mut ends = connect(&server, &client).map(|connection| End(connection, 0, 0));
                for seed in 0..12 {
                    let mut random = fastrand::Rng::with_seed(seed);
                    for _ in 0..50 {
                        let end = &mut ends[random.usize(..2)];
                        (0..random.u8(1..12)).for_each(|_| end.act(&mut random));
                    }
                    let mut drain = || (0..70).for_each(|_| ends.iter_mut().for_each(End::receive));
                    drain();
                    let sends = fabric.counters().sends;
                    drain();
                    assert_eq!(
                        fabric.counters().sends,
                        sends,
                        "credits went on flowing: {depths:?}, seed {seed}"
                    );
                    assert_eq!(
                        (ends[0].1, ends[1].1),
                        (ends[1].2, ends[0].2),
                        "{depths:?}, seed {seed}"
                    );
                    assert!(
                        ends.iter_mut().all(|end| end.0.has_room(2, 2048)),
                        "{depths:?}, seed {seed}"
                    );
                }
            }
            assert_eq!(fabric.counters().receiver_not_ready, 0);
        },
    );
}
