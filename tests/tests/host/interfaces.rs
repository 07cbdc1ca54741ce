//! UDP multicast, in a network namespace of the test's own.

mod netns {
    use tickwire::clock::Clock;
    use tickwire::link::{AnyReceiver, AnySender, LinkEvent, Receiver, Sender};
    use tickwire_tests::{enter_network_namespace, wait_for, wait_until};

    use crate::run;

    const FEED: &str = "udp://239.77.0.1:5000?local=192.0.2.1&buffer=64k";

    fn add_interface() {
        run("ip link add feed0 type veth peer name feed1");
        run("ip address add 192.0.2.1/24 dev feed0");
        run("ip link set feed0 up");
        run("ip link set feed1 up");
    }

    fn send(sender: &mut AnySender, byte: u8) {
        sender.try_send(1, |room| room.fill(byte)).unwrap();
    }

    fn send_until_heard(sender: &mut AnySender, receiver: &mut AnyReceiver, byte: u8) {
        wait_until("a packet", || {
            send(sender, byte);
            std::thread::sleep(std::time::Duration::from_millis(2));
            std::iter::from_fn(|| receiver.try_recv().map(|it| it[0])).any(|it| it == byte)
        });
    }

    #[test]
    #[ignore = "needs root, to make a network namespace"]
    fn both_ends_go_on_each_time_the_interface_is_made_again() {
        enter_network_namespace();
        // The kernel then refuses a join unless those of deleted interfaces have been given up.
        std::fs::write("/proc/sys/net/ipv4/igmp_max_memberships", "2").unwrap();
        add_interface();
        let (mut sender, mut receiver) =
            (AnySender::open(FEED).unwrap(), AnyReceiver::open(FEED).unwrap());
        for round in 0..4 {
            run("ip link delete feed0");
            add_interface();
            send_until_heard(&mut sender, &mut receiver, round);
        }
    }

    #[test]
    #[ignore = "needs root, to make a network namespace"]
    fn both_ends_say_when_the_interface_goes_and_when_it_is_back() {
        enter_network_namespace();
        add_interface();
        let (mut sender, mut receiver) =
            (AnySender::open(FEED).unwrap(), AnyReceiver::open(FEED).unwrap());
        let clock = Clock::new();
        run("ip link delete feed0");
        send(&mut sender, 1);
        assert!(matches!(sender.maintain(clock.now()), Some(LinkEvent::Down(_))));
        let down = wait_for("the event", || receiver.maintain(clock.now()));
        assert_eq!(down, LinkEvent::Down("no interface has the `local` address"));
        add_interface();
        assert_eq!(wait_for("the event", || receiver.maintain(clock.now())), LinkEvent::Up);
        send_until_heard(&mut sender, &mut receiver, 2);
        assert_eq!(sender.maintain(clock.now()), Some(LinkEvent::Up));
    }

    #[test]
    #[ignore = "needs root, to make a network namespace"]
    fn each_of_two_senders_overhears_the_other_and_never_itself() {
        enter_network_namespace();
        add_interface();
        let mut senders = [(); 2].map(|()| AnySender::open(FEED).unwrap());
        (0..).zip(&mut senders).for_each(|(byte, sender)| send(sender, byte));
        for (rival, sender) in [1, 0].into_iter().zip(&mut senders) {
            assert_eq!(wait_for("the rival", || sender.overhear().map(|it| it[0])), rival);
            assert_eq!(sender.overhear(), None);
        }
    }
}
