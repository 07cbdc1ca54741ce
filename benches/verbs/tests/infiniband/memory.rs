//! The verbs crate's promises about memory: the order of teardown, and what a failure leaves.

use std::net::Ipv4Addr;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use tickwire_verbs::{Device, Error, Interface, Membership, Path, Role, ServiceLevel};
use tickwire_verbs::{UdReceiver, UdSender, UnconnectedRc};

use crate::{fabric, world};

fn path(pkey_index: u16) -> Path {
    Path::new(1, pkey_index, ServiceLevel::new(0).unwrap())
}

fn open() -> (UdSender, UdReceiver, Membership) {
    let interface = Interface::find(Ipv4Addr::new(192, 0, 2, 1)).unwrap();
    let device = Device::open(&interface.device_name()).unwrap();
    let group = interface
        .join(Ipv4Addr::new(239, 1, 1, 2), Role::Receiver, Duration::from_secs(1))
        .unwrap();
    let sender = UdSender::new(&device, &path(0), &group, 4, 512).unwrap();
    (sender, UdReceiver::new(&device, &path(0), &group, 4).unwrap(), group)
}

#[test]
fn each_object_goes_before_those_that_it_uses() {
    let _turn = fabric(|_| ());
    drop(open());
    let sender = ["destroy_qp", "destroy_ah", "destroy_cq", "destroy_cq", "dereg_mr"];
    let receiver =
        ["detach_mcast", "destroy_qp", "destroy_cq", "destroy_cq", "dereg_mr", "dealloc_pd"];
    let destroyed: Vec<_> = world().fabric.destroyed.iter().map(|verb| &verb[4..]).collect();
    assert_eq!(destroyed, [&sender[..], &receiver].concat());
}

#[test]
fn a_queue_pair_that_will_not_go_keeps_its_memory_mapped() {
    let _turn = fabric(|fabric| fabric.failing = "ibv_destroy_qp");
    let (mut sender, receiver, _group) = open();
    drop(receiver);
    assert_eq!(world().fabric.destroyed, ["ibv_detach_mcast", "ibv_destroy_qp"]);
    // The stand-in still writes this to the receiver's buffer, which would fault were it unmapped.
    sender.try_send(512, |buffer| buffer.fill(1)).unwrap();
    drop(sender);
    assert!(!world().fabric.destroyed.contains(&"ibv_dealloc_pd"));
    world().fail_queue_pairs();
}

#[test]
fn a_panic_while_filling_sends_nothing_and_loses_no_slot() {
    let _turn = fabric(|_| ());
    let (mut sender, mut receiver, _group) = open();
    for (number, len) in (0..12).zip([8, 8, 512].into_iter().cycle()) {
        let panicking = AssertUnwindSafe(|| sender.try_send(len, |_| panic!("while filling")));
        assert!(catch_unwind(panicking).is_err());
        assert_eq!(receiver.try_recv(), None);
        sender.try_send(len, |buffer| buffer.fill(number)).unwrap();
        assert_eq!(receiver.try_recv(), Some(&vec![number; len][..]));
    }
}

#[test]
fn a_pkey_index_past_the_table_or_on_a_hole_never_reaches_the_driver() {
    let _turn = fabric(|fabric| fabric.ports[0].pkeys = vec![0xffff, 0]);
    let device = Device::open("standin_0").unwrap();
    for index in [1, 2] {
        assert!(matches!(
            UnconnectedRc::new(&device, &path(index), 4, 64),
            Err(Error::OutOfRange { .. })
        ));
    }
    assert!(world().fabric.modified.is_empty());
}
