//! Each kind of failed completion, by each data path: its name and the card's `vendor_err` come through.

use tickwire::clock::Time;
use tickwire::link::{AnyConnection, AnyReceiver, AnySender, Connection, Disconnect, LinkEvent};
use tickwire::link::{Receiver, Sender};
use tickwire_model::{Fabric, Failure, Status};
use tickwire_tests::wait_for;

use crate::connections::connect;
use crate::on_infiniband;

const DATAPATHS: [&str; 3] = ["verbs", "classic", "mlx5"];
const KINDS: [(Status, &str); 13] = [
    (Status::LocalLength, "LOC_LEN_ERR"),
    (Status::LocalQpOperation, "LOC_QP_OP_ERR"),
    (Status::LocalProtection, "LOC_PROT_ERR"),
    (Status::Flushed, "WR_FLUSH_ERR"),
    (Status::MemoryWindowBind, "MW_BIND_ERR"),
    (Status::BadResponse, "BAD_RESP_ERR"),
    (Status::LocalAccess, "LOC_ACCESS_ERR"),
    (Status::RemoteInvalidRequest, "REM_INV_REQ_ERR"),
    (Status::RemoteAccess, "REM_ACCESS_ERR"),
    (Status::RemoteOperation, "REM_OP_ERR"),
    (Status::RetryExceeded, "RETRY_EXC_ERR"),
    (Status::RnrRetryExceeded, "RNR_RETRY_EXC_ERR"),
    (Status::RemoteAborted, "REM_ABORT_ERR"),
];

/// Gives `fail` a URL's query and a failure, and checks the reason that it returns.
fn each_kind(fail: impl Fn(&Fabric, &str, Failure) -> &'static str) {
    on_infiniband(
        |_| (),
        |fabric| {
            for datapath in DATAPATHS {
                let query = format!("sl=0&pkey=0xffff&depth=8&datapath={datapath}");
                for ((status, name), vendor_err) in KINDS.into_iter().zip(0xb0..) {
                    let reason = fail(fabric, &query, Failure { status, vendor_err });
                    let ending = format!("(IBV_WC_{name}, vendor_err {vendor_err:#x})");
                    assert!(reason.ends_with(&ending), "{datapath}, {name}: {reason}");
                }
            }
        },
    );
}

/// The newest queue pair on one of the two cards.
fn newest_on(fabric: &Fabric, device: usize) -> u32 {
    fabric.queue_pairs().iter().rfind(|it| it.port.device == device).unwrap().number
}

fn reason_for_ending(connection: &mut AnyConnection) -> &'static str {
    match wait_for("the end", || connection.try_recv(&mut [0; 2048]).err()) {
        Disconnect::Fabric(reason) => reason,
        other => panic!("{other:?}"),
    }
}

fn reason_for_going_down(mut maintain: impl FnMut() -> Option<LinkEvent>) -> &'static str {
    match wait_for("news", &mut maintain) {
        LinkEvent::Down(reason) => reason,
        other => panic!("{other:?}"),
    }
}

fn feed(query: &str) -> (AnyReceiver, AnySender) {
    let url = |local| format!("rdma://239.1.1.1?local={local}&{query}");
    (AnyReceiver::open(&url("127.0.0.1")).unwrap(), AnySender::open(&url("127.0.1.1")).unwrap())
}

#[test]
#[ignore = "needs libmlx5: run `cargo xtask test model`"]
fn a_failed_rc_send_ends_the_connection_by_name() {
    each_kind(|fabric, query, failure| {
        let [_server, mut client] = connect(query, query);
        fabric.fail_next_send(newest_on(fabric, 1), failure);
        client.try_send(3, |buffer| buffer.fill(1)).unwrap();
        reason_for_ending(&mut client)
    });
}

#[test]
#[ignore = "needs libmlx5: run `cargo xtask test model`"]
fn a_failed_rc_receive_ends_the_connection_by_name() {
    each_kind(|fabric, query, failure| {
        let [mut server, mut client] = connect(query, query);
        fabric.fail_next_receive(newest_on(fabric, 0), failure);
        client.try_send(3, |buffer| buffer.fill(1)).unwrap();
        reason_for_ending(&mut server)
    });
}

#[test]
#[ignore = "needs libmlx5: run `cargo xtask test model`"]
fn a_failed_ud_send_takes_the_link_down_by_name() {
    each_kind(|fabric, query, failure| {
        let (_receiver, mut sender) = feed(query);
        fabric.fail_next_send(newest_on(fabric, 1), failure);
        reason_for_going_down(|| {
            let _ = sender.try_send(3, |buffer| buffer.fill(1));
            sender.maintain(Time::ZERO)
        })
    });
}

#[test]
#[ignore = "needs libmlx5: run `cargo xtask test model`"]
fn a_failed_ud_receive_takes_the_link_down_by_name() {
    each_kind(|fabric, query, failure| {
        let (mut receiver, mut sender) = feed(query);
        fabric.fail_next_receive(newest_on(fabric, 0), failure);
        sender.try_send(3, |buffer| buffer.fill(1)).unwrap();
        reason_for_going_down(|| {
            assert_eq!(receiver.try_recv(), None);
            receiver.maintain(Time::ZERO)
        })
    });
}

/// A subnet manager can demote a port at any time, and then the only symptom is a time-out.
#[test]
#[ignore = "needs libmlx5: run `cargo xtask test model`"]
fn a_connection_whose_ends_both_become_limited_members_runs_out_of_retries() {
    on_infiniband(
        |_| (),
        |fabric| {
            let mut pairs = DATAPATHS.map(|datapath| {
                let query = format!("sl=0&pkey=0xffff&retries=1&datapath={datapath}");
                connect(&query, &query)
            });
            fabric.change(|setup| {
                (0..2).for_each(|card| setup.port_mut(0, card).pkeys = vec![0x7fff])
            });
            pairs.iter_mut().for_each(|[_, client]| client.try_send(1, |it| it.fill(1)).unwrap());
            for [_, client] in &mut pairs {
                let reason = reason_for_ending(client);
                assert!(reason.ends_with("(IBV_WC_RETRY_EXC_ERR, vendor_err 0x81)"), "{reason}");
            }
            assert!(fabric.counters().bad_pkey >= 3);
        },
    );
}

#[test]
#[ignore = "needs libmlx5: run `cargo xtask test model`"]
fn a_service_level_with_no_lane_runs_out_of_retries() {
    on_infiniband(
        |setup| setup.dropped_service_levels = vec![5],
        |_| {
            let query = "sl=5&pkey=0xffff&retries=1";
            let [_server, mut client] = connect(query, query);
            client.try_send(1, |buffer| buffer.fill(1)).unwrap();
            assert!(reason_for_ending(&mut client).contains("IBV_WC_RETRY_EXC_ERR"));
        },
    );
}
