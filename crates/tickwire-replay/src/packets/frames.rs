//! The frames of a pcap or pcapng file, each with its link type and its time.

use std::io::{self, BufReader};
use std::ops::Range;

use pcap_parser::{Block, parse_block_be, parse_block_le, parse_pcap_header};

use crate::input::{Input, extend};
use crate::time::SECOND_NS;

/// The largest packet or block. `tcpdump` keeps at most a quarter of this.
const MAX_BLOCK: usize = 1 << 20;
/// The most interfaces that a pcapng section can describe.
const MAX_INTERFACES: usize = 4096;
/// The type of the block that held packets before the enhanced packet block replaced it.
const OBSOLETE_PACKET: u32 = 2;

pub(crate) fn is_packets(magic: &[u8]) -> bool {
    is_classic(magic) || is_section(magic)
}

/// Whether `bytes` start with a classic pcap's magic number and major version, in either order.
fn is_classic(bytes: &[u8]) -> bool {
    matches!(bytes, [0xa1, 0xb2, 0xc3, 0xd4, 0, 2, ..] | [0xa1, 0xb2, 0x3c, 0x4d, 0, 2, ..])
        || matches!(bytes, [0xd4, 0xc3, 0xb2, 0xa1, 2, 0, ..] | [0x4d, 0x3c, 0xb2, 0xa1, 2, 0, ..])
}

fn is_section(bytes: &[u8]) -> bool {
    matches!(bytes, [0x0a, 0x0d, 0x0d, 0x0a, _, _, _, _, 0x1a | 0x4d, ..])
}

/// A packet's interface, its timestamp in that interface's units, and its place in its block.
type Packet = (u32, Option<i128>, Range<usize>);

pub(super) struct Frame<'a> {
    pub(super) link: u32,
    /// A simple packet block has none.
    pub(super) time_ns: Option<i64>,
    pub(super) bytes: &'a [u8],
}

struct Interface {
    link: u32,
    /// How many units of its timestamps make a second.
    units: i128,
    offset_seconds: i64,
}

pub(super) struct Frames {
    input: BufReader<Input>,
    /// The latest header was a classic pcap's, which describes one interface.
    classic: bool,
    interfaces: Vec<Interface>,
    big_endian: bool,
    block: Vec<u8>,
}

impl Frames {
    pub(super) fn new(input: Input) -> Self {
        let input = BufReader::with_capacity(1 << 16, input);
        Self { input, classic: false, interfaces: vec![], big_endian: false, block: vec![] }
    }

    pub(super) fn next(&mut self) -> io::Result<Option<Frame<'_>>> {
        let (id, stamp, bytes) = loop {
            self.block.clear();
            if !self.load(12)? {
                return Ok(None);
            } else if let Some(packet) = self.read_block()? {
                break packet;
            }
        };
        let unknown = || io::Error::other(format!("interface {id} is not described"));
        let Interface { link, units, offset_seconds } =
            *self.interfaces.get(id as usize).ok_or_else(unknown)?;
        let second = i128::from(SECOND_NS);
        let nanos =
            |stamp| i64::try_from(stamp * second / units + i128::from(offset_seconds) * second);
        let time_ns =
            stamp.map(nanos).transpose().or_else(|_| damaged("its time is out of range"))?;
        let Some(bytes) = self.block.get(bytes) else { return damaged("it outruns its block") };
        Ok(Some(Frame { link, time_ns, bytes }))
    }

    /// Reads the rest of a header, record or block. Files can be joined, so a header can be anywhere.
    fn read_block(&mut self) -> io::Result<Option<Packet>> {
        if is_classic(&self.block) {
            self.load(24)?;
            let (_, header) =
                parse_pcap_header(&self.block).or_else(|_| damaged("its header is bad"))?;
            let units = if header.is_nanosecond_precision() { 1_000_000_000 } else { 1_000_000 };
            (self.classic, self.big_endian) = (true, header.is_bigendian());
            self.interfaces = vec![Interface { link: self.word(20), units, offset_seconds: 0 }];
            return Ok(None);
        } else if is_section(&self.block) {
            (self.classic, self.big_endian, self.interfaces) =
                (false, self.block[8] == 0x1a, vec![]);
        } else if self.classic {
            self.load(16 + self.word(8) as usize)?;
            let stamp =
                i128::from(self.word(0)) * self.interfaces[0].units + i128::from(self.word(4));
            return Ok(Some((0, Some(stamp), 16..self.block.len())));
        }
        self.load(self.word(4) as usize)?;
        let parse = if self.big_endian { parse_block_be } else { parse_block_le };
        let (_, block) = parse(&self.block).or_else(|_| damaged("its block's lengths disagree"))?;
        let stamp = Some(i128::from(self.word(12)) << 32 | i128::from(self.word(16)));
        Ok(match block {
            Block::EnhancedPacket(it) => Some((it.if_id, stamp, 28..28 + it.caplen as usize)),
            Block::SimplePacket(it) => Some((0, None, 12..12 + it.data.len())),
            Block::Unknown(it) if self.word(0) == OBSOLETE_PACKET && it.data.len() >= 20 => {
                let id = if self.big_endian { self.word(8) >> 16 } else { self.word(8) & 0xffff };
                Some((id, stamp, 28..28 + self.word(20) as usize))
            }
            Block::InterfaceDescription(_) if self.interfaces.len() == MAX_INTERFACES => {
                return damaged(&format!("it has more than {MAX_INTERFACES} interfaces"));
            }
            Block::InterfaceDescription(it) => {
                let base: i128 = if it.if_tsresol < 0x80 { 10 } else { 2 };
                let (link, units) =
                    (it.linktype.0 as u32, base.saturating_pow((it.if_tsresol & 0x7f).into()));
                // The parser reads this option as little-endian in every file.
                let offset_seconds =
                    if self.big_endian { it.if_tsoffset.swap_bytes() } else { it.if_tsoffset };
                self.interfaces.push(Interface { link, units, offset_seconds });
                None
            }
            _ => None,
        })
    }

    fn load(&mut self, len: usize) -> io::Result<bool> {
        if len > MAX_BLOCK {
            return damaged(&format!("it is above the limit of {} MiB", MAX_BLOCK >> 20));
        }
        extend(&mut self.input, &mut self.block, len)
    }

    fn word(&self, at: usize) -> u32 {
        let bytes =
            self.block.get(at..).and_then(|rest| rest.first_chunk().copied()).unwrap_or_default();
        if self.big_endian { u32::from_be_bytes(bytes) } else { u32::from_le_bytes(bytes) }
    }
}

fn damaged<T>(problem: &str) -> io::Result<T> {
    Err(io::Error::other(problem))
}
