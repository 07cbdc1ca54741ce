//! Finds the UDP payload in a captured frame, also inside a tunnel, and joins IPv4 fragments.

use std::collections::VecDeque;
use std::net::{IpAddr, SocketAddr};

use etherparse::defrag::IpDefragBuf;
use etherparse::{EtherType, IpNumber, Ipv4HeaderSlice, LaxNetSlice, LaxSlicedPacket};

/// How many datagrams can wait for fragments at once.
const MAX_PARTIAL: usize = 64;
/// How long a datagram waits for its fragments. A busy sender soon uses its 16-bit id again, and a
/// later datagram must not be completed with this one's bytes.
const MAX_WAIT_NS: u64 = 1_000_000_000;
const MAX_WAIT_FRAMES: u64 = 16_384;
const UDP_HEADER_LEN: usize = 8;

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
    /// Whether a datagram to this address may be taken, before its port is known.
    fn may_take(&self, address: IpAddr) -> bool {
        self.groups.is_empty() || self.groups.iter().any(|&(group, _)| group == address)
    }

    fn takes(&self, to: SocketAddr) -> bool {
        let matches = |&(group, port): &(IpAddr, Option<u16>)| {
            group == to.ip() && port.is_none_or(|port| port == to.port())
        };
        (self.groups.is_empty() || self.groups.iter().any(matches))
            && (self.ports.is_empty() || self.ports.contains(&to.port()))
    }
}

/// What a frame holds.
pub(super) enum Found {
    /// A fragment that completes nothing yet.
    Fragment,
    /// A protocol that is not read, by name.
    Other(&'static str),
    Filtered,
    /// Why it cannot be read. The text follows the packet's number in a message.
    Bad(String),
    Payload(SocketAddr, Vec<u8>),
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

pub(super) struct Datagrams {
    filter: Filter,
    partial: VecDeque<Partial>,
    frames: u64,
    time_ns: i64,
    abandoned: u64,
}

impl Datagrams {
    pub(super) fn new(filter: Filter) -> Self {
        Self { filter, partial: VecDeque::new(), frames: 0, time_ns: 0, abandoned: 0 }
    }

    /// How many fragmented datagrams have not been completed.
    pub(super) fn incomplete(&self) -> u64 {
        self.abandoned + self.partial.len() as u64
    }

    /// Reads a frame of the pcap link type `link`.
    pub(super) fn read(&mut self, link: u32, frame: &[u8], time_ns: i64) -> Found {
        (self.frames, self.time_ns) = (self.frames + 1, time_ns);
        // The upper bits say whether frames end in a checksum, which the UDP length leaves out.
        let packet = match link & 0xffff {
            1 => typed(frame, 12, 14),
            113 => typed(frame, 14, 16),
            276 => typed(frame, 0, 20),
            0 | 108 => frame.get(4..).and_then(ip),
            12 | 101 | 228 | 229 => ip(frame),
            other => {
                return Found::Bad(format!(
                    "has link type {other}: only Ethernet, Linux cooked, loopback and raw IP are read"
                ));
            }
        };
        self.search(packet, 0)
    }

    /// Looks for UDP in a packet that is inside so many `tunnels`.
    fn search(&mut self, packet: Option<LaxSlicedPacket<'_>>, tunnels: u8) -> Found {
        let Some(packet) = packet.filter(|_| tunnels <= MAX_TUNNELS) else {
            return Found::Bad("is too short for its headers, or has too many tunnels".into());
        };
        let (to, inner, ipv4): (IpAddr, _, _) = match (&packet.net, &packet.stop_err) {
            (Some(LaxNetSlice::Ipv4(ip)), _) => {
                (ip.header().destination_addr().into(), ip.payload(), Some(ip.header()))
            }
            (Some(LaxNetSlice::Ipv6(ip)), _) => {
                (ip.header().destination_addr().into(), ip.payload(), None)
            }
            (Some(_), _) => return Found::Other("ARP"),
            (None, Some((error, _))) => return Found::Bad(format!("has broken headers: {error}")),
            (None, None) => {
                return match packet.ether_payload().map(|inner| (inner.ether_type.0, inner.payload))
                {
                    Some((0x8847 | 0x8848, labels)) => {
                        self.search(inside_mpls(labels), tunnels + 1)
                    }
                    _ => Found::Other("not IP"),
                };
            }
        };
        match inner.ip_number {
            IpNumber::UDP if !self.filter.may_take(to) => return Found::Filtered,
            IpNumber::UDP | IpNumber::GRE | IpNumber::IPV4 | IpNumber::IPV6 => {}
            other => return Found::Other(other.keyword_str().unwrap_or("other IP")),
        }
        let joined = match ipv4 {
            _ if !inner.fragmented => None,
            None => {
                return Found::Bad(
                    "is an IPv6 fragment, and only IPv4 fragments are joined".into(),
                );
            }
            Some(header) => match self.join(&header, inner.payload) {
                Ok(whole) => Some(whole),
                Err(found) => return found,
            },
        };
        let bytes = joined.as_ref().map_or(inner.payload, |whole| whole.data());
        match inner.ip_number {
            IpNumber::UDP => self.payload(to, bytes),
            IpNumber::GRE => self.search(inside_gre(bytes), tunnels + 1),
            _ => self.search(ip(bytes), tunnels + 1),
        }
    }

    fn payload(&self, address: IpAddr, datagram: &[u8]) -> Found {
        let Some(&[_, _, port_high, port_low, len_high, len_low, _, _]) = datagram.first_chunk()
        else {
            return Found::Bad(
                "ends inside its UDP header: capture whole packets, with tcpdump -s 0".into(),
            );
        };
        let to = SocketAddr::new(address, u16::from_be_bytes([port_high, port_low]));
        let len = usize::from(u16::from_be_bytes([len_high, len_low]));
        match datagram.get(UDP_HEADER_LEN..len) {
            _ if !self.filter.takes(to) => Found::Filtered,
            Some(payload) => Found::Payload(to, payload.to_vec()),
            None if len < UDP_HEADER_LEN => {
                Found::Bad(format!("has a UDP length of {len}, which is less than its header"))
            }
            None => Found::Bad(format!(
                "has {} bytes of a UDP datagram of {len}, cut short by the capture's snap length: \
                 capture whole packets, with tcpdump -s 0",
                datagram.len()
            )),
        }
    }

    /// The datagram that `fragment` completes.
    fn join(
        &mut self,
        header: &Ipv4HeaderSlice<'_>,
        fragment: &[u8],
    ) -> Result<IpDefragBuf, Found> {
        let (frame, time_ns, waiting) = (self.frames, self.time_ns, self.partial.len());
        self.partial.retain(|it| {
            time_ns.abs_diff(it.time_ns) <= MAX_WAIT_NS && frame - it.frame <= MAX_WAIT_FRAMES
        });
        self.abandoned += (waiting - self.partial.len()) as u64;

        let id =
            (header.source(), header.destination(), header.protocol(), header.identification());
        let place = self.partial.iter().position(|it| it.id == id);
        let mut partial = place.and_then(|at| self.partial.remove(at)).unwrap_or_else(|| {
            let pieces = IpDefragBuf::new(header.protocol(), Vec::new(), Vec::new());
            Partial { id, pieces, time_ns, frame }
        });
        let pieces = &mut partial.pieces;
        if let Err(error) = pieces.add(header.fragments_offset(), header.more_fragments(), fragment)
        {
            return Err(Found::Bad(format!(
                "is a fragment that does not fit its datagram: {error}"
            )));
        }
        if pieces.is_complete() {
            return Ok(partial.pieces);
        }
        if self.partial.len() == MAX_PARTIAL {
            self.partial.pop_front();
            self.abandoned += 1;
        }
        self.partial.push_back(partial);
        Err(Found::Fragment)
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
