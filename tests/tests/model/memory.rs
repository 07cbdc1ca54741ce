//! The verbs crate's promises about memory: the order of teardown, and what a failure leaves.

use std::net::Ipv4Addr;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use tickwire_model::{Fabric, Link, Verb};
use tickwire_verbs::{Device, Error, Interface, Membership, Path, Role, ServiceLevel};
use tickwire_verbs::{UdReceiver, UdSender, UnconnectedRc};

use crate::{on_infiniband, on_two_cards};

fn path(pkey_index: u16) -> Path {
    Path::new(1, pkey_index, ServiceLevel::new(0).unwrap())
}

/// The verbs that reach the kernel while `value` is dropped.
fn verbs_in_drop<T>(fabric: &Fabric, value: T) -> Vec<Verb> {
    fabric.take_calls();
    drop(value);
    fabric.take_calls().iter().filter(|call| call.errno == 0).map(|call| call.verb).collect()
}

fn open() -> (UdSender, UdReceiver, Membership) {
    let interface = Interface::find(Ipv4Addr::LOCALHOST).unwrap();
    let device = Device::open(&interface.device_name()).unwrap();
    let group = interface
        .join(Ipv4Addr::new(239, 1, 1, 2), Role::Receiver, Duration::from_secs(1))
        .unwrap();
    let mut path = path(0);
    path.gid_index = group.gid_index();
    let sender = UdSender::new(&device, &path, &group, 4, 512).unwrap();
    (sender, UdReceiver::new(&device, &path, &group, 4).unwrap(), group)
}

#[test]
#[ignore = "needs libmlx5: run `cargo xtask test model`"]
fn each_object_goes_before_those_that_it_uses() {
    use Verb::{DeallocPd, DeregMr, DestroyAh, DestroyCq, DestroyQp, DetachMcast};
    // Only on RoCE does the kernel hear of an address handle.
    on_two_cards(
        Link::Roce,
        |_| (),
        |fabric| {
            let (sender, receiver, _group) = open();
            assert_eq!(
                verbs_in_drop(fabric, sender),
                [DestroyQp, DestroyAh, DestroyCq, DestroyCq, DeregMr]
            );
            let last = [DetachMcast, DestroyQp, DestroyCq, DestroyCq, DeregMr, DeallocPd];
            assert_eq!(verbs_in_drop(fabric, receiver), last);
        },
    );
}

#[test]
#[ignore = "needs libmlx5: run `cargo xtask test model`"]
fn a_queue_pair_that_will_not_go_keeps_its_memory_mapped() {
    on_infiniband(
        |_| (),
        |fabric| {
            let (mut sender, receiver, _group) = open();
            fabric.refuse(Some((Verb::DetachMcast, libc::EINVAL)));
            assert_eq!(verbs_in_drop(fabric, receiver), []);
            // The card still writes this to the receiver's buffer, which is a violation if that has gone.
            sender.try_send(512, |buffer| buffer.fill(1)).unwrap();
            assert_eq!(fabric.counters().receives, 1);
            assert!(!verbs_in_drop(fabric, sender).contains(&Verb::DeallocPd));
        },
    );
}

#[test]
#[ignore = "needs libmlx5: run `cargo xtask test model`"]
fn a_panic_while_filling_sends_nothing_and_loses_no_slot() {
    on_infiniband(
        |_| (),
        |_| {
            let (mut sender, mut receiver, _group) = open();
            for (number, len) in (0..12).zip([8, 8, 512].into_iter().cycle()) {
                let panicking =
                    AssertUnwindSafe(|| sender.try_send(len, |_| panic!("while filling")));
                assert!(catch_unwind(panicking).is_err());
                assert_eq!(receiver.try_recv(), None);
                sender.try_send(len, |buffer| buffer.fill(number)).unwrap();
                assert_eq!(receiver.try_recv(), Some(&vec![number; len][..]));
            }
        },
    );
}

#[test]
#[ignore = "needs libmlx5: run `cargo xtask test model`"]
fn a_pkey_index_past_the_table_or_on_a_hole_never_reaches_the_driver() {
    on_infiniband(
        |setup| setup.port_mut(0, 0).pkeys = vec![0xffff, 0],
        |fabric| {
            let device = Device::open("mlx5_0").unwrap();
            for index in [1, 2] {
                assert!(matches!(
                    UnconnectedRc::new(&device, &path(index), 4, 64),
                    Err(Error::OutOfRange { .. })
                ));
            }
            assert!(fabric.take_calls().iter().all(|call| call.verb != Verb::ModifyQp));
        },
    );
}
