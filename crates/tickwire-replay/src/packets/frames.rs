//! The frames of a pcap or pcapng file, each with its link type and its time.

use std::io::BufReader;

use pcap_parser::{Block, PcapHeader, parse_block_be, parse_block_le, parse_pcap_header};

use crate::input::{Filled, Input, fill};
use crate::time::SECOND_NS;

/// The largest packet or block. `tcpdump` keeps at most a quarter of this.
const MAX_BLOCK: usize = 1 << 20;
/// The most interfaces that a pcapng section can describe.
const MAX_INTERFACES: usize = 4096;
const SECTION_MAGIC: &[u8] = b"\x0a\x0d\x0d\x0a";
/// The type of the block that held packets before the enhanced packet block replaced it.
const OBSOLETE_PACKET: u32 = 2;

pub(crate) fn is_packets(magic: &[u8]) -> bool {
    let classic = matches!(
        magic,
        [0xa1, 0xb2, 0xc3, 0xd4, ..]
            | [0xd4, 0xc3, 0xb2, 0xa1, ..]
            | [0xa1, 0xb2, 0x3c, 0x4d, ..]
            | [0x4d, 0x3c, 0xb2, 0xa1, ..]
    );
    classic || (magic.starts_with(SECTION_MAGIC) && matches!(magic.get(8), Some(0x1a | 0x4d)))
}

/// Why there is no next frame.
pub(super) enum Halt {
    End,
    Cut,
    Damaged(String),
}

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
    /// The header of a classic pcap. A pcapng has interfaces instead.
    classic: Option<PcapHeader>,
    interfaces: Vec<Interface>,
    big_endian: bool,
    block: Vec<u8>,
}

impl Frames {
    pub(super) fn open(input: Input) -> Result<Self, Halt> {
        let is_classic = !input.magic().starts_with(SECTION_MAGIC);
        let (input, interfaces, block) = (BufReader::with_capacity(1 << 16, input), vec![], vec![]);
        let mut frames = Self { input, classic: None, interfaces, big_endian: false, block };
        if is_classic {
            frames.load(0, 24)?;
            let (_, header) = parse_pcap_header(&frames.block).map_err(|_| Halt::Cut)?;
            (frames.big_endian, frames.classic) = (header.is_bigendian(), Some(header));
        }
        Ok(frames)
    }

    pub(super) fn next(&mut self) -> Result<Frame<'_>, Halt> {
        let Some(header) = &self.classic else { return self.next_in_section() };
        let (link, unit_ns) =
            (header.network.0 as u32, if header.is_nanosecond_precision() { 1 } else { 1000 });
        self.load(0, 16)?;
        self.load(16, 16 + self.word(8) as usize)?;
        let time_ns = i64::from(self.word(0)) * SECOND_NS + i64::from(self.word(4)) * unit_ns;
        Ok(Frame { link, time_ns: Some(time_ns), bytes: &self.block[16..] })
    }

    fn next_in_section(&mut self) -> Result<Frame<'_>, Halt> {
        let (id, stamp, bytes) = loop {
            self.load(0, 12)?;
            if self.block.starts_with(SECTION_MAGIC) {
                (self.big_endian, self.interfaces) = (self.block[8] == 0x1a, Vec::new());
            }
            self.load(12, (self.word(4) as usize).max(12))?;
            let parse = if self.big_endian { parse_block_be } else { parse_block_le };
            let (_, block) =
                parse(&self.block).map_err(|_| damaged("its block's lengths disagree"))?;
            let stamp = || Some(i128::from(self.word(12)) << 32 | i128::from(self.word(16)));
            match block {
                Block::EnhancedPacket(it) => {
                    break (it.if_id, stamp(), 28..28 + it.caplen as usize);
                }
                Block::SimplePacket(it) => break (0, None, 12..12 + it.data.len()),
                Block::Unknown(it) if self.word(0) == OBSOLETE_PACKET && it.data.len() >= 20 => {
                    let id =
                        if self.big_endian { self.word(8) >> 16 } else { self.word(8) & 0xffff };
                    break (id, stamp(), 28..28 + self.word(20) as usize);
                }
                Block::InterfaceDescription(_) if self.interfaces.len() == MAX_INTERFACES => {
                    return Err(damaged(format!("it has more than {MAX_INTERFACES} interfaces")));
                }
                Block::InterfaceDescription(it) => {
                    let base: i128 = if it.if_tsresol < 0x80 { 10 } else { 2 };
                    let units = base.saturating_pow((it.if_tsresol & 0x7f).into());
                    // The parser reads this option as little-endian in every file.
                    let offset_seconds =
                        if self.big_endian { it.if_tsoffset.swap_bytes() } else { it.if_tsoffset };
                    self.interfaces.push(Interface {
                        link: it.linktype.0 as u32,
                        units,
                        offset_seconds,
                    });
                }
                _ => {}
            }
        };
        let unknown = || damaged(format!("interface {id} is not described"));
        let Interface { link, units, offset_seconds } =
            *self.interfaces.get(id as usize).ok_or_else(unknown)?;
        let second = i128::from(SECOND_NS);
        let nanos =
            |stamp| i64::try_from(stamp * second / units + i128::from(offset_seconds) * second);
        let time_ns =
            stamp.map(nanos).transpose().map_err(|_| damaged("its time is out of range"))?;
        let bytes = self.block.get(bytes).ok_or_else(|| damaged("it is longer than its block"))?;
        Ok(Frame { link, time_ns, bytes })
    }

    /// Reads the bytes of the current block from `start` to `end`.
    fn load(&mut self, start: usize, end: usize) -> Result<(), Halt> {
        if end > MAX_BLOCK {
            return Err(damaged(format!("it is above the limit of {} MiB", MAX_BLOCK >> 20)));
        }
        self.block.resize(end, 0);
        match fill(&mut self.input, &mut self.block[start..]).map_err(Halt::Damaged)? {
            Filled::Whole => Ok(()),
            Filled::Empty if start == 0 => Err(Halt::End),
            _ => Err(Halt::Cut),
        }
    }

    fn word(&self, at: usize) -> u32 {
        let bytes =
            self.block.get(at..).and_then(|rest| rest.first_chunk().copied()).unwrap_or_default();
        if self.big_endian { u32::from_be_bytes(bytes) } else { u32::from_le_bytes(bytes) }
    }
}

fn damaged(problem: impl Into<String>) -> Halt {
    Halt::Damaged(problem.into())
}
