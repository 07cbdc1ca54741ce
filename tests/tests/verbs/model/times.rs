//! The card's receive time, on the host's clock.

use std::thread;
use std::time::Duration;

use tickwire::clock::{Clock, Time};
use tickwire::feed::{Publisher, Subscriber, SubscriberEvent, Tag};
use tickwire::link::{AnyReceiver, AnySender, Connection, Receiver};
use tickwire::order::{Client, ClientEvent, Server, ServerEvent};
use tickwire_model::{Link, Setup};

use crate::support::{
    ON_MODEL, connect, endpoint, free_socket, group, next_message, on_each_datapath, publish, wait,
};

/// How long each message waits to be read.
const UNREAD_FOR: Duration = Duration::from_millis(120);
/// The model's clock moves only when its thread runs, so on a loaded host it may take several
/// attempts to come this close.
const SLACK: Duration = Duration::from_millis(10);

/// Sends one datagram and one message, and gives when they were sent and received. The two clocks
/// are compared afresh while they wait.
fn times() -> (Time, [Option<Time>; 2], Time) {
    let (clock, mut pair) = (Clock::new(), connect("", ""));
    let mut receiver = AnyReceiver::open(&group(1, "depth=16")).unwrap();
    let mut sender = AnySender::open(&group(1, "")).unwrap();
    assert_eq!(pair.server.received_at(), None);
    let before = clock.now();
    publish(&mut sender, 1, 16);
    pair.client.try_send(16, |buffer| buffer.fill(1)).unwrap();
    let after = clock.now();
    thread::sleep(UNREAD_FOR);
    receiver.maintain(Time::ZERO);
    let datagram = wait(|| receiver.try_recv_timed().map(|(_, time)| time));
    next_message(&mut pair.server).unwrap();
    (before, [datagram, pair.server.received_at()], after)
}

#[test]
#[ignore = "needs libmlx5: run `cargo xtask test model`"]
fn a_message_that_waited_has_the_time_at_which_it_arrived() {
    on_each_datapath(Setup::new(Link::InfiniBand, 1), |_| {
        if ON_MODEL.get() == Some("classic") {
            return assert_eq!(times().1, [None; 2]);
        }
        wait(|| {
            let (before, received, after) = times();
            let received = received.map(Option::unwrap);
            received
                .iter()
                .all(|&time| before <= time + SLACK && time <= after + SLACK)
                .then_some(())
        });
    });
}

#[test]
#[ignore = "needs libmlx5: run `cargo xtask test model`"]
fn a_card_with_no_clock_gives_no_time() {
    let mut setup = Setup::new(Link::Roce, 1);
    setup.hosts[0].devices[0].has_clock = false;
    on_each_datapath(setup, |_| assert_eq!(times().1, [None; 2]));
}

#[test]
#[ignore = "needs libmlx5: run `cargo xtask test model`"]
fn a_client_and_a_server_give_the_cards_time_and_record_card_to_callback() {
    tickwire_model::run(Setup::new(Link::Roce, 1), |_| {
        ON_MODEL.set(Some("verbs"));
        let url = endpoint(free_socket(), "");
        let mut server = Server::builder().latency(true).open(&url).unwrap();
        let mut client = Client::open(&url).unwrap();
        wait(|| {
            server.poll(8, |_, _| ()).and(client.poll(8, |_, _| ())).unwrap();
            client.is_connected().then_some(())
        });
        client.try_request(b"late").unwrap();
        let (mut request_at, mut response_at) = (None, None);
        wait(|| {
            let polled = server.poll(1, |event, responder| {
                if let ServerEvent::Request { ticket, payload, .. } = event {
                    request_at = responder.received_at(ticket.client());
                    responder.try_reply(ticket, payload).unwrap();
                }
            });
            polled.ok().and(request_at)
        });
        wait(|| {
            let polled = client.poll(1, |event, requester| {
                if let ClientEvent::Response { .. } = event {
                    response_at = requester.received_at();
                }
            });
            polled.ok().and(response_at)
        });
        for histogram in [server.monitor().card_to_callback(), client.monitor().card_to_callback()]
        {
            assert_eq!(histogram.count(), 1);
        }
    });
}

#[test]
#[ignore = "needs libmlx5: run `cargo xtask test model`"]
fn a_subscriber_gives_the_cards_time_with_each_message_and_records_card_to_callback() {
    on_each_datapath(Setup::new(Link::Roce, 1), |_| {
        let url = group(1, "depth=64");
        let (mut subscriber, mut publisher) =
            (Subscriber::open(&url).unwrap(), Publisher::open(&url).unwrap());
        let mut timed = vec![];
        for count in 1..=5 {
            publisher.try_publish(Tag::new(1, 7), b"tick").unwrap();
            wait(|| {
                let polled = subscriber.poll(8, |event| {
                    if let SubscriberEvent::Message(message) = event {
                        timed.push(message.received.is_some());
                    }
                });
                (polled.is_ok() && timed.len() == count).then_some(())
            });
        }
        let has_times = ON_MODEL.get() != Some("classic");
        assert_eq!(timed, [has_times; 5]);
        assert_eq!(subscriber.monitor().card_to_callback().count(), if has_times { 5 } else { 0 });
    });
}

#[test]
#[ignore = "needs libmlx5: run `cargo xtask test model`"]
fn a_session_and_a_gateway_give_the_cards_time_and_record_card_to_callback() {
    use tickwire::market::{NewOrder, Price, Side};
    use tickwire::order::{Access, Bounds, Gateway, GatewayEvent, Limits, PaperVenue};
    use tickwire::order::{Session, SessionEvent};

    tickwire_model::run(Setup::new(Link::Roce, 1), |_| {
        ON_MODEL.set(Some("verbs"));
        let (url, journal) = (endpoint(free_socket(), ""), tempfile::tempdir().unwrap());
        let (account, instrument) = ("8001".parse().unwrap(), "ru1901".parse().unwrap());
        let limits = Limits::new().account(account, Bounds::new().max_order_size(1));
        let options = Gateway::builder(journal.path(), limits, PaperVenue::default());
        let mut gateway = options.access(Access::anyone()).open(&url).unwrap();
        let mut session = Session::open(&url, "timed").unwrap();
        wait(|| {
            gateway.poll(8, |_| ()).and(session.poll(8, |_, _| ())).unwrap();
            session.is_ready().then_some(())
        });
        let order = NewOrder::limit(account, instrument, Side::BUY, 1, Price::from_int(100));
        session.try_send(order).unwrap();
        let (mut request_at, mut outcome_at) = (None, None);
        wait(|| {
            let served = gateway.poll(8, |event| {
                if let GatewayEvent::Request { received, .. } = event {
                    request_at = received;
                }
            });
            let polled = session.poll(8, |event, trader| {
                if let SessionEvent::Outcome { .. } = event {
                    outcome_at = trader.received_at();
                }
            });
            served.and(polled).unwrap();
            request_at.and(outcome_at)
        });
        assert_eq!(gateway.monitor().card_to_callback().count(), 1);
        assert_eq!(session.monitor().card_to_callback().count(), 1);
    });
}
