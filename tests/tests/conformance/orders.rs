//! What requests and responses promise on every link.

use std::time::Duration;

use tickwire::link::Disconnect;
use tickwire::market::{Account, Instrument, NewOrder, Price, Request, Side};
use tickwire::order::{Client, ClientEvent, Server, ServerEvent, Ticket};
use tickwire::{Error, SendError};
use tickwire_tests::{Process, allocations_in, role, wait_for, wait_until};

use crate::Links;

/// The client starts first, as it may.
fn pair(url: &str) -> (Client, Server) {
    let (mut client, mut server) = (Client::open(url).unwrap(), Server::open(url).unwrap());
    connect(&mut client, &mut server);
    (client, server)
}

fn connect(client: &mut Client, server: &mut Server) {
    wait_until("a connection", || {
        requests(server);
        client.poll(16, |_, _| {}).unwrap();
        client.is_connected()
    });
}

fn requests(server: &mut Server) -> Vec<(Ticket, Vec<u8>)> {
    let mut taken = vec![];
    let polled = server.poll(16, |event, _| {
        if let ServerEvent::Request { ticket, payload, .. } = event {
            taken.push((ticket, payload.to_vec()));
        }
    });
    polled.map(|_| taken).unwrap()
}

fn echo(server: &mut Server) {
    let polled = server.poll(16, |event, responder| {
        if let ServerEvent::Request { ticket, payload, .. } = event {
            responder.try_reply(ticket, payload).unwrap();
        }
    });
    polled.unwrap();
}

/// Polls both ends until `pick` takes one of the client's events.
fn expect<T>(
    client: &mut Client,
    mut server: impl FnMut(),
    mut pick: impl FnMut(ClientEvent<'_>) -> Option<T>,
) -> T {
    wait_for("an event", || {
        let mut picked = None;
        server();
        client.poll(1, |event, _| picked = pick(event)).unwrap();
        picked
    })
}

fn response(event: ClientEvent<'_>) -> Option<(u64, Vec<u8>)> {
    let ClientEvent::Response { id, payload, .. } = event else { return None };
    Some((id, payload.to_vec()))
}

fn request(client: &mut Client, mut server: impl FnMut(), payload: &[u8]) -> u64 {
    wait_for("room for a request", || {
        let sent = client.try_request(payload).ok();
        if sent.is_none() {
            server();
            client.poll(1, |event, _| assert_eq!(response(event), None)).unwrap();
        }
        sent
    })
}

pub(crate) fn requests_in_flight_are_matched_by_id(links: &Links) {
    let ((mut client, mut server), mut held) = (pair(&links.orders), vec![]);
    let ids: Vec<_> = (0..100)
        .map(|n| request(&mut client, || held.extend(requests(&mut server)), &[n]))
        .collect();
    wait_until("every request", || (held.extend(requests(&mut server)), held.len() == 100).1);
    assert_eq!(client.in_flight(), 100);
    held.iter().rev().for_each(|(ticket, payload)| server.try_reply(*ticket, payload).unwrap());
    for n in (0..100).rev() {
        let answer = expect(&mut client, || echo(&mut server), response);
        assert_eq!(answer, (ids[usize::from(n)], vec![n]));
    }
    assert_eq!((client.in_flight(), client.monitor().latency().count()), (0, 100));
}

pub(crate) fn every_size_is_echoed_and_one_more_is_refused(links: &Links) {
    let (mut client, mut server) = pair(&links.orders);
    let max = client.max_len();
    for len in (0..300).chain((300..max).step_by(97)).chain([max]) {
        let payload: Vec<_> = (0..len).map(|at| (at * 7 + len) as u8).collect();
        let id = request(&mut client, || echo(&mut server), &payload);
        assert_eq!(expect(&mut client, || echo(&mut server), response), (id, payload));
    }
    assert_eq!(
        client.try_request(&vec![0; max + 1]),
        Err(SendError::TooLarge { len: max + 1, max })
    );
}

pub(crate) fn one_server_serves_many_clients_and_sends_unasked(links: &Links) {
    let mut server = Server::builder().open(&links.orders).unwrap();
    let open =
        |_| Client::builder().keepalive(Duration::from_secs(60)).open(&links.orders).unwrap();
    let mut clients: Vec<_> = (0..8).map(open).collect();
    wait_until("every client", || {
        requests(&mut server);
        clients.iter_mut().for_each(|client| _ = client.poll(16, |_, _| {}).unwrap());
        clients.iter().all(Client::is_connected)
    });
    for (n, client) in (0u8..).zip(&mut clients) {
        request(client, || echo(&mut server), &[n]);
        let (ticket, payload) = wait_for("the request", || requests(&mut server).pop());
        wait_until("room", || {
            client.poll(1, |_, _| {}).unwrap();
            requests(&mut server);
            server.try_send(ticket.client(), &payload).is_ok()
        });
        let message = expect(
            client,
            || echo(&mut server),
            |event| match event {
                ClientEvent::Message { payload, .. } => Some(payload.to_vec()),
                _ => None,
            },
        );
        assert_eq!(message, [n]);
    }
    drop(clients);
    wait_until("every client to go", || (echo(&mut server), server.clients() == 0).1);
}

pub(crate) fn a_deadline_ends_a_request_and_the_late_answer_is_marked(links: &Links) {
    let (mut client, mut server) = pair(&links.orders);
    client.set_timeout(Duration::from_millis(5));
    let sent = request(&mut client, || echo(&mut server), b"slow");
    let (ticket, _) = wait_for("the request", || requests(&mut server).pop());
    expect(
        &mut client,
        || echo(&mut server),
        |event| matches!(event, ClientEvent::TimedOut { id, .. } if id == sent).then_some(()),
    );
    server.try_reply(ticket, b"late").unwrap();
    expect(
        &mut client,
        || echo(&mut server),
        |event| {
            assert_eq!(response(event), None);
            matches!(event, ClientEvent::Late { id, payload: b"late", .. } if id == sent)
                .then_some(())
        },
    );
}

pub(crate) fn a_killed_server_leaves_requests_in_doubt_and_nothing_is_sent_again(links: &Links) {
    if let Some(url) = role() {
        let mut server = Server::open(&url).unwrap();
        return wait_until("the kill", || {
            let answered = requests(&mut server).into_iter().filter(|(_, it)| it == b"answer");
            answered.for_each(|(ticket, it)| server.try_reply(ticket, &it).unwrap());
            false
        });
    }
    let child = Process::rerun(&links.orders);
    let mut client =
        Client::builder().timeout(Duration::from_secs(600)).open(&links.orders).unwrap();
    wait_until("a connection", || (client.poll(16, |_, _| {}).unwrap(), client.is_connected()).1);
    let ids = [&b"hold"[..], b"hold", b"answer"].map(|it| request(&mut client, || {}, it));
    assert_eq!(expect(&mut client, || {}, response).0, ids[2]);
    drop(child);
    let in_doubt = |event: ClientEvent<'_>| match event {
        ClientEvent::InDoubt { id, .. } => Some(id),
        _ => None,
    };
    assert_eq!([(); 2].map(|()| expect(&mut client, || {}, in_doubt)), ids[..2]);

    let mut successor = Server::open(&links.orders).unwrap();
    connect(&mut client, &mut successor);
    let id = request(&mut client, || echo(&mut successor), b"new");
    assert_eq!(expect(&mut client, || echo(&mut successor), response), (id, b"new".to_vec()));
    assert!(id > ids[2]);
    assert_eq!(successor.monitor().counters().requests, 1);
}

pub(crate) fn keepalives_find_a_frozen_peer_on_either_side(links: &Links) {
    let keepalive = Duration::from_millis(150);
    let mut server = Server::builder().keepalive(keepalive).open(&links.orders).unwrap();
    let mut client = Client::builder().keepalive(keepalive).open(&links.orders).unwrap();
    connect(&mut client, &mut server);
    let cause = expect(
        &mut client,
        || {},
        |event| match event {
            ClientEvent::Disconnected { cause, .. } => Some(cause),
            _ => None,
        },
    );
    assert_eq!(cause, Disconnect::Silent);

    connect(&mut client, &mut server);
    wait_until("the server to find the client silent", || {
        let mut found = false;
        let polled = server.poll(16, |event, _| {
            found |= matches!(event, ServerEvent::Disconnected { cause: Disconnect::Silent, .. });
        });
        polled.map(|_| found).unwrap()
    });
}

pub(crate) fn an_endpoint_has_one_server(links: &Links) {
    let first = Server::open(&links.orders).unwrap();
    assert!(matches!(Server::open(&links.orders), Err(Error::InUse { .. })));
    drop(first);
    pair(&links.orders);
}

/// The device's counts of receiver-not-ready events, where the link has a device.
fn not_ready_counts(url: &str) -> Vec<String> {
    let Some(device) =
        std::env::var("TICKWIRE_TEST_DEVICE").ok().filter(|_| url.starts_with("rdma"))
    else {
        return vec![];
    };
    let counters = std::fs::read_dir(format!("/sys/class/infiniband/{device}/ports/1/hw_counters"));
    let paths = counters.unwrap().map(|entry| entry.unwrap().path());
    let of_rnr = paths.filter(|path| path.to_string_lossy().contains("rnr"));
    let counts: Vec<_> = of_rnr.map(|path| std::fs::read_to_string(path).unwrap()).collect();
    assert!(!counts.is_empty(), "{device} has no receiver-not-ready counter");
    counts
}

pub(crate) fn a_hundred_thousand_orders_pass_a_shallow_ring_with_no_allocation(links: &Links) {
    const COUNT: u32 = 100_000;
    let (mut client, mut server) = pair(&links.orders);
    let (before, instrument) =
        (not_ready_counts(&links.orders), Instrument::new("ru1901").unwrap());
    let order = |quantity| {
        let price = Price::from_int(12295);
        Request::from(NewOrder::limit(Account::default(), instrument, Side::BUY, quantity, price))
    };
    let (mut sent, mut answered, len) = (0, 0, order(0).encoded_len());
    let mut step = || {
        while sent < COUNT && client.try_request_with(len, |it| _ = order(sent).encode(it)).is_ok()
        {
            sent += 1;
        }
        echo(&mut server);
        let polled = client.poll(16, |event, _| match event {
            ClientEvent::Response { payload, .. } => {
                assert_eq!(Request::decode(payload), Ok(Some(order(answered))));
                answered += 1;
            }
            other => assert!(matches!(other, ClientEvent::Connected { .. }), "{other:?}"),
        });
        polled.map(|_| answered).unwrap()
    };
    finish_without_allocating(&mut step, COUNT);
    assert_eq!(not_ready_counts(&links.orders), before);
    assert_eq!(server.monitor().counters().requests, u64::from(COUNT));
}

/// Steps until `count` orders are answered, with a time limit on each thousand.
fn finish_without_allocating(step: &mut impl FnMut() -> u32, count: u32) {
    let allocations = allocations_in(|| {
        for goal in (1000..=count).step_by(1000) {
            wait_until("a thousand answers", || (0..64).any(|_| step() >= goal));
        }
    });
    assert_eq!(allocations, 0);
}
