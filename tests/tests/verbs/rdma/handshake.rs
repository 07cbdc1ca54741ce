//! A server goes on serving, whatever its other clients do.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::thread;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tickwire::Error;
use tickwire::link::{AnyConnector, Connection, Connector, RdmaError};

use crate::support::{address, endpoint, free_socket, next_message, pattern, patterned, wait};

const PREAMBLE: &[u8] = b"TKWRRC\x01\x00";

/// On a loaded host an attempt can time out at any step. The dialler then makes another, and the
/// listener may first yield the connection that was given up.
fn serves_a_good_client(listener: &mut AnyConnector, url: &str) {
    let mut dialler = AnyConnector::dial(url).unwrap();
    let mut client = wait(|| dialler.poll()?.ok());
    client.try_send(16, |buffer| pattern(3, buffer)).unwrap();
    assert_eq!(wait(|| next_message(&mut listener.poll()?.unwrap()).ok()), patterned(3, 16));
}

#[test]
#[ignore = "needs an RDMA device"]
fn a_thousand_silent_clients_and_some_garbage_hold_up_no_good_one() {
    let most = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most }).unwrap();
    let socket = free_socket();
    let mut listener = AnyConnector::listen(&endpoint(socket, "")).unwrap();
    let zeroed_offer = [PREAMBLE, &[0; 44]].concat();
    let bad: [&[u8]; 4] = [b"GET / HTTP/1.1\r\n\r\n", b"TKWRRC\x02\x00", &zeroed_offer, PREAMBLE];
    let connect = |bytes: &[u8]| {
        let mut client = TcpStream::connect(socket).unwrap();
        // The server may have given up on this client already, which is a refusal too.
        let _ = client.write_all(bytes);
        client
    };
    let _clients: Vec<_> = [&[][..]; 1000].into_iter().chain(bad).map(connect).collect();
    // Served one at a time, the silent ones would take over an hour.
    serves_a_good_client(&mut listener, &endpoint(socket, ""));
    wait(|| (listener.refused() >= 1004).then_some(()));
}

#[test]
#[ignore = "needs an RDMA device"]
fn differing_service_levels_are_refused_with_both_values() {
    let socket = free_socket();
    let mut listener = AnyConnector::listen(&endpoint(socket, "")).unwrap();
    let mut dialler = AnyConnector::dial(&format!("rdma://{socket}?sl=3&pkey-index=0")).unwrap();
    let refusal = wait(|| dialler.poll()).unwrap_err();
    assert!(
        matches!(refusal, Error::Rdma(RdmaError::ServiceLevelsDiffer { ours: 3, theirs: 0, .. })),
        "{refusal}"
    );
    drop(dialler);
    wait(|| (listener.refused() > 0).then_some(()));
    serves_a_good_client(&mut listener, &endpoint(socket, ""));
}

#[test]
#[ignore = "needs an RDMA device"]
fn a_client_names_a_server_of_another_version_or_protocol() {
    let answered = |answer: &'static [u8]| {
        let server = TcpListener::bind((address(), 0)).unwrap();
        let mut dialler = AnyConnector::dial(&endpoint(server.local_addr().unwrap(), "")).unwrap();
        let serving = thread::spawn(move || {
            let (mut client, _) = server.accept().unwrap();
            client.read_exact(&mut [0; 8]).and_then(|()| client.write_all(answer)).unwrap();
        });
        serving.join().unwrap();
        wait(|| dialler.poll()).unwrap_err()
    };
    assert!(matches!(answered(b"TKWRRC\x09\x00"), Error::WireVersion { ours: 1, theirs: 9, .. }));
    assert!(matches!(answered(b"SSH-2.0-OpenSSH\r\n"), Error::NotTickwire { .. }));
}

#[test]
#[ignore = "needs an RDMA device"]
fn a_client_may_start_first_and_set_up_may_run_over_another_network() {
    let url =
        format!("rdma://127.0.0.1:{}?sl=0&pkey=0xffff&local={}", free_socket().port(), address());
    let mut dialler = AnyConnector::dial(&url).unwrap();
    assert!(matches!(wait(|| dialler.poll()), Err(Error::Unreachable { .. })));
    let mut listener = AnyConnector::listen(&url).unwrap();
    wait(|| dialler.poll()?.ok()).try_send(16, |buffer| pattern(4, buffer)).unwrap();
    assert_eq!(next_message(&mut wait(|| listener.poll()).unwrap()), Ok(patterned(4, 16)));
}
