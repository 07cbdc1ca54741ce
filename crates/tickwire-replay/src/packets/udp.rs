//! Finds the UDP payload in a captured frame, also inside a tunnel, and joins IPv4 fragments.

use std::collections::VecDeque;
use std::net::{IpAddr, SocketAddr};

use etherparse::defrag::IpDefragBuf;
use etherparse::{EtherType, IpNumber, Ipv4HeaderSlice, LaxNetSlice, LaxSlicedPacket};

use super::frames::Frame;

/// How many datagrams can wait for fragments at once.
const MAX_PARTIAL: usize = 64;
/// How long a datagram waits for its fragments. A busy sender soon uses its 16-bit id again, and a
/// later datagram must not be completed with this one's bytes.
const MAX_WAIT_NS: u64 = 1_000_000_000;
const MAX_WAIT_FRAMES: u64 = 16_384;
const UDP_HEADER_LEN: usize = 8;
const MPLS: [u16; 2] = [0x8847, 0x8848];
const LINKS: &str = "Ethernet, Linux cooked, loopback and raw IP";
const SNAPPED: &str = "capture whole packets, with tcpdump -s 0";
/// How many tunnels can be inside one another.
const MAX_TUNNELS: u8 = 8;

/// Which destinations to take. An empty list takes all.
#[derive(Clone, Debug, Default)]
pub(crate) struct Filter {
    /// Each with a port, or with none for any port.
    pub(crate) groups: Vec<(IpAddr, Option<u16>)>,
    pub(crate) ports: Vec<u16>,
}

impl Filter {
    /// Whether a datagram to `address` is taken, or may be if its port is not known yet.
    fn takes(&self, address: IpAddr, port: Option<u16>) -> bool {
        let fits = |wanted: &u16| port.is_none_or(|port| port == *wanted);
        let is_group = |it: &(IpAddr, Option<u16>)| address == it.0 && it.1.iter().all(fits);
        (self.groups.is_empty() || self.groups.iter().any(is_group))
            && (self.ports.is_empty() || self.ports.iter().any(fits))
    }
}

/// What a frame holds.
pub(super) enum Found {
    /// A fragment that completes nothing yet.
    Fragment,
    /// A protocol that is not read, by name.
    Other(&'static str),
    Filtered,
    /// The time at which it was captured, its destination and its bytes.
    Payload(i64, SocketAddr, Vec<u8>),
}

/// A datagram's source, destination, protocol and identification.
type DatagramId = ([u8; 4], [u8; 4], IpNumber, u16);

/// A datagram that lacks fragments, with the time and the number of its first frame.
struct Partial {
    id: DatagramId,
    pieces: IpDefragBuf,
    time_ns: i64,
    frame: u64,
}

#[derive(Default)]
pub(super) struct Datagrams {
    filter: Filter,
    partial: VecDeque<Partial>,
    pub(super) frames: u64,
    time_ns: Option<i64>,
    abandoned: u64,
}

impl Datagrams {
    pub(super) fn new(filter: Filter) -> Self {
        Self { filter, ..Self::default() }
    }

    /// How many fragmented datagrams have not been completed.
    pub(super) fn incomplete(&self) -> u64 {
        self.abandoned + self.partial.len() as u64
    }

    /// What a frame holds. The text of an error follows the packet's number in a message.
    pub(super) fn read(&mut self, frame: &Frame<'_>) -> Result<Found, String> {
        (self.frames, self.time_ns) = (self.frames + 1, frame.time_ns);
        // The upper bits say whether frames end in a checksum, which the UDP length leaves out.
        let packet = match frame.link & 0xffff {
            1 => typed(frame.bytes, 12, 14),
            113 => typed(frame.bytes, 14, 16),
            276 => typed(frame.bytes, 0, 20),
            0 | 108 => frame.bytes.get(4..).and_then(ip),
            12 | 101 | 228 | 229 => ip(frame.bytes),
            other => return Err(format!("has link type {other}: only {LINKS} are read")),
        };
        self.search(packet, 0)
    }

    /// Looks for UDP in a packet that is inside `depth` tunnels.
    fn search(&mut self, packet: Option<LaxSlicedPacket<'_>>, depth: u8) -> Result<Found, String> {
        let packet = packet.filter(|_| depth <= MAX_TUNNELS);
        let packet = packet.ok_or("is too short for its headers, or has too many tunnels")?;
        let (to, inner, ipv4): (IpAddr, _, _) = match (&packet.net, &packet.stop_err) {
            (Some(LaxNetSlice::Ipv4(ip)), _) => {
                (ip.header().destination_addr().into(), ip.payload(), Some(ip.header()))
            }
            (Some(LaxNetSlice::Ipv6(ip)), _) => {
                (ip.header().destination_addr().into(), ip.payload(), None)
            }
            (Some(_), _) => return Ok(Found::Other("ARP")),
            (None, Some((error, _))) => return Err(format!("has broken headers: {error}")),
            (None, None) => {
                let mpls = packet.ether_payload().filter(|it| MPLS.contains(&it.ether_type.0));
                let Some(labels) = mpls else { return Ok(Found::Other("not IP")) };
                return self.search(inside_mpls(labels.payload), depth + 1);
            }
        };
        match inner.ip_number {
            IpNumber::UDP if !self.filter.takes(to, None) => return Ok(Found::Filtered),
            IpNumber::UDP | IpNumber::GRE | IpNumber::IPV4 | IpNumber::IPV6 => {}
            other => return Ok(Found::Other(other.keyword_str().unwrap_or("other IP"))),
        }
        let mut joined = None;
        if inner.fragmented {
            let header = ipv4.ok_or("is an IPv6 fragment, and only IPv4 fragments are joined")?;
            let Some(whole) = self.join(&header, inner.payload)? else {
                return Ok(Found::Fragment);
            };
            joined = Some(whole);
        }
        let bytes = joined.as_ref().map_or(inner.payload, |whole| whole.data());
        match inner.ip_number {
            IpNumber::UDP => self.payload(to, bytes),
            IpNumber::GRE => self.search(inside_gre(bytes), depth + 1),
            _ => self.search(ip(bytes), depth + 1),
        }
    }

    fn payload(&self, address: IpAddr, datagram: &[u8]) -> Result<Found, String> {
        let header = etherparse::UdpHeaderSlice::from_slice(datagram)
            .map_err(|_| format!("ends inside its UDP header: {SNAPPED}"))?;
        let (to, len) =
            (SocketAddr::new(address, header.destination_port()), header.length().into());
        match datagram.get(UDP_HEADER_LEN..len) {
            _ if !self.filter.takes(address, Some(to.port())) => Ok(Found::Filtered),
            Some(bytes) => Ok(Found::Payload(self.time_ns.ok_or("has no time")?, to, bytes.into())),
            None if len < UDP_HEADER_LEN => {
                Err(format!("has a UDP length of {len}, below its header's"))
            }
            None => Err(format!("of {len} bytes was cut by the capture's snap length: {SNAPPED}")),
        }
    }

    /// The datagram that the fragment `bytes` completes, if any.
    fn join(&mut self, ip: &Ipv4HeaderSlice, bytes: &[u8]) -> Result<Option<IpDefragBuf>, String> {
        let (frame, time_ns, waiting) =
            (self.frames, self.time_ns.unwrap_or(0), self.partial.len());
        self.partial.retain(|it| {
            time_ns.abs_diff(it.time_ns) <= MAX_WAIT_NS && frame - it.frame <= MAX_WAIT_FRAMES
        });
        self.abandoned += (waiting - self.partial.len()) as u64;

        let id = (ip.source(), ip.destination(), ip.protocol(), ip.identification());
        let place = self.partial.iter().position(|it| it.id == id);
        let mut partial = place.and_then(|at| self.partial.remove(at)).unwrap_or_else(|| {
            let pieces = IpDefragBuf::new(ip.protocol(), Vec::new(), Vec::new());
            Partial { id, pieces, time_ns, frame }
        });
        let added = partial.pieces.add(ip.fragments_offset(), ip.more_fragments(), bytes);
        added.map_err(|error| format!("is a fragment that does not fit its datagram: {error}"))?;
        if partial.pieces.is_complete() {
            return Ok(Some(partial.pieces));
        } else if self.partial.len() == MAX_PARTIAL {
            self.partial.pop_front();
            self.abandoned += 1;
        }
        self.partial.push_back(partial);
        Ok(None)
    }
}

fn ip(packet: &[u8]) -> Option<LaxSlicedPacket<'_>> {
    LaxSlicedPacket::from_ip(packet).ok()
}

/// The packet after a header of `header_len` bytes, which has an EtherType at `type_at`.
fn typed(frame: &[u8], type_at: usize, header_len: usize) -> Option<LaxSlicedPacket<'_>> {
    let payload = frame.get(header_len..)?;
    let ether_type = EtherType(u16::from_be_bytes([frame[type_at], frame[type_at + 1]]));
    Some(LaxSlicedPacket::from_ether_type(ether_type, payload))
}

/// MPLS does not name its payload. The first four bits tell IP from a pseudowire's Ethernet.
fn inside_mpls(labels: &[u8]) -> Option<LaxSlicedPacket<'_>> {
    let bottom = labels.chunks_exact(4).position(|label| label[2] & 1 == 1)?;
    let inner = &labels[4 * (bottom + 1)..];
    match inner {
        [0x40..0x50 | 0x60..0x70, ..] => ip(inner),
        // A control word comes before the frame.
        [0, 0, ..] => typed(inner, 16, 18),
        _ => typed(inner, 12, 14),
    }
}

/// What GRE carries: a packet, or a frame that is bridged or that ERSPAN mirrors.
fn inside_gre(gre: &[u8]) -> Option<LaxSlicedPacket<'_>> {
    let &[flags, _, high, low] = gre.first_chunk()?;
    // The checksum, key and sequence number take four bytes each, if their flags are set.
    let len = 4 + 4 * (flags & 0xb0).count_ones() as usize;
    let frame_at = match u16::from_be_bytes([high, low]) {
        // ERSPAN type II has a sequence number and a header. Type I has neither.
        0x88be if flags & 0x10 != 0 => len + 8,
        0x88be | 0x6558 => len,
        // The last bit of a type III header announces a subheader.
        0x22eb => len + 12 + 8 * usize::from(gre.get(len + 11)? & 1),
        _ => return typed(gre, 2, len),
    };
    typed(gre, frame_at + 12, frame_at + 14)
}
