//! UD multicast: sizes, fan-out and a ring that runs dry.

use tickwire::SendError;
use tickwire::link::{AnyReceiver, AnySender, Receiver, Sender};

use crate::support::{group, next_packet, patterned, publish};

#[test]
#[ignore = "needs an RDMA device"]
fn every_size_reaches_each_receiver_on_a_cache_line_while_the_rings_wrap() {
    let url = group(1, "depth=8");
    let mut receivers = [(); 2].map(|()| AnyReceiver::open(&url).unwrap());
    let mut sender = AnySender::open(&url).unwrap();
    let max = sender.max_len();
    for len in 1..=max {
        publish(&mut sender, len as u32, len);
        for receiver in &mut receivers {
            let (start, packet) = crate::support::wait(|| {
                receiver.try_recv().map(|it| (it.as_ptr().addr(), it.to_vec()))
            });
            assert_eq!((start % 64, packet), (0, patterned(len as u32, len)));
        }
    }
    assert_eq!(sender.try_send(max + 1, |_| ()), Err(SendError::TooLarge { len: max + 1, max }));
    assert_eq!(receivers.map(|receiver| receiver.losses().ring_dry), [0, 0]);
}

#[test]
#[ignore = "needs an RDMA device"]
pub(crate) fn a_backlog_is_delivered_in_order_even_after_its_sender_has_gone() {
    let url = group(2, "depth=1024");
    let mut receiver = AnyReceiver::open(&url).unwrap();
    for round in 0..4 {
        let numbers = round * 1000..(round + 1) * 1000;
        let mut sender = AnySender::open(&url).unwrap();
        numbers.clone().for_each(|number| publish(&mut sender, number, 300));
        drop(sender);
        numbers.for_each(|number| assert_eq!(next_packet(&mut receiver), patterned(number, 300)));
    }
    assert_eq!(receiver.losses().ring_dry, 0);
}

#[test]
#[ignore = "needs an RDMA device"]
pub(crate) fn a_ring_that_ran_dry_is_counted_and_never_slows_the_sender() {
    let mut slow = AnyReceiver::open(&group(3, "depth=64")).unwrap();
    let mut fast = AnyReceiver::open(&group(3, "")).unwrap();
    let mut sender = AnySender::open(&group(3, "")).unwrap();
    for number in 0..200 {
        publish(&mut sender, number, 16);
        assert_eq!(next_packet(&mut fast), patterned(number, 16));
    }
    (0..64).for_each(|number| assert_eq!(next_packet(&mut slow), patterned(number, 16)));
    assert_eq!(slow.try_recv(), None);
    assert_eq!((slow.losses().ring_dry, fast.losses().ring_dry), (1, 0));
    publish(&mut sender, 200, 16);
    assert_eq!(next_packet(&mut slow), patterned(200, 16));
}

#[test]
#[ignore = "needs an RDMA device"]
fn another_group_is_not_heard() {
    let mut receivers = [4, 5].map(|number| AnyReceiver::open(&group(number, "")).unwrap());
    for number in [4, 5] {
        publish(&mut AnySender::open(&group(number, "")).unwrap(), number.into(), 16);
    }
    assert_eq!(receivers.each_mut().map(next_packet), [patterned(4, 16), patterned(5, 16)]);
    assert!(receivers.iter_mut().all(|receiver| receiver.try_recv().is_none()));
}
