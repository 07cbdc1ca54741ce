//! Each fault of the local port is a typed error, given when the endpoint is opened.

use tickwire::Error;
use tickwire::link::{AnyConnector, AnyReceiver, RdmaError};

use crate::support::{address, device, free_socket, group, with_memlock};

/// The errors of a subscriber, a listener and a dialler.
fn refusals(query: &str) -> [RdmaError; 3] {
    let orders = format!("rdma://{}?{query}", free_socket());
    let errors = [
        AnyReceiver::open(&format!("rdma://239.77.2.1?{query}")).unwrap_err(),
        AnyConnector::listen(&orders).unwrap_err(),
        AnyConnector::dial(&orders).unwrap_err(),
    ];
    errors.map(|error| match error {
        Error::Rdma(error) => error,
        other => panic!("{other}"),
    })
}

#[test]
#[ignore = "needs an RDMA device"]
fn what_the_port_lacks_is_named() {
    let local = format!("sl=0&local={}", address());
    for error in refusals(&format!("{local}&pkey=0x7123")) {
        assert!(matches!(error, RdmaError::PKeyAbsent { pkey: 0x7123, .. }), "{error}");
    }
    for error in refusals(&format!("{local}&pkey-index=9999")) {
        assert!(matches!(error, RdmaError::PKeyIndex { index: 9999, .. }), "{error}");
    }
    for error in refusals(&format!("{local}&pkey-index=0&gid-index=250")) {
        assert!(matches!(error, RdmaError::NoGid { .. }), "{error}");
    }
    for error in refusals("sl=0&pkey-index=0&local=127.0.0.1") {
        assert!(matches!(error, RdmaError::NoInterface { .. }), "{error}");
    }
    for error in refusals("sl=0&pkey-index=0&port=99") {
        assert!(
            matches!(error, RdmaError::NoDevice { present, .. } if present.contains(&device()))
        );
    }
}

#[test]
#[ignore = "needs an RDMA device"]
fn a_low_memlock_limit_gives_what_is_needed_and_what_is_allowed() {
    let outcome = with_memlock(64 << 10, || AnyReceiver::open(&group(6, "depth=1024")).map(drop));
    match outcome {
        Err(Error::Rdma(RdmaError::Memlock { needed, allowed: 65536, .. })) => {
            assert!(needed > 1 << 20)
        }
        other => panic!("{other:?}"),
    }
}
