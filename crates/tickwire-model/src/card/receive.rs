//! Places an arriving message in the next posted receive.

use super::completion::{self, put};
use super::entry;
use crate::bytes::Reader;
use crate::objects::Segment;
use crate::record::{Failure, Path, QueuePairState, Status, Transport};
use crate::setup::Link;
use crate::world::World;

/// A message on the wire.
#[derive(Debug)]
pub(super) struct Packet {
    pub(super) from: u32,
    pub(super) path: Path,
    pub(super) immediate: Option<[u8; 4]>,
    pub(super) payload: Vec<u8>,
}

/// Why a message was not received.
#[derive(Clone, Copy, Debug)]
pub(super) enum Refusal {
    NothingPosted,
    Failed(Status),
}

/// How many receives are posted and unused.
fn posted(world: &mut World, number: u32) -> u16 {
    let queues = &world.queue_pairs[&number];
    let record = queues.memory.counter(queues.doorbell_record);
    let (used, count) =
        (queues.progress.received, (record as u16).wrapping_sub(queues.progress.received));
    if record <= 0xffff && u32::from(count) <= queues.info.receive_entries {
        return count;
    }
    if !queues.memory.is_gone() {
        world.violation(format!(
            "QP {number:#x}: its receive queue was overrun: {used} used, and its doorbell record is {record}"
        ));
    }
    0
}

/// Completes every posted receive of a queue pair that has failed.
pub(super) fn flush(world: &mut World, number: u32) {
    for _ in 0..posted(world, number) {
        completion::of_failed_receive(world, number, Status::Flushed.into());
    }
}

pub(super) fn deliver(world: &mut World, number: u32, packet: &Packet) -> Result<(), Refusal> {
    if posted(world, number) == 0 {
        return Err(Refusal::NothingPosted);
    }
    place(world, number, packet).map_err(|failure| {
        completion::of_failed_receive(world, number, failure);
        world.queues(number).info.attributes.state = QueuePairState::Error;
        flush(world, number);
        Refusal::Failed(failure.status)
    })
}

fn place(world: &mut World, number: u32, packet: &Packet) -> Result<(), Failure> {
    const RECEIVED: u8 = 2;
    const RECEIVED_WITH_IMMEDIATE: u8 = 3;
    const DATA_IS_IN_THE_ENTRY: u8 = 4;
    world.queues(number).progress.next_receive_fails.take().map_or(Ok(()), Err)?;
    let segments = next_segments(world, number);
    if !segments.iter().all(|&segment| entry::is_registered(world, number, segment, true)) {
        return Err(Status::LocalProtection.into());
    }
    let queues = &world.queue_pairs[&number];
    let is_datagram = queues.info.transport == Transport::Ud;
    let header = if is_datagram { &route_header(world, packet)[..] } else { &[] };
    let data = [header, &packet.payload].concat();
    if data.len() > segments.iter().map(|it| it.len as usize).sum() {
        return Err(Status::LocalLength.into());
    }

    let opcode = packet.immediate.map_or(RECEIVED, |_| RECEIVED_WITH_IMMEDIATE);
    let mut completion = completion::start(world, number, opcode, queues.progress.received);
    let source = world.setup.port(world.queue_pairs[&packet.from].info.port);
    let origin =
        u32::from(packet.path.is_global) << 28 | u32::from(packet.path.sl) << 24 | packet.from;
    put(&mut completion, 17, &[0]);
    put(&mut completion, 22, &source.lid.to_be_bytes());
    put(&mut completion, 24, &origin.to_be_bytes());
    put(&mut completion, 36, &packet.immediate.unwrap_or_default());
    put(&mut completion, 44, &(data.len() as u32).to_be_bytes());
    if queues.scatters_to_completion && (1..=32).contains(&data.len()) {
        put(&mut completion, 0, &data);
        completion[63] |= DATA_IS_IN_THE_ENTRY;
    } else {
        segments.iter().fold(&data[..], |rest, segment| {
            let (part, rest) = rest.split_at(rest.len().min(segment.len as usize));
            queues.memory.write(segment.address, part);
            rest
        });
    }
    world.counters.receives += 1;
    completion::of_receive(world, number, completion);
    Ok(())
}

fn next_segments(world: &World, number: u32) -> Vec<Segment> {
    const END_OF_LIST: u32 = 0x100;
    let queues = &world.queue_pairs[&number];
    let slot = u64::from(u32::from(queues.progress.received) % queues.info.receive_entries);
    let bytes = queues
        .memory
        .read(queues.buffer + slot * queues.receive_stride, queues.receive_stride as usize);
    let segments = bytes.chunks(16).map(|bytes| entry::segment(&mut Reader(bytes)));
    segments.take_while(|segment| segment.key != END_OF_LIST).collect()
}

/// The 40 bytes before a datagram: a GRH, or on RoCE over IPv4 an IP header in the last 20.
fn route_header(world: &World, packet: &Packet) -> [u8; 40] {
    let (path, mut header) = (&packet.path, [0xa5; 40]);
    let port = world.setup.port(world.queue_pairs[&packet.from].info.port);
    let source = port.gids().get(usize::from(path.sgid_index)).map_or([0; 16], |it| it.octets());
    if port.link == Link::Roce {
        header[20..22].copy_from_slice(&[0x45, path.traffic_class]);
        header[32..36].copy_from_slice(&source[12..]);
        header[36..].copy_from_slice(&path.dgid[12..]);
    } else if path.is_global {
        let first = 6 << 28 | u32::from(path.traffic_class) << 20 | path.flow_label;
        header[..4].copy_from_slice(&first.to_be_bytes());
        header[8..24].copy_from_slice(&source);
        header[24..].copy_from_slice(&path.dgid);
    }
    header
}
