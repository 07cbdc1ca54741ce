//! A feed over UDP, to a multicast group or to one address.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, SocketAddr, UdpSocket};
use std::sync::Arc;
use std::time::Duration;

use rustix::io::Errno;
use socket2::{Domain, SockFilter, SockRef, Socket, Type};
use tickwire_shm::datagrams::{self, Batch};
use tickwire_shm::fork::CloseOnFork;

use super::membership::Membership;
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
/// A sender's buffer for what others send to its group. A sample is enough to find a rival.
const OVERHEARD_BUFFER: usize = 32 << 10;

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

    /// The group and the interface's address, if the target is a group.
    fn multicast(&self) -> Option<(Ipv4Addr, Ipv4Addr)> {
        match (self.to.ip(), self.local?) {
            (IpAddr::V4(group), IpAddr::V4(local)) if group.is_multicast() => Some((group, local)),
            _ => None,
        }
    }

    fn socket(&self) -> io::Result<Socket> {
        Socket::new(Domain::for_address(self.to), Type::DGRAM.nonblocking(), None)
    }

    fn sending_socket(&self) -> io::Result<UdpSocket> {
        let socket = self.socket()?;
        socket.set_send_buffer_size(self.buffer)?;
        self.local.map(|local| socket.bind(&SocketAddr::new(local, 0).into())).transpose()?;
        if let Some((_, local)) = self.multicast() {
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

    fn receiving_socket(&self, buffer: usize, filter: &[SockFilter]) -> io::Result<UdpSocket> {
        let socket = self.socket()?;
        socket.set_recv_buffer_size(buffer)?;
        if !filter.is_empty() {
            socket.attach_filter(filter)?;
        }
        if let Some((group, local)) = self.multicast() {
            socket.set_reuse_address(true)?;
            // Otherwise line A's socket would also get the group's packets from line B's interface.
            socket.set_multicast_all_v4(false)?;
            socket.join_multicast_v4(&group, &local)?;
        }
        socket.bind(&self.to.into())?;
        Ok(socket.into())
    }
}

/// A classic BPF program that drops the datagrams from `address` and `port`, and passes all others.
fn all_but(address: Ipv4Addr, port: u16) -> [SockFilter; 6] {
    const LOAD_U16: u16 = 0x28;
    const LOAD_U32: u16 = 0x20;
    const SKIP_UNLESS_EQUAL: u16 = 0x15;
    const KEEP_BYTES: u16 = 0x06;
    /// Offsets count from the UDP header, or from the IP header if this is added.
    const IP_HEADER: u32 = -0x10_0000_i32 as u32;
    [
        SockFilter::new(LOAD_U16, 0, 0, 0),
        SockFilter::new(SKIP_UNLESS_EQUAL, 0, 3, port.into()),
        SockFilter::new(LOAD_U32, 0, 0, IP_HEADER + 12),
        SockFilter::new(SKIP_UNLESS_EQUAL, 0, 1, address.to_bits()),
        SockFilter::new(KEEP_BYTES, 0, 0, 0),
        SockFilter::new(KEEP_BYTES, 0, 0, u32::MAX),
    ]
}

/// A receiving socket that stays in its group, if it has one.
#[derive(Debug)]
struct Input {
    socket: Arc<CloseOnFork<UdpSocket>>,
    batch: Batch,
    membership: Option<Membership>,
}

impl Input {
    fn open(url: &Url, route: &Route, buffer: usize, filter: &[SockFilter]) -> Result<Self, Error> {
        let socket = CloseOnFork::open(|| route.receiving_socket(buffer, filter));
        let socket = Arc::new(socket.map_err(|cause| fault(url, cause))?);
        let keep = |(group, local)| Membership::keep(socket.clone(), group, local);
        let membership = route.multicast().map(keep).transpose()?;
        Ok(Self { socket, batch: Batch::new(LARGEST), membership })
    }

    #[inline]
    fn receive(&mut self) -> Option<&[u8]> {
        self.batch.receive(&self.socket)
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
    socket: CloseOnFork<UdpSocket>,
    packet: Box<[u8]>,
    /// For a group: the interface's address, and what other senders send there.
    multicast: Option<(Ipv4Addr, Input)>,
    is_down: bool,
    said_down: bool,
}

impl UdpSender {
    pub(crate) fn open(mut url: Url) -> Result<Self, Error> {
        let route = Route::parse(&mut url)?;
        let socket = CloseOnFork::open(|| route.sending_socket());
        let socket = socket.map_err(|cause| fault(&url, cause))?;
        let port = socket.local_addr().map_err(|cause| fault(&url, cause))?.port();
        let overhear = |(_, local)| {
            Input::open(&url, &route, OVERHEARD_BUFFER, &all_but(local, port)).map(|it| (local, it))
        };
        let multicast = route.multicast().map(overhear).transpose()?;
        Ok(Self {
            socket,
            packet: touched(route.max_len),
            multicast,
            is_down: false,
            said_down: false,
        })
    }

    /// Whether a send that failed for `cause` is worth making again at once.
    #[cold]
    fn mend(&self, cause: &io::Error) -> bool {
        match (cause.kind(), &self.multicast) {
            // This error is about an earlier packet that found no listener. The present one never left.
            (ErrorKind::ConnectionRefused, _) => true,
            (ErrorKind::WouldBlock, _) | (_, None) => false,
            // The socket knows its interface by number, and one that is made again has another.
            (_, Some((local, _))) => {
                SockRef::from(&*self.socket).set_multicast_if_v4(local).is_ok()
            }
        }
    }

    fn send(&mut self, len: usize) -> Result<(), SendError> {
        if self.socket.is_inherited() {
            return Err(SendError::Closed);
        }
        let mut sent = self.socket.send(&self.packet[..len]);
        if sent.as_ref().is_err_and(|cause| self.mend(cause)) {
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

    fn overhear(&mut self) -> Option<&[u8]> {
        self.multicast.as_mut()?.1.receive()
    }

    fn maintain(&mut self, _now: Time) -> Option<LinkEvent> {
        let down = LinkEvent::Down("the kernel refuses to send: check the interface and its route");
        let has_changed = std::mem::replace(&mut self.said_down, self.is_down) != self.is_down;
        has_changed.then_some(if self.is_down { down } else { LinkEvent::Up })
    }
}

#[derive(Debug)]
pub(crate) struct UdpReceiver {
    input: Input,
    capped: Option<LinkEvent>,
    /// The cause in the last event, if that said the link was down.
    said_down: Option<&'static str>,
    /// The kernel's count of drops, which wraps, when it was last read.
    drops_seen: u32,
    drops_at: Time,
    losses: Losses,
}

impl UdpReceiver {
    pub(crate) fn open(mut url: Url) -> Result<Self, Error> {
        let route = Route::parse(&mut url)?;
        let (input, asked) = (Input::open(&url, &route, route.buffer, &[])?, route.buffer);
        let granted = SockRef::from(&**input.socket).recv_buffer_size();
        // The kernel doubles the figure, to allow for its own overhead.
        let granted = granted.map_err(|cause| fault(&url, cause))? / 2;
        Ok(Self {
            input,
            said_down: None,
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
        self.input.receive()
    }

    fn maintain(&mut self, now: Time) -> Option<LinkEvent> {
        if now >= self.drops_at {
            self.drops_at = now + DROPS_INTERVAL;
            let drops = datagrams::dropped(&self.input.socket).unwrap_or(self.drops_seen);
            self.losses.ring_dry += u64::from(drops.wrapping_sub(self.drops_seen));
            self.drops_seen = drops;
        }
        let down = if self.input.socket.is_inherited() {
            Some("it belongs to the process that this one was forked from")
        } else if self.input.membership.as_ref().is_some_and(Membership::is_lost) {
            Some("no interface has the `local` address")
        } else {
            None
        };
        if std::mem::replace(&mut self.said_down, down) == down {
            return self.capped.take();
        }
        Some(down.map_or(LinkEvent::Up, LinkEvent::Down))
    }

    fn losses(&self) -> Losses {
        self.losses
    }
}
