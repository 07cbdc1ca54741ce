//! Reads work queue entries, and refuses any that `libmlx5` would not have written.

use crate::bytes::Reader;
use crate::objects::{AddressVector, BLOCK, Piece, Queues, Segment, Send};
use crate::record::{Path, Transport};
use crate::setup::{Link, mac_of};
use crate::world::World;

pub(super) const NOP: u8 = 0;
const SEND: u8 = 0x0a;
const SEND_WITH_IMMEDIATE: u8 = 0x0b;

/// The bytes of the send queue entry that starts at block `index`, unwrapped from the ring.
pub(super) fn fetch(queues: &Queues, index: u16) -> Vec<u8> {
    let ring = queues.buffer + u64::from(queues.info.receive_entries) * queues.receive_stride;
    let size = u64::from(queues.info.send_blocks.max(1)) * BLOCK;
    let start = u64::from(index) * BLOCK % size;
    let mut bytes = queues.memory.read(ring + start, (size - start).min(1024) as usize);
    let len = usize::from(bytes[7] & 0x3f).max(1) * 16;
    bytes.extend(queues.memory.read(ring, len.saturating_sub(bytes.len())));
    bytes.truncate(len);
    bytes
}

pub(super) fn parse(queues: &Queues, link: Link, index: u16, bytes: &[u8]) -> Result<Send, String> {
    const SIGNALLED: u8 = 0x08;
    const SOLICITED: u8 = 0x02;
    const FENCES: u8 = 0xe0;
    let fields = &mut Reader(bytes);
    let ([modifier, high, low, opcode], owner) = (fields.array(), fields.be32());
    let (flags, immediate) = (fields.be32(), fields.array());
    if u16::from_be_bytes([high, low]) != index {
        return Err(format!("it has the index {}", u16::from_be_bytes([high, low])));
    } else if modifier != 0 || ![NOP, SEND, SEND_WITH_IMMEDIATE].contains(&opcode) {
        return Err(format!("its opcode is {opcode:#x} with the modifier {modifier:#x}"));
    } else if owner >> 8 != queues.info.number || !(1..=63).contains(&(owner & 0xff)) {
        return Err(format!("its queue pair and size are {owner:#010x}"));
    } else if flags & !u32::from(SIGNALLED | SOLICITED | FENCES) != 0 {
        return Err(format!("its flags are {flags:#x}"));
    }
    let has_address = queues.info.transport == Transport::Ud && opcode != NOP;
    let address = has_address.then(|| address_vector(link, fields)).transpose()?;
    let mut pieces = Vec::new();
    while !fields.0.is_empty() {
        pieces.push(piece(fields)?);
    }
    Ok(Send {
        index,
        blocks: bytes.len().div_ceil(BLOCK as usize) as u16,
        opcode,
        is_signalled: flags as u8 & SIGNALLED != 0,
        immediate: (opcode == SEND_WITH_IMMEDIATE).then_some(immediate),
        address,
        pieces,
    })
}

fn address_vector(link: Link, fields: &mut Reader<'_>) -> Result<AddressVector, String> {
    const EXTENDED: u32 = 1 << 31;
    let is_whole = fields.0.len() >= 48;
    let (qkey, queue_pair) = (fields.be32(), fields.skip(4).be32());
    let ([rate_and_sl, _, lid_high, lid_low], mac) = (fields.array(), fields.skip(4).array());
    let ([traffic_class, hop_limit], route, dgid) = (fields.array(), fields.be32(), fields.array());
    if !is_whole || queue_pair & 0xff00_0000 != EXTENDED {
        return Err("it has no extended address vector".into());
    } else if link == Link::Roce && mac != mac_of(dgid.into()) {
        return Err(format!("its Ethernet address {mac:02x?} is not that of its GID"));
    }
    let path = Path {
        dgid,
        flow_label: route & 0xf_ffff,
        dlid: u16::from_be_bytes([lid_high, lid_low]),
        sgid_index: (route >> 20) as u8,
        hop_limit,
        traffic_class,
        sl: (rate_and_sl & 0xf) >> u8::from(link == Link::Roce),
        is_global: link == Link::Roce || route >> 30 & 1 != 0,
    };
    Ok(AddressVector { path, qkey, queue_pair: queue_pair & !EXTENDED })
}

fn piece(fields: &mut Reader<'_>) -> Result<Piece, String> {
    const INLINE: u32 = 1 << 31;
    let count = fields.clone().be32();
    if count & INLINE == 0 {
        let segment = segment(fields);
        // To the card a count of zero means 2 GiB.
        return (count != 0).then_some(Piece::Pointer(segment)).ok_or("a segment is empty".into());
    }
    let len = (count & !INLINE) as usize;
    let data = fields.0.get(4..4 + len).ok_or(format!("{len} inline bytes run past its end"))?;
    fields.skip((4 + len).next_multiple_of(16));
    Ok(Piece::Inline(data.into()))
}

pub(super) fn segment(fields: &mut Reader<'_>) -> Segment {
    Segment { len: fields.be32(), key: fields.be32(), address: u64::from_be_bytes(fields.array()) }
}

/// Whether a segment lies in a region of the queue pair's domain. If not, that is a violation.
pub(super) fn is_registered(
    world: &mut World,
    number: u32,
    segment: Segment,
    writes: bool,
) -> bool {
    let is_allowed = world.regions.get(&segment.key).is_some_and(|region| {
        region.domain == world.queue_pairs[&number].domain
            && (region.is_writable || !writes)
            && segment.address >= region.start
            && segment.address.saturating_add(segment.len.into()) <= region.start + region.len
    });
    if !is_allowed && !world.queue_pairs[&number].memory.is_gone() {
        world.violation(format!("QP {number:#x}: its key does not allow {segment:x?}"));
    }
    is_allowed
}
