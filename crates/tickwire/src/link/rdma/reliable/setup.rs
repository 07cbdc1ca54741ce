//! The handshake: two offers, then two verdicts.
//!
//! The client moves its queue pair first. On RoCE that blocks while the peer's address is looked
//! up, so a client with no route on the fabric holds up only itself.

use std::io::{Read, Write};
use std::net::{IpAddr, SocketAddr, TcpStream, UdpSocket};
use std::time::Duration;

use tickwire_verbs::{RcQueuePair, Retry, UnconnectedRc};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::RdmaConnection;
use super::offer::{DEPTHS, MAX_LENS, Offer, Verdict};
use super::watch::Watcher;
use crate::Error;
use crate::link::background::{Background, Setup};
use crate::link::handshake::{self, Guest, Lobby, Preamble};
use crate::link::rdma::ports::Chosen;
use crate::link::rdma::wanted::Wanted;
use crate::link::url::Url;
use crate::link::{Peer, RdmaError};

const PREAMBLE: Preamble = Preamble { link: *b"RC", version: 1, name: "rdma:// endpoint" };
const DEPTH: u32 = 64;
const MAX_LEN: u32 = 2048;

/// Serves `rdma://ADDRESS:PORT`.
pub(crate) fn listen(mut url: Url<'_>) -> Result<Background<RdmaConnection>, Error> {
    let (address, mut side) = Side::read(&mut url)?;
    side.rehearse(Some(address.ip()).filter(|it| !it.is_unspecified()))?;
    let (lobby, max_len) = (Lobby::bind(url.text, address, PREAMBLE, Offer::LEN)?, side.max_len);
    // Whoever can reach the socket can name any port on the fabric, so it is never local.
    Background::listen(Listener { side, lobby }, max_len as usize, false)
}

/// Connects to `rdma://ADDRESS:PORT`, and goes on trying.
pub(crate) fn dial(mut url: Url<'_>) -> Result<Background<RdmaConnection>, Error> {
    let (address, mut side) = Side::read(&mut url)?;
    side.rehearse(source_towards(address))?;
    let max_len = side.max_len as usize;
    Background::dial(Dialler { side, url: url.text.to_owned(), address }, max_len, false)
}

/// The address that the routing table would give a connection. No packet is sent.
fn source_towards(server: SocketAddr) -> Option<IpAddr> {
    let socket = UdpSocket::bind(if server.is_ipv4() { "0.0.0.0:0" } else { "[::]:0" }).ok()?;
    socket.connect(server).and_then(|()| socket.local_addr()).ok().map(|it| it.ip())
}

/// What a listener and a dialler have in common.
struct Side {
    watcher: Watcher,
    depth: u32,
    max_len: u32,
    retry: Retry,
}

impl Side {
    fn read(url: &mut Url<'_>) -> Result<(SocketAddr, Self), Error> {
        let address = url.socket_address()?;
        let depth = url.number("depth", DEPTHS)?.unwrap_or(DEPTH);
        let max_len = url.number("max-len", MAX_LENS)?.unwrap_or(MAX_LEN);
        let mut retry = Retry::default();
        retry.ack_timeout = url.number("ack-timeout", 1..=31)?.unwrap_or(retry.ack_timeout);
        retry.retries = url.number("retries", 0..=7)?.unwrap_or(retry.retries);
        let watcher = Watcher::new(Wanted::read(url)?);
        Ok((address, Self { watcher, depth, max_len, retry }))
    }

    /// Makes a queue pair and drops it, so that a fault of this host is reported on opening.
    fn rehearse(&mut self, hint: Option<IpAddr>) -> Result<(), RdmaError> {
        match self.watcher.choose(hint).and_then(|chosen| self.queue_pair(&chosen)) {
            // A listener on every address chooses again for each client, by the address it dialled.
            Err(RdmaError::AmbiguousPort { .. } | RdmaError::NoGid { .. }) if hint.is_none() => {
                Ok(())
            }
            outcome => outcome.map(drop),
        }
    }

    fn choose(&mut self, socket: &TcpStream) -> Result<(Chosen, Offer), RdmaError> {
        let chosen = self.watcher.choose(socket.local_addr().ok().map(|it| it.ip()))?;
        let offer = Offer::new(&chosen, self.depth, self.max_len);
        Ok((chosen, offer))
    }

    fn queue_pair(&self, chosen: &Chosen) -> Result<UnconnectedRc, RdmaError> {
        UnconnectedRc::new(&chosen.port.device, &chosen.path, self.depth, self.max_len as usize)
            .map_err(|error| chosen.explain(error))
    }

    /// Moves the queue pair, and tells the peer how that went.
    fn connect(
        &self,
        socket: &TcpStream,
        queue: UnconnectedRc,
        chosen: &Chosen,
        theirs: &Offer,
    ) -> Result<RcQueuePair, RdmaError> {
        let outcome = queue.connect(&theirs.address(), self.retry).map_err(|it| chosen.explain(it));
        tell(socket, &Verdict::of(&outcome));
        outcome
    }

    fn finish(
        &mut self,
        socket: TcpStream,
        peer: SocketAddr,
        queue: RcQueuePair,
        chosen: Chosen,
        theirs: &Offer,
    ) -> RdmaConnection {
        let liveness = self.watcher.add(socket, chosen);
        RdmaConnection::new(queue, self.depth, theirs.depth(), Peer::Address(peer), liveness)
    }

    fn tend(&mut self, wait: Duration) {
        std::thread::sleep(wait);
        self.watcher.check_if_due();
    }
}

/// A write that fails shows as a hang-up at the next read, or as a closed connection.
fn tell(mut socket: &TcpStream, message: &(impl IntoBytes + Immutable)) {
    let _ = socket.write_all(message.as_bytes());
}

/// Passes on an outcome, and gives the peer the kind of any fault in place of an offer.
fn or_refuse<T>(socket: &TcpStream, outcome: Result<T, RdmaError>) -> Result<T, RdmaError> {
    if outcome.is_err() {
        tell(socket, &Offer::refusal(Verdict::of(&outcome)));
    }
    outcome
}

/// The queue pair made for a client, its port, and the client's offer.
type Answered = (UnconnectedRc, Chosen, Offer);

struct Listener {
    side: Side,
    lobby: Lobby<Answered>,
}

impl Listener {
    fn answer(&mut self, guest: Guest<Answered>) -> Result<(), RdmaError> {
        let (socket, theirs) =
            (&guest.stream, Offer::read_from_bytes(&guest.bytes).unwrap_or_default());
        let (chosen, ours) = or_refuse(socket, self.side.choose(socket))?;
        // Given the offer, the client comes to the same reason.
        ours.check(&chosen.port.name, &theirs, guest.address)
            .inspect_err(|_| tell(socket, &ours))?;
        let queue = or_refuse(socket, self.side.queue_pair(&chosen))?;
        tell(socket, &ours.with_queue_pair(queue.address()));
        self.lobby.wait_for(guest, size_of::<Verdict>(), (queue, chosen, theirs));
        Ok(())
    }

    fn step(&mut self, mut guest: Guest<Answered>) -> Result<Option<RdmaConnection>, Error> {
        let Some((queue, chosen, theirs)) = guest.state.take() else {
            return Ok(self.answer(guest).map(|()| None)?);
        };
        Verdict::read_from_bytes(&guest.bytes).unwrap_or(Verdict(1)).check(guest.address)?;
        let queue = self.side.connect(&guest.stream, queue, &chosen, &theirs)?;
        Ok(Some(self.side.finish(guest.stream, guest.address, queue, chosen, &theirs)))
    }
}

impl Setup for Listener {
    type Connection = RdmaConnection;

    fn connect(&mut self, wait: Duration) -> Option<Result<RdmaConnection, Error>> {
        self.side.tend(Duration::ZERO);
        self.lobby.next(wait)?.and_then(|guest| self.step(guest)).transpose()
    }

    fn rest(&mut self, wait: Duration) {
        self.side.tend(wait);
    }

    fn flush(connection: &mut RdmaConnection) -> bool {
        connection.flush()
    }
}

struct Dialler {
    side: Side,
    url: String,
    address: SocketAddr,
}

impl Dialler {
    fn attempt(&mut self) -> Result<RdmaConnection, Error> {
        let socket = handshake::dial(&self.url, self.address, PREAMBLE)?;
        let (chosen, ours) = or_refuse(&socket, self.side.choose(&socket))?;
        let queue = or_refuse(&socket, self.side.queue_pair(&chosen))?;
        tell(&socket, &ours.with_queue_pair(queue.address()));
        let theirs: Offer = self.hear(&socket)?;
        ours.check(&chosen.port.name, &theirs, self.address)?;
        let queue = self.side.connect(&socket, queue, &chosen, &theirs)?;
        self.hear::<Verdict>(&socket)?.check(self.address)?;
        Ok(self.side.finish(socket, self.address, queue, chosen, &theirs))
    }

    fn hear<T: FromBytes + IntoBytes>(&self, mut socket: &TcpStream) -> Result<T, Error> {
        let mut message = T::new_zeroed();
        match socket.read_exact(message.as_mut_bytes()) {
            Ok(()) => Ok(message),
            Err(cause) => {
                Err(Error::Unreachable { url: self.url.clone(), cause: handshake::explain(cause) })
            }
        }
    }
}

impl Setup for Dialler {
    type Connection = RdmaConnection;

    fn connect(&mut self, _wait: Duration) -> Option<Result<RdmaConnection, Error>> {
        Some(self.attempt())
    }

    fn rest(&mut self, wait: Duration) {
        self.side.tend(wait);
    }

    fn flush(connection: &mut RdmaConnection) -> bool {
        connection.flush()
    }
}
