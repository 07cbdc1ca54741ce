//! The TCP exchange that opens a `tcp://` or `rdma://` connection.
//!
//! Each side starts with an 8-byte preamble that names the link and its wire version. A server
//! keeps many exchanges going at once, so that a silent client holds up no other.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use socket2::{Domain, Socket, Type};
use tickwire_shm::fork::CloseOnFork;

use crate::Error;

/// How long either side waits for each step of the other.
pub(crate) const TIME_LIMIT: Duration = Duration::from_secs(5);
/// Exchanges in progress. One more pushes out the oldest that has sent nothing, or else the oldest.
const WAITING_LIMIT: usize = 256;
const CONNECT_LIMIT: Duration = Duration::from_secs(2);
const BACKLOG: i32 = 1024;

/// Names one kind of link, and the version of everything that the link itself puts on the wire.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Preamble {
    pub(crate) link: [u8; 2],
    pub(crate) version: u16,
    /// Completes "is not a Tickwire …".
    pub(crate) name: &'static str,
}

impl Preamble {
    pub(crate) const LEN: usize = 8;

    pub(crate) fn bytes(self) -> [u8; Self::LEN] {
        let ([a, b], [low, high]) = (self.link, self.version.to_le_bytes());
        [b'T', b'K', b'W', b'R', a, b, low, high]
    }

    /// Checks as much of a peer's preamble as has arrived.
    pub(crate) fn check(self, theirs: &[u8], peer: impl ToString) -> Result<(), Error> {
        if theirs.iter().zip(&self.bytes()[..6]).any(|(theirs, ours)| theirs != ours) {
            return Err(Error::NotTickwire { peer: peer.to_string(), expected: self.name });
        }
        match *theirs {
            [_, _, _, _, _, _, low, high, ..] if [low, high] != self.version.to_le_bytes() => {
                let theirs = u16::from_le_bytes([low, high]);
                Err(Error::WireVersion { peer: peer.to_string(), ours: self.version, theirs })
            }
            _ => Ok(()),
        }
    }
}

/// Connects and exchanges preambles. Each later read or write waits for up to [`TIME_LIMIT`].
pub(crate) fn dial(url: &str, address: SocketAddr, ours: Preamble) -> Result<TcpStream, Error> {
    let unreachable = |cause| Error::Unreachable { url: url.to_owned(), cause };
    let open = || {
        let mut stream = TcpStream::connect_timeout(&address, CONNECT_LIMIT)?;
        // Dialling a closed port of this host can, by chance, connect a socket to itself.
        if stream.local_addr()? == address {
            return Err(ErrorKind::ConnectionRefused.into());
        }
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(TIME_LIMIT))?;
        stream.set_write_timeout(Some(TIME_LIMIT))?;
        stream.write_all(&ours.bytes())?;
        Ok(stream)
    };
    let mut stream = open().map_err(unreachable)?;
    let mut theirs = [0; Preamble::LEN];
    for len in 1..=Preamble::LEN {
        stream.read_exact(&mut theirs[len - 1..len]).map_err(|it| unreachable(explain(it)))?;
        ours.check(&theirs[..len], address)?;
    }
    Ok(stream)
}

/// Says what a failed read means during a handshake.
pub(crate) fn explain(cause: io::Error) -> io::Error {
    match cause.kind() {
        ErrorKind::WouldBlock | ErrorKind::TimedOut => silent(),
        ErrorKind::UnexpectedEof => io::Error::new(cause.kind(), "it hung up during the handshake"),
        _ => cause,
    }
}

fn silent() -> io::Error {
    io::Error::new(ErrorKind::TimedOut, "it stayed silent during the handshake")
}

/// A client part-way through its exchange. `S` is what the link keeps between steps.
#[derive(Debug)]
pub(crate) struct Guest<S> {
    /// Non-blocking. A handshake's few bytes always fit its send buffer.
    pub(crate) stream: TcpStream,
    pub(crate) address: SocketAddr,
    /// The bytes that were waited for, without the preamble.
    pub(crate) bytes: Vec<u8>,
    /// `None` on the first step.
    #[allow(dead_code, reason = "only the RDMA link has more than one step")]
    pub(crate) state: Option<S>,
    wanted: usize,
    greeted: bool,
    deadline: Instant,
}

/// A listening socket, and the clients that have not finished their exchange.
#[derive(Debug)]
pub(crate) struct Lobby<S> {
    listener: CloseOnFork<TcpListener>,
    ours: Preamble,
    first_len: usize,
    waiting: VecDeque<Guest<S>>,
}

impl<S> Lobby<S> {
    /// Each client must send a preamble, which is answered here, and then `first_len` bytes.
    pub(crate) fn bind(
        url: &str,
        address: SocketAddr,
        ours: Preamble,
        first_len: usize,
    ) -> Result<Self, Error> {
        let bind = || {
            let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
            socket.set_reuse_address(true)?;
            socket.bind(&address.into())?;
            socket.listen(BACKLOG)?;
            socket.set_nonblocking(true)?;
            Ok(socket.into())
        };
        let listener = CloseOnFork::open(bind).map_err(|cause: io::Error| match cause.kind() {
            ErrorKind::AddrInUse => Error::InUse { url: url.to_owned() },
            _ => Error::io(format!("listen on {address}"), cause),
        })?;
        Ok(Self { listener, ours, first_len, waiting: VecDeque::new() })
    }

    /// Puts a client back, until it has sent `len` more bytes.
    #[cfg(any(test, feature = "rdma", feature = "rdma-sys"))]
    pub(crate) fn wait_for(&mut self, mut guest: Guest<S>, len: usize, state: S) {
        guest.bytes.clear();
        (guest.wanted, guest.state) = (len, Some(state));
        guest.deadline = Instant::now() + TIME_LIMIT;
        self.waiting.push_back(guest);
    }

    /// Waits up to `wait` for a client whose bytes have all arrived, or for one to refuse.
    pub(crate) fn next(&mut self, wait: Duration) -> Option<Result<Guest<S>, Error>> {
        let mut sockets: Vec<_> =
            self.waiting.iter().map(|guest| PollFd::new(&guest.stream, PollFlags::IN)).collect();
        sockets.push(PollFd::new(&*self.listener, PollFlags::IN));
        let _ = poll(&mut sockets, Timespec::try_from(wait).ok().as_ref());
        let mut stirred: Vec<_> = sockets.iter().map(|it| !it.revents().is_empty()).collect();
        let knocked = stirred.pop() == Some(true);

        let now = Instant::now();
        for (at, guest) in self.waiting.iter_mut().enumerate() {
            let progress = if stirred[at] { guest.read(self.ours) } else { Ok(false) };
            let outcome = match progress {
                Ok(false) if now < guest.deadline => continue,
                Ok(false) => Err(guest.fault(silent())),
                other => other,
            };
            let guest = self.waiting.remove(at)?;
            return Some(outcome.map(|_| guest));
        }
        if knocked { self.admit(wait).err().map(Err) } else { None }
    }

    fn admit(&mut self, wait: Duration) -> Result<(), Error> {
        let (stream, address) = match self.listener.accept() {
            Ok(client) => client,
            Err(cause) if cause.kind() == ErrorKind::WouldBlock => return Ok(()),
            Err(cause) => {
                // Out of descriptors, most likely. The listener stays readable, so do not spin.
                std::thread::sleep(wait);
                return Err(Error::io("accept a client", cause));
            }
        };
        let (wanted, deadline) = (Preamble::LEN, Instant::now() + TIME_LIMIT);
        let guest =
            Guest { stream, address, bytes: vec![], state: None, wanted, greeted: false, deadline };
        let ready =
            guest.stream.set_nonblocking(true).and_then(|()| guest.stream.set_nodelay(true));
        ready.map_err(|cause| guest.fault(cause))?;
        self.waiting.push_back(Guest { wanted: Preamble::LEN + self.first_len, ..guest });
        if self.waiting.len() <= WAITING_LIMIT {
            return Ok(());
        }
        let mut older = self.waiting.iter().take(WAITING_LIMIT);
        let oldest = older.position(|guest| !guest.greeted).unwrap_or(0);
        self.waiting.remove(oldest).map_or(Ok(()), |guest| Err(guest.fault(silent())))
    }
}

impl<S> Guest<S> {
    /// Whether all the wanted bytes are in. It reads no further, since the rest is the link's.
    fn read(&mut self, ours: Preamble) -> Result<bool, Error> {
        let mut piece = vec![0; self.wanted - self.bytes.len()];
        match self.stream.read(&mut piece) {
            Ok(0) => return Err(self.fault(explain(ErrorKind::UnexpectedEof.into()))),
            Ok(len) => self.bytes.extend(&piece[..len]),
            Err(it) if matches!(it.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {}
            Err(cause) => return Err(self.fault(cause)),
        }
        if !self.greeted {
            let checked = ours.check(&self.bytes, self.address);
            if checked.is_ok() && self.bytes.len() < Preamble::LEN {
                return Ok(false);
            }
            // A client of another link or version is answered too, so that it can say why.
            let answered = self.stream.write_all(&ours.bytes());
            checked?;
            answered.map_err(|cause| self.fault(cause))?;
            self.bytes.drain(..Preamble::LEN);
            (self.wanted, self.greeted) = (self.wanted - Preamble::LEN, true);
        }
        Ok(self.bytes.len() == self.wanted)
    }

    pub(crate) fn fault(&self, cause: io::Error) -> Error {
        Error::io(format!("set up a connection with {}", self.address), cause)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const OURS: Preamble = Preamble { link: *b"tt", version: 1, name: "test server" };

    fn lobby(first_len: usize) -> (Lobby<u8>, SocketAddr) {
        let lobby = Lobby::bind("test", ([127, 0, 0, 1], 0).into(), OURS, first_len).unwrap();
        let address = lobby.listener.local_addr().unwrap();
        (lobby, address)
    }

    fn next(lobby: &mut Lobby<u8>) -> Result<Guest<u8>, Error> {
        (0..1000).find_map(|_| lobby.next(Duration::from_millis(20))).expect("a client")
    }

    #[test]
    fn a_client_is_handed_over_step_by_step_with_nothing_read_ahead() {
        let (mut lobby, address) = lobby(2);
        let mut client = TcpStream::connect(address).unwrap();
        client.write_all(&[&OURS.bytes()[..], b"abcdef"].concat()).unwrap();
        let guest = next(&mut lobby).unwrap();
        assert_eq!((&guest.bytes[..], guest.state), (&b"ab"[..], None));
        lobby.wait_for(guest, 3, 7);
        let guest = next(&mut lobby).unwrap();
        assert_eq!((&guest.bytes[..], guest.state), (&b"cde"[..], Some(7)));
    }

    #[test]
    fn both_sides_name_another_version_or_another_link() {
        let (mut lobby, address) = lobby(0);
        let cases = [
            (Preamble { version: 2, ..OURS }, "speaks wire version"),
            (Preamble { link: *b"xx", ..OURS }, "is not a Tickwire test server"),
        ];
        for (theirs, expected) in cases {
            let client = std::thread::spawn(move || dial("test", address, theirs));
            assert!(next(&mut lobby).unwrap_err().to_string().contains(expected));
            assert!(client.join().unwrap().unwrap_err().to_string().contains(expected));
        }
    }

    #[test]
    fn silent_clients_are_pushed_out_and_hold_up_no_good_one() {
        let (mut lobby, address) = lobby(0);
        let _silent: Vec<_> = (0..300).map(|_| TcpStream::connect(address).unwrap()).collect();
        let mut good = TcpStream::connect(address).unwrap();
        good.write_all(&OURS.bytes()).unwrap();
        let guest = (0..=300).find_map(|_| next(&mut lobby).ok()).unwrap();
        assert_eq!(guest.address, good.local_addr().unwrap());
        assert!(lobby.waiting.len() <= WAITING_LIMIT);
    }
}
