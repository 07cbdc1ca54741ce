//! Carries out the waiting sends of a queue pair, with RC's retries, and flushes one that has failed.

use std::time::{Duration, Instant};

use super::receive::{self, Packet, Refusal};
use super::{completion, entry, route};
use crate::kernel::events;
use crate::objects::{AddressVector, Piece, Queues, Send};
use crate::record::{Datagram, Failure, QueuePairState, Status};
use crate::world::World;

/// The MTU of every UD queue pair, whatever its port's is.
const UD_MTU: usize = 4096;

/// Why a send has not gone.
enum Setback {
    /// It is tried again after this long.
    Retry(Duration),
    Failed(Failure),
}

impl From<Status> for Setback {
    fn from(status: Status) -> Self {
        Self::Failed(status.into())
    }
}

/// Whether the queue pair has work that no doorbell will start: a retry, or receives to flush.
pub(crate) fn needs_timer(queues: &Queues) -> bool {
    queues.progress.retry.is_some() || queues.info.attributes.state == QueuePairState::Error
}

/// Fails a queue pair for a cause that belongs to no entry.
pub(crate) fn fail_fatally(world: &mut World, number: u32) {
    world.queues(number).info.attributes.state = QueuePairState::Error;
    events::raise_on_object(world, number, events::QP_FATAL);
    advance(world, number);
}

/// Does all that the queue pair can do now.
pub(crate) fn advance(world: &mut World, number: u32) {
    let has_failed =
        |world: &World| world.queue_pairs[&number].info.attributes.state == QueuePairState::Error;
    while let Some(send) = world.queues(number).progress.waiting.pop_front() {
        let retry = world.queues(number).progress.retry;
        let outcome = if has_failed(world) {
            Err(Status::Flushed.into())
        } else if world.is_held || retry.is_some_and(|(due, _)| Instant::now() < due) {
            return world.queues(number).progress.waiting.push_front(send);
        } else {
            transmit(world, number, &send)
        };
        let queues = world.queues(number);
        let tries = queues.progress.retry.take().map_or(0, |(_, tries)| tries);
        match outcome {
            Ok(()) => completion::of_send(world, number, &send, None),
            Err(Setback::Retry(delay)) => {
                queues.progress.retry = Some((Instant::now() + delay, tries.saturating_add(1)));
                return queues.progress.waiting.push_front(send);
            }
            Err(Setback::Failed(failure)) => {
                queues.info.attributes.state = QueuePairState::Error;
                completion::of_send(world, number, &send, Some(failure));
            }
        }
    }
    if has_failed(world) {
        receive::flush(world, number);
    }
}

fn transmit(world: &mut World, number: u32, send: &Send) -> Result<(), Setback> {
    if let Some(failure) = world.queues(number).progress.next_send_fails.take() {
        return Err(Setback::Failed(failure));
    } else if send.opcode == entry::NOP {
        return Ok(());
    }
    let mut payload = Vec::new();
    for piece in &send.pieces {
        match *piece {
            Piece::Inline(ref bytes) => payload.extend(bytes),
            Piece::Pointer(segment) if entry::is_registered(world, number, segment, false) => {
                payload.extend(
                    world.queues(number).memory.read(segment.address, segment.len as usize),
                );
            }
            Piece::Pointer(_) => return Err(Status::LocalProtection.into()),
        }
    }
    let queues = world.queues(number);
    // A killed process's memory reads as zeroes, which a card with pinned pages would never send.
    if send.pieces.iter().any(|it| matches!(it, Piece::Pointer(_))) && queues.memory.is_gone() {
        return Err(Status::Flushed.into());
    }
    let path = send.address.map_or(queues.info.attributes.path, |address| address.path);
    let packet = Packet { from: number, path, immediate: send.immediate, payload };
    match &send.address {
        Some(address) => datagram(world, address, &packet),
        None => reliable(world, &packet),
    }
}

fn datagram(world: &mut World, address: &AddressVector, packet: &Packet) -> Result<(), Setback> {
    let (from, payload) = (packet.from, &packet.payload[..]);
    if payload.len() > UD_MTU {
        return Err(Status::LocalLength.into());
    } else if payload.len() > world.setup.port(world.queue_pairs[&from].info.port).mtu {
        return Ok(());
    }
    for to in route::receivers(world, from, address) {
        let datagram = Datagram { from, to, path: packet.path, payload };
        if !world.loss.as_mut().is_some_and(|drops| drops(&datagram)) {
            let outcome = receive::deliver(world, to, packet);
            world.counters.out_of_buffer +=
                u64::from(matches!(outcome, Err(Refusal::NothingPosted)));
        }
    }
    Ok(())
}

fn reliable(world: &mut World, packet: &Packet) -> Result<(), Setback> {
    const FOR_EVER: u8 = 7;
    let queues = &world.queue_pairs[&packet.from];
    let (ours, tries) = (queues.info.attributes, queues.progress.retry.map_or(0, |it| it.1));
    let Some(peer) = route::peer(world, packet.from, packet.payload.len()) else {
        // ConnectX raises the time-out to 16, and waits twice as long as that stands for.
        let delay = Duration::from_nanos(8192 << ours.timeout.clamp(16, 31));
        let is_spent = ours.timeout != 0 && tries >= ours.retry_cnt.max(1);
        return Err(if is_spent { Status::RetryExceeded.into() } else { Setback::Retry(delay) });
    };
    match receive::deliver(world, peer, packet) {
        Ok(()) => {
            let packets = packet.payload.len().div_ceil(128 << ours.path_mtu).max(1) as u32;
            let next = (ours.sq_psn + packets) & 0xff_ffff;
            world.queues(packet.from).info.attributes.sq_psn = next;
            world.queues(peer).info.attributes.rq_psn = next;
            Ok(())
        }
        Err(Refusal::NothingPosted) if world.queue_pairs[&peer].memory.is_gone() => {
            Err(Setback::Retry(Duration::from_millis(1)))
        }
        Err(Refusal::NothingPosted) => {
            world.counters.receiver_not_ready += 1;
            let is_spent = ours.rnr_retry != FOR_EVER && tries >= ours.rnr_retry;
            let retry = Setback::Retry(Duration::from_millis(1));
            Err(if is_spent { Status::RnrRetryExceeded.into() } else { retry })
        }
        Err(Refusal::Failed(Status::LocalLength)) => Err(Status::RemoteInvalidRequest.into()),
        Err(Refusal::Failed(_)) => Err(Status::RemoteOperation.into()),
    }
}
