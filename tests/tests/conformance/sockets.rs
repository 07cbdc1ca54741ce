//! What only the kernel links can meet.

use std::io::Write;
use std::net::{TcpListener, UdpSocket};

use tickwire::Error;
use tickwire::feed::{Publisher, Subscriber, SubscriberEvent, Tag};
use tickwire::link::LinkEvent;
use tickwire::order::Client;
use tickwire_tests::{PATIENCE, free_port, wait_for, wait_until};

#[test]
fn a_receive_buffer_that_the_kernel_capped_is_reported() {
    let most = std::fs::read_to_string("/proc/sys/net/core/rmem_max").unwrap();
    let most: usize = most.trim().parse().unwrap();
    let url = format!("udp://127.0.0.1:{}?buffer={}", free_port(), most + 4096);
    let mut subscriber = Subscriber::open(&url).unwrap();
    let sizes = wait_for("the report", || {
        let mut sizes = None;
        let polled = subscriber.poll(1, |event| {
            if let SubscriberEvent::Link {
                event: LinkEvent::BufferCapped { asked, granted, .. },
                ..
            } = event
            {
                sizes = Some((asked, granted));
            }
        });
        polled.map(|_| sizes).unwrap()
    });
    assert_eq!(sizes, (most + 4096, most));
}

#[test]
fn foreign_datagrams_are_counted_and_a_late_listener_loses_no_later_packet() {
    let address = format!("127.0.0.1:{}", free_port());
    let url = format!("udp://{address}");
    // The first heartbeat finds no listener, which leaves an error waiting on the socket.
    let mut publisher = Publisher::open(&url).unwrap();
    let mut subscriber = Subscriber::open(&url).unwrap();
    let stranger = UdpSocket::bind("127.0.0.1:0").unwrap();
    for len in [0, 3, 40, 20_000] {
        stranger.send_to(&vec![0x55; len], &address).unwrap();
    }
    publisher.try_publish(Tag::RAW, b"tick").unwrap();
    wait_until("the message", || {
        subscriber.poll(16, |_| {}).unwrap();
        let counters = subscriber.monitor().counters();
        (counters.delivered, counters.foreign) == (1, 4)
    });
}

#[test]
fn multicast_never_falls_back_on_the_default_route() {
    for url in ["udp://239.1.1.1:5000", "udp://239.1.1.1:5000?local=0.0.0.0"] {
        let errors = [Publisher::open(url).unwrap_err(), Subscriber::open(url).unwrap_err()];
        assert!(errors.iter().all(|error| error.to_string().contains("needs `local`")));
    }
}

#[test]
fn a_server_that_is_not_tickwire_is_named() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut client = Client::open(&format!("tcp://{}", listener.local_addr().unwrap())).unwrap();
    let (mut stream, _) = listener.accept().unwrap();
    stream.write_all(b"SSH-2.0-OpenSSH\r\n").unwrap();
    drop(listener);
    assert!(matches!(client.wait_connected(PATIENCE), Err(Error::NotTickwire { .. })));
}
