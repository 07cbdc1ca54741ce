//! Multicast under a subnet manager: what a join checks, and what ends a membership.

use tickwire::Error;
use tickwire::clock::Time;
use tickwire::link::{AnyReceiver, AnySender, LinkEvent, RdmaError, Receiver, Sender};
use tickwire_model::{Event, Group, PortId, Setup};
use tickwire_tests::wait_for;

use crate::on_infiniband;

const URL: &str = "rdma://239.1.1.1?local=127.0.0.1&sl=1&pkey=0x0010&depth=64";
const ENDED: &str = "the fabric ended the multicast membership";

fn market_data(setup: &mut Setup) {
    let port = setup.port_mut(0, 0);
    (port.pkeys, port.interfaces[0].pkey) = (vec![0xffff, 0x8010], 0x8010);
    setup.groups.push(Group { pkey: 0x0010, service_level: 1, traffic_class: 0 });
}

fn carries(sender: &mut AnySender, receiver: &mut AnyReceiver) {
    sender.try_send(300, |buffer| buffer.fill(7)).unwrap();
    assert_eq!(receiver.try_recv(), Some(&[7; 300][..]));
}

#[test]
#[ignore = "needs libmlx5: run `cargo xtask test model`"]
fn a_sender_falls_back_to_a_full_join_and_keeps_to_the_default_group_mtu() {
    on_infiniband(market_data, |fabric| {
        fabric.change(|setup| setup.allows_send_only_joins = false);
        let mut sender = AnySender::open(URL).unwrap();
        assert_eq!(sender.max_len(), 2048);
        carries(&mut sender, &mut AnyReceiver::open(URL).unwrap());
    });
}

#[test]
#[ignore = "needs libmlx5: run `cargo xtask test model`"]
fn a_group_that_differs_from_the_url_is_refused() {
    on_infiniband(market_data, |_| {
        let refusal = |from, to| match AnyReceiver::open(&URL.replace(from, to)) {
            Err(Error::Rdma(error)) => error,
            other => panic!("{other:?}"),
        };
        assert!(matches!(
            refusal("sl=1", "sl=2"),
            RdmaError::ServiceLevelsDiffer { ours: 2, theirs: 1, .. }
        ));
        assert!(matches!(
            refusal("0x0010", "0xffff"),
            RdmaError::PartitionsDiffer { ours: 0xffff, theirs: 0x8010, .. }
        ));
        assert!(matches!(refusal("127.0.0.1", "127.0.0.9"), RdmaError::NoInterface { .. }));
        assert!(refusal("sl=1", "sl=1&tclass=8").to_string().contains("it has tclass=0, not 8"));
        assert!(refusal("local=127.0.0.1", "device=mlx5_0").to_string().contains("give `local`"));
    });
}

#[test]
#[ignore = "needs libmlx5: run `cargo xtask test model`"]
fn both_ends_join_again_after_each_kind_of_fault() {
    on_infiniband(market_data, |fabric| {
        let (mut sender, mut receiver) =
            (AnySender::open(URL).unwrap(), AnyReceiver::open(URL).unwrap());
        let mut survives = |expected: &'static str, fault: &dyn Fn()| {
            fault();
            let mut events = || {
                let heard = wait_for("the receiver's news", || {
                    assert_eq!(receiver.try_recv(), None);
                    receiver.maintain(Time::ZERO)
                });
                [heard, wait_for("the sender's news", || sender.maintain(Time::ZERO))]
            };
            // A moved P_Key also ends the membership, and either piece of news may be read first.
            let also = if expected.contains("P_Key") { ENDED } else { expected };
            for news in events() {
                assert!(
                    [expected, also].map(LinkEvent::Down).contains(&news),
                    "{expected}: {news:?}"
                );
            }
            assert_eq!(events(), [LinkEvent::Up; 2]);
            carries(&mut sender, &mut receiver);
        };
        let raise = |event| fabric.raise(PortId::default(), event);
        survives("the subnet manager changed", &|| raise(Event::SmChange));
        survives("the subnet manager changed", &|| raise(Event::ClientReregister));
        survives("the port's LID changed", &|| raise(Event::LidChange));
        survives(ENDED, &|| fabric.end_memberships());
        survives("the port's P_Key changed", &|| {
            fabric.change(|setup| setup.port_mut(0, 0).pkeys = vec![0xffff, 0, 0x8010]);
        });
        // A change to another entry is passed over, so the news is of the event after it.
        survives("the port went down", &|| {
            fabric.change(|setup| setup.port_mut(0, 0).pkeys.push(0x8077));
            raise(Event::PortError);
        });
    });
}

#[test]
#[ignore = "needs libmlx5: run `cargo xtask test model`"]
fn a_queue_pair_that_fails_with_no_event_is_replaced_after_its_backlog_is_read() {
    on_infiniband(market_data, |fabric| {
        let (mut sender, mut receiver) =
            (AnySender::open(URL).unwrap(), AnyReceiver::open(URL).unwrap());
        (0..40).for_each(|number| sender.try_send(1, |buffer| buffer.fill(number)).unwrap());
        fabric.queue_pairs().iter().for_each(|it| fabric.fail_queue_pair(it.number));
        (0..40).for_each(|number| assert_eq!(receiver.try_recv(), Some(&[number][..])));
        assert_eq!(receiver.try_recv(), None);
        assert!(matches!(receiver.maintain(Time::ZERO), Some(LinkEvent::Down(_))));
        assert_eq!(wait_for("news", || receiver.maintain(Time::ZERO)), LinkEvent::Up);
        carries(&mut AnySender::open(URL).unwrap(), &mut receiver);
    });
}
