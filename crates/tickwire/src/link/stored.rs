//! The links' own formats, against a stored sample of each version.

use std::fs::{self, Permissions};
use std::io::{IoSlice, Read, Write};
use std::mem::MaybeUninit;
use std::net::TcpListener;
use std::os::fd::AsFd;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags, sendmsg};
use tickwire_shm::lease::Lease;
use tickwire_shm::segment;

use super::{AnyConnection, AnyConnector, AnyReceiver, AnySender};
use super::{Connection, Connector, Receiver, Sender};
use crate::Error;
use crate::clock::Time;

const FEED_V1: &[u8] = include_bytes!("../../tests/stored/link/shm-feed-v1.bin");
const FEED: &[u8] = include_bytes!("../../tests/stored/link/shm-feed-v2.bin");
const OFFER: &[u8] = include_bytes!("../../tests/stored/link/shm-offer-v1.bin");
const TCP: &[u8] = include_bytes!("../../tests/stored/link/tcp-v1.bin");

/// The second takes two cells of a ring.
const MESSAGES: [&[u8]; 2] = [b"first", &[0x5a; 60]];
const PATIENCE: Duration = Duration::from_secs(60);

/// A `shm://` name, and the file behind it.
struct Name {
    url: String,
    path: PathBuf,
    _lease: Lease,
}

impl Name {
    fn new(kind: &str, test: &str) -> Self {
        let name = format!("stored-{test}-{}", std::process::id());
        let path = PathBuf::from(format!("{}/tickwire.{kind}.{name}", segment::DIRECTORY));
        Self { url: format!("shm://{name}?ring=32k"), _lease: Lease::share(&path).unwrap(), path }
    }

    fn make_private(&self) {
        fs::set_permissions(&self.path, Permissions::from_mode(0o600)).unwrap();
    }
}

/// The two messages, then a packet in each of the three forms that a feed's record has.
fn packets() -> Vec<Vec<u8>> {
    let words = [[7, 8, 1, 0, 9], [7, 8, 2, 0, 10], [7, 8, 3, 500, 11]];
    let packets = words.map(|words| words.map(u64::to_le_bytes).concat());
    MESSAGES.map(<[u8]>::to_vec).into_iter().chain(packets).collect()
}

fn wait_for<T>(mut step: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    let mut attempts = std::iter::repeat_with(|| {
        assert!(start.elapsed() < PATIENCE);
        std::thread::yield_now();
        step()
    });
    attempts.find_map(|value| value).unwrap()
}

fn newer(sample: &[u8]) -> Vec<u8> {
    [&sample[..6], &[2], &sample[7..]].concat()
}

#[track_caller]
fn assert_refused<T>(result: Result<T, Error>) {
    let error = result.err().expect("version 2 was taken");
    assert!(matches!(error, Error::WireVersion { ours: 1, theirs: 2, .. }), "{error}");
}

fn assert_receives_the_messages(connection: &mut AnyConnection) {
    let mut buffer = vec![0; connection.max_len()];
    for message in MESSAGES {
        let len = wait_for(|| connection.try_recv(&mut buffer).unwrap());
        assert_eq!(&buffer[..len], message);
    }
}

#[test]
fn a_feed_segment_is_written_as_the_stored_one() {
    let name = Name::new("feed", "written");
    let mut sender = AnySender::open(&name.url).unwrap();
    for packet in packets() {
        sender.try_send(packet.len(), |room| room.copy_from_slice(&packet)).unwrap();
    }
    // The bytes between a packet's end and the next record mean nothing, and are zero in the sample.
    let mut written = fs::read(&name.path).unwrap();
    for padding in [13..32, 100..128, 176..192, 208..224] {
        written[512..][padding].fill(0);
    }
    assert!(written == FEED);
}

#[test]
fn the_stored_feed_segment_is_read_and_the_earlier_version_is_refused() {
    let name = Name::new("feed", "read");
    let mut receiver = AnyReceiver::open(&name.url).unwrap();
    fs::write(&name.path, FEED).unwrap();
    name.make_private();
    assert_eq!(receiver.maintain(Time::from_nanos(1)), None);
    let read = std::iter::from_fn(|| receiver.try_recv().map(<[u8]>::to_vec));
    assert_eq!(read.collect::<Vec<_>>(), packets());
    drop(receiver);
    fs::write(&name.path, FEED_V1).unwrap();
    let error = AnyReceiver::open(&name.url).unwrap_err();
    assert!(matches!(error, Error::WireVersion { ours: 2, theirs: 1, .. }), "{error}");
}

#[test]
fn a_shared_memory_server_makes_the_stored_offer() {
    let name = Name::new("conn", "offered");
    let _listener = AnyConnector::listen(&name.url).unwrap();
    let mut socket = UnixStream::connect(&name.path).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    let mut offer = [0; 64];
    let len = socket.read(&mut offer).unwrap();
    assert_eq!(&offer[..len], OFFER);
}

/// Answers a client with `offer`, and a segment whose first ring has the cells of a version 1 feed,
/// which are laid out as a connection's are.
fn dial_shared_memory(test: &str, offer: &[u8]) -> (Result<AnyConnection, Error>, UnixStream) {
    let name = Name::new("conn", test);
    let listener = UnixListener::bind(&name.path).unwrap();
    name.make_private();
    let mut dialler = AnyConnector::dial(&name.url).unwrap();
    let ring = FEED_V1[128..].as_chunks().0;
    let (file, words) = segment::create_sealed(2 * ring.len()).unwrap();
    // The first 16 words are the cursor, which in a connection is the reader's.
    for (index, word) in ring.iter().enumerate().skip(16) {
        words[index].store(u64::from_le_bytes(*word), Relaxed);
    }
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let (mut control, descriptors) = (SendAncillaryBuffer::new(&mut space), [file.as_fd()]);
    control.push(SendAncillaryMessage::ScmRights(&descriptors));
    let (socket, _) = listener.accept().unwrap();
    sendmsg(&socket, &[IoSlice::new(offer)], &mut control, SendFlags::empty()).unwrap();
    (wait_for(|| dialler.poll()), socket)
}

#[test]
fn the_stored_offer_is_taken_and_a_newer_one_is_refused() {
    let (connection, _socket) = dial_shared_memory("taken", OFFER);
    let mut connection = connection.unwrap();
    assert_eq!(connection.max_len(), 8192);
    assert_receives_the_messages(&mut connection);
    assert_refused(dial_shared_memory("refused", &newer(OFFER)).0);
}

#[test]
fn the_stored_tcp_stream_is_read_and_written_the_same_and_a_newer_one_is_refused() {
    let dial = |stream: &[u8]| {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("tcp://{}", listener.local_addr().unwrap());
        let mut dialler = AnyConnector::dial(&url).unwrap();
        let (mut socket, _) = listener.accept().unwrap();
        socket.write_all(stream).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        (wait_for(|| dialler.poll()), socket)
    };
    let (connection, mut socket) = dial(TCP);
    let mut connection = connection.unwrap();
    assert_receives_the_messages(&mut connection);
    for message in MESSAGES {
        connection.try_send(message.len(), |room| room.copy_from_slice(message)).unwrap();
    }
    let mut written = vec![0; TCP.len()];
    socket.read_exact(&mut written).unwrap();
    assert_eq!(written, TCP);
    assert_refused(dial(&newer(TCP)).0);
}
