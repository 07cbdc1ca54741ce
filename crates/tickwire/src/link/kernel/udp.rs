//! A feed over UDP, to a multicast group or to one address.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, SocketAddr, UdpSocket};
use std::time::Duration;

use rustix::io::Errno;
use socket2::{Domain, Socket, Type};
use tickwire_shm::datagrams::{self, Batch};

use crate::clock::Time;
use crate::link::url::Url;
use crate::link::{LinkEvent, Losses, Receiver, Sender};
use crate::memory::touched;
use crate::{Error, SendError};

/// A jumbo frame's payload. Receivers take this much, so they need no setting to match.
const LARGEST: usize = 8972;
/// What fits in an Ethernet frame of 1,500 bytes, over IPv6 too.
const DEFAULT_MAX_LEN: usize = 1452;
const DEFAULT_BUFFER: usize = 4 << 20;
const DROPS_INTERVAL: Duration = Duration::from_millis(10);

/// What a `udp://` URL says. Both ends take the same parameters, and each uses its own.
struct Route {
    to: SocketAddr,
    local: Option<IpAddr>,
    ttl: u32,
    tclass: u32,
    max_len: usize,
    buffer: usize,
}

impl Route {
    fn parse(url: &mut Url) -> Result<Self, Error> {
        let route = Self {
            to: url.socket_address()?,
            local: url.value("local")?,
            ttl: url.number("ttl", 0..=255)?.unwrap_or(1),
            tclass: url.number("tclass", 0..=255)?.unwrap_or(0),
            max_len: url.number("max-len", 256..=LARGEST)?.unwrap_or(DEFAULT_MAX_LEN),
            buffer: url.number("buffer", 4096..=1 << 29)?.unwrap_or(DEFAULT_BUFFER),
        };
        url.finish()?;
        let (to, local) = (route.to, route.local);
        let problem = if to.port() == 0 {
            "give a port from 1 to 65535"
        } else if to.ip().is_multicast() && to.is_ipv6() {
            "a multicast group must be IPv4"
        } else if to.ip().is_multicast() && local.is_none_or(|it| it.is_unspecified()) {
            // The default route is seldom the market-data network.
            "a multicast group needs `local`, the address of the interface to use"
        } else if local.is_some_and(|it| it.is_ipv4() != to.is_ipv4()) {
            "`local` and the target must both be IPv4, or both IPv6"
        } else {
            return Ok(route);
        };
        Err(url.error(problem))
    }

    fn socket(&self) -> io::Result<Socket> {
        Socket::new(Domain::for_address(self.to), Type::DGRAM.nonblocking(), None)
    }

    fn sending_socket(&self) -> io::Result<UdpSocket> {
        let socket = self.socket()?;
        socket.set_send_buffer_size(self.buffer)?;
        self.local.map(|local| socket.bind(&SocketAddr::new(local, 0).into())).transpose()?;
        if let (true, Some(IpAddr::V4(local))) = (self.to.ip().is_multicast(), self.local) {
            socket.set_multicast_if_v4(&local)?;
            socket.set_multicast_ttl_v4(self.ttl)?;
        }
        if self.to.is_ipv4() {
            socket.set_tos_v4(self.tclass)?;
        } else {
            socket.set_tclass_v6(self.tclass)?;
        }
        // Connecting saves a route look-up for each packet.
        socket.connect(&self.to.into())?;
        Ok(socket.into())
    }

    /// Also returns the size of the buffer that the kernel granted.
    fn receiving_socket(&self) -> io::Result<(UdpSocket, usize)> {
        let socket = self.socket()?;
        socket.set_recv_buffer_size(self.buffer)?;
        if let (IpAddr::V4(group), Some(IpAddr::V4(local))) = (self.to.ip(), self.local)
            && group.is_multicast()
        {
            socket.set_reuse_address(true)?;
            // Otherwise line A's socket would also get the group's packets from line B's interface.
            socket.set_multicast_all_v4(false)?;
            socket.join_multicast_v4(&group, &local)?;
        }
        socket.bind(&self.to.into())?;
        // The kernel doubles the figure, to allow for its own overhead.
        let granted = socket.recv_buffer_size()? / 2;
        Ok((socket.into(), granted))
    }
}

fn fault(url: &Url, cause: io::Error) -> Error {
    let action = format!("open {}", url.text);
    match Errno::from_io_error(&cause) {
        Some(Errno::ADDRINUSE) => Error::InUse { url: url.text.to_owned() },
        Some(Errno::ADDRNOTAVAIL | Errno::NODEV) => {
            let problem = "no interface here has that address: see `ip address`";
            Error::io(action, io::Error::new(ErrorKind::AddrNotAvailable, problem))
        }
        _ => Error::io(action, cause),
    }
}

#[derive(Debug)]
pub(crate) struct UdpSender {
    socket: UdpSocket,
    packet: Box<[u8]>,
    is_down: bool,
    said_down: bool,
}

impl UdpSender {
    pub(crate) fn open(mut url: Url) -> Result<Self, Error> {
        let route = Route::parse(&mut url)?;
        let socket = route.sending_socket().map_err(|cause| fault(&url, cause))?;
        let packet = touched(route.max_len);
        Ok(Self { socket, packet, is_down: false, said_down: false })
    }

    fn send(&mut self, len: usize) -> Result<(), SendError> {
        let mut sent = self.socket.send(&self.packet[..len]);
        // This error is about an earlier packet that found no listener. The present one never left.
        if sent.as_ref().is_err_and(|cause| cause.kind() == ErrorKind::ConnectionRefused) {
            sent = self.socket.send(&self.packet[..len]);
        }
        match sent.map_err(|cause| Errno::from_io_error(&cause)) {
            Err(Some(Errno::AGAIN | Errno::NOBUFS | Errno::INTR)) => return Err(SendError::Full),
            Ok(_) | Err(Some(Errno::CONNREFUSED)) => self.is_down = false,
            Err(_) => self.is_down = true,
        }
        Ok(())
    }
}

impl Sender for UdpSender {
    #[inline]
    fn max_len(&self) -> usize {
        self.packet.len()
    }

    #[inline(always)]
    fn try_send(&mut self, len: usize, fill: impl FnOnce(&mut [u8])) -> Result<(), SendError> {
        let too_large = SendError::TooLarge { len, max: self.max_len() };
        fill(self.packet.get_mut(..len).ok_or(too_large)?);
        self.send(len)
    }

    fn maintain(&mut self, _now: Time) -> Option<LinkEvent> {
        let down = LinkEvent::Down("the kernel refuses to send: check the interface and its route");
        let has_changed = std::mem::replace(&mut self.said_down, self.is_down) != self.is_down;
        has_changed.then_some(if self.is_down { down } else { LinkEvent::Up })
    }
}

#[derive(Debug)]
pub(crate) struct UdpReceiver {
    socket: UdpSocket,
    batch: Batch,
    capped: Option<LinkEvent>,
    /// The kernel's count of drops, which wraps, when it was last read.
    drops_seen: u32,
    drops_at: Time,
    losses: Losses,
}

impl UdpReceiver {
    pub(crate) fn open(mut url: Url) -> Result<Self, Error> {
        let route = Route::parse(&mut url)?;
        let (socket, granted) = route.receiving_socket().map_err(|cause| fault(&url, cause))?;
        let asked = route.buffer;
        Ok(Self {
            socket,
            batch: Batch::new(LARGEST),
            capped: (granted < asked).then_some(LinkEvent::BufferCapped { asked, granted }),
            drops_seen: 0,
            drops_at: Time::ZERO,
            losses: Losses::default(),
        })
    }
}

impl Receiver for UdpReceiver {
    #[inline(never)]
    fn try_recv(&mut self) -> Option<&[u8]> {
        self.batch.receive(&self.socket)
    }

    fn maintain(&mut self, now: Time) -> Option<LinkEvent> {
        if now >= self.drops_at {
            self.drops_at = now + DROPS_INTERVAL;
            let drops = datagrams::dropped(&self.socket).unwrap_or(self.drops_seen);
            self.losses.ring_dry += u64::from(drops.wrapping_sub(self.drops_seen));
            self.drops_seen = drops;
        }
        self.capped.take()
    }

    fn losses(&self) -> Losses {
        self.losses
    }
}
