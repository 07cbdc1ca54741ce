//! The test device's URLs, and waits that hold on a loaded machine.

use std::cell::Cell;
use std::env;
use std::net::{SocketAddr, TcpListener};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use rustix::thread::{CapabilitySet, capabilities, set_capabilities};
use tickwire::link::{AnyConnection, AnyConnector, AnyReceiver, AnySender};
use tickwire::link::{Connection, Connector, Disconnect, Receiver, Sender};
use tickwire_model::{Fabric, Setup};

thread_local! {
    /// The data path of each URL, in a test that runs on the model.
    pub(crate) static ON_MODEL: Cell<Option<&'static str>> = const { Cell::new(None) };
}

pub(crate) fn address() -> String {
    ON_MODEL.get().map_or_else(tickwire_tests::rdma_address, |_| "127.0.0.1".into())
}

fn with_datapath(more: &str) -> String {
    let datapath = ON_MODEL.get().filter(|_| !more.contains("datapath"));
    datapath.map_or(more.into(), |datapath| format!("{more}&datapath={datapath}"))
}

pub(crate) fn device() -> String {
    env::var("TICKWIRE_TEST_DEVICE").expect("TICKWIRE_TEST_DEVICE names the device")
}

/// Each test has a group of its own, told apart by `number`.
pub(crate) fn group(number: u8, more: &str) -> String {
    format!("rdma://239.77.1.{number}?local={}&sl=0&pkey=0xffff&{}", address(), with_datapath(more))
}

pub(crate) fn free_socket() -> SocketAddr {
    TcpListener::bind((address(), 0)).unwrap().local_addr().unwrap()
}

pub(crate) fn endpoint(socket: SocketAddr, more: &str) -> String {
    format!("rdma://{socket}?sl=0&pkey-index=0&{}", with_datapath(more))
}

#[track_caller]
pub(crate) fn wait<T>(attempt: impl FnMut() -> Option<T>) -> T {
    tickwire_tests::wait_for("the link", attempt)
}

/// The two ends of a connection, and their connectors, whose threads watch for a dead peer.
pub(crate) struct Pair {
    pub(crate) client: AnyConnection,
    pub(crate) server: AnyConnection,
    pub(crate) dialler: AnyConnector,
    pub(crate) _listener: AnyConnector,
}

pub(crate) fn connect(server_query: &str, client_query: &str) -> Pair {
    let socket = free_socket();
    let mut listener = AnyConnector::listen(&endpoint(socket, server_query)).unwrap();
    let mut dialler = AnyConnector::dial(&endpoint(socket, client_query)).unwrap();
    let client = wait(|| dialler.poll()).unwrap();
    Pair { client, server: wait(|| listener.poll()).unwrap(), dialler, _listener: listener }
}

/// Bytes that show their number and their length.
pub(crate) fn pattern(number: u32, buffer: &mut [u8]) {
    let bytes = number.to_le_bytes().into_iter().chain((0..).map(|at: u32| (at + number) as u8));
    buffer.iter_mut().zip(bytes).for_each(|(to, byte)| *to = byte);
}

pub(crate) fn patterned(number: u32, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    pattern(number, &mut bytes);
    bytes
}

pub(crate) fn publish(sender: &mut AnySender, number: u32, len: usize) {
    wait(|| sender.try_send(len, |buffer| pattern(number, buffer)).ok());
}

pub(crate) fn next_packet(receiver: &mut AnyReceiver) -> Vec<u8> {
    wait(|| receiver.try_recv().map(<[u8]>::to_vec))
}

pub(crate) fn next_message(connection: &mut AnyConnection) -> Result<Vec<u8>, Disconnect> {
    let mut buffer = vec![0; connection.max_len()];
    let len = wait(|| connection.try_recv(&mut buffer).transpose())?;
    buffer.truncate(len);
    Ok(buffer)
}

/// Runs `work` as an unprivileged user with this memlock limit would.
pub(crate) fn with_memlock<T>(bytes: u64, work: impl FnOnce() -> T) -> T {
    let (limit, held) = (getrlimit(Resource::Memlock), capabilities(None).unwrap());
    setrlimit(Resource::Memlock, Rlimit { current: Some(bytes), ..limit }).unwrap();
    // Root ignores the limit. Capabilities belong to a thread, so only this one gives up its own.
    let mut fewer = held;
    fewer.effective.remove(CapabilitySet::IPC_LOCK);
    set_capabilities(None, fewer).unwrap();
    let outcome = work();
    set_capabilities(None, held).unwrap();
    setrlimit(Resource::Memlock, limit).unwrap();
    outcome
}

/// Runs the test on the model, once with each data path.
pub(crate) fn on_each_datapath(setup: Setup, test: impl Fn(&Fabric)) {
    tickwire_model::run(setup, |fabric| {
        for datapath in ["verbs", "classic", "mlx5"] {
            eprintln!("with datapath={datapath}");
            ON_MODEL.set(Some(datapath));
            test(fabric);
        }
    });
}
