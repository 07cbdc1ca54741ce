//! Multicast under a subnet manager: what a join checks, and what ends a membership.

use rdma_mummy_sys::ibv_event_type as Event;
use tickwire::Error;
use tickwire::clock::Time;
use tickwire::link::{AnyReceiver, AnySender, LinkEvent, RdmaError, Receiver, Sender};
use tickwire_tests::wait_for;

use crate::stand_in::{Fabric, World};
use crate::{fabric, world};

const URL: &str = "rdma://239.1.1.1?local=192.0.2.1&sl=1&pkey=0x0010&depth=64";

fn market_data(fabric: &mut Fabric) {
    fabric.ports[0].pkeys = vec![0xffff, 0x8010];
    (fabric.ports[0].ipoib_pkey, fabric.group_service_level) = (0x8010, 1);
}

fn carries(sender: &mut AnySender, receiver: &mut AnyReceiver) {
    sender.try_send(300, |buffer| buffer.fill(7)).unwrap();
    assert_eq!(receiver.try_recv(), Some(&[7; 300][..]));
}

#[test]
fn a_sender_falls_back_to_a_full_join_and_keeps_to_the_default_group_mtu() {
    let _turn = fabric(market_data);
    world().fabric.refuses_send_only = true;
    let mut sender = AnySender::open(URL).unwrap();
    assert_eq!(sender.max_len(), 2048);
    carries(&mut sender, &mut AnyReceiver::open(URL).unwrap());
}

#[test]
fn a_group_that_differs_from_the_url_is_refused() {
    let _turn = fabric(market_data);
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
    assert!(matches!(refusal("192.0.2.1", "192.0.2.9"), RdmaError::NoInterface { .. }));
    assert!(refusal("sl=1", "sl=1&tclass=8").to_string().contains("it has tclass=0, not 8"));
    assert!(refusal("local=192.0.2.1", "device=standin_0").to_string().contains("give `local`"));
}

#[test]
fn both_ends_join_again_after_each_kind_of_fault() {
    let _turn = fabric(market_data);
    let (mut sender, mut receiver) =
        (AnySender::open(URL).unwrap(), AnyReceiver::open(URL).unwrap());
    let mut survives = |expected: &'static str, fault: &dyn Fn(&mut World)| {
        fault(&mut world());
        let mut events = || {
            let heard = wait_for("the receiver's news", || {
                assert_eq!(receiver.try_recv(), None);
                receiver.maintain(Time::ZERO)
            });
            [heard, wait_for("the sender's news", || sender.maintain(Time::ZERO))]
        };
        assert_eq!([events(), events()], [[LinkEvent::Down(expected); 2], [LinkEvent::Up; 2]]);
        carries(&mut sender, &mut receiver);
    };
    survives("the subnet manager changed", &|world| world.raise(0, Event::IBV_EVENT_SM_CHANGE));
    survives("the subnet manager changed", &|world| {
        world.raise(0, Event::IBV_EVENT_CLIENT_REREGISTER)
    });
    survives("the port's LID changed", &|world| world.raise(0, Event::IBV_EVENT_LID_CHANGE));
    survives("the fabric ended the multicast membership", &World::end_memberships);
    survives("the port's P_Key changed", &|world| {
        world.fabric.ports[0].pkeys = vec![0xffff, 0, 0x8010];
        world.raise(0, Event::IBV_EVENT_PKEY_CHANGE);
    });
    // A change to another entry is passed over, so the news is of the event after it.
    survives("the port went down", &|world| {
        world.fabric.ports[0].pkeys.push(0x8077);
        world.raise(0, Event::IBV_EVENT_PKEY_CHANGE);
        world.raise(0, Event::IBV_EVENT_PORT_ERR);
    });
}

#[test]
fn a_queue_pair_that_fails_with_no_event_is_replaced_after_its_backlog_is_read() {
    let _turn = fabric(market_data);
    let (mut sender, mut receiver) =
        (AnySender::open(URL).unwrap(), AnyReceiver::open(URL).unwrap());
    (0..40).for_each(|number| sender.try_send(1, |buffer| buffer.fill(number)).unwrap());
    world().fail_queue_pairs();
    (0..40).for_each(|number| assert_eq!(receiver.try_recv(), Some(&[number][..])));
    assert_eq!(receiver.try_recv(), None);
    assert!(matches!(receiver.maintain(Time::ZERO), Some(LinkEvent::Down(_))));
    assert_eq!(wait_for("news", || receiver.maintain(Time::ZERO)), LinkEvent::Up);
    carries(&mut AnySender::open(URL).unwrap(), &mut receiver);
}
