//! Writes completion entries.

use crate::kernel::events;
use crate::objects::{BLOCK, Send};
use crate::record::Failure;
use crate::wire;
use crate::world::World;

/// An entry's bytes. The last holds its opcode and format, and gets the owner bit when written.
pub(super) type Completion = [u8; BLOCK as usize];

const SENT: u8 = 0;
const SEND_FAILED: u8 = 13;
const RECEIVE_FAILED: u8 = 14;

pub(super) fn put(completion: &mut Completion, offset: usize, field: &[u8]) {
    completion[offset..][..field.len()].copy_from_slice(field);
}

/// An entry with the fields that every kind has. The rest is filled, since a card leaves no zeroes.
pub(super) fn start(world: &World, number: u32, opcode: u8, counter: u16) -> Completion {
    let mut completion = [0xa5; BLOCK as usize];
    put(&mut completion, 32, &world.queue_pairs[&number].user_index.to_be_bytes());
    put(&mut completion, 48, &wire::cycles().to_be_bytes());
    put(&mut completion, 56, &number.to_be_bytes());
    put(&mut completion, 60, &counter.to_be_bytes());
    completion[63] = opcode << 4;
    completion
}

/// Completes a send. One that succeeded gets an entry only if it asked for one.
pub(super) fn of_send(world: &mut World, number: u32, send: &Send, failure: Option<Failure>) {
    if failure.is_none() && !send.is_signalled {
        return;
    }
    let mut completion = start(world, number, failure.map_or(SENT, |_| SEND_FAILED), send.index);
    completion[56] = send.opcode;
    if let Some(failure) = failure {
        put(&mut completion, 54, &[failure.vendor_err, failure.status as u8]);
    }
    let queues = world.queues(number);
    queues.progress.completed = send.index.wrapping_add(send.blocks);
    let queue = queues.info.send_cq;
    write(world, queue, completion);
}

/// Uses up the next receive entry with a failure.
pub(super) fn of_failed_receive(world: &mut World, number: u32, failure: Failure) {
    let mut completion =
        start(world, number, RECEIVE_FAILED, world.queue_pairs[&number].progress.received);
    put(&mut completion, 54, &[failure.vendor_err, failure.status as u8]);
    of_receive(world, number, completion);
}

/// Uses up the next receive entry.
pub(super) fn of_receive(world: &mut World, number: u32, completion: Completion) {
    let queues = world.queues(number);
    queues.progress.received = queues.progress.received.wrapping_add(1);
    let queue = queues.info.receive_cq;
    write(world, queue, completion);
}

fn write(world: &mut World, handle: u32, mut completion: Completion) {
    let Some(queue) = world.completion_queues.get_mut(&handle).filter(|it| !it.is_overrun) else {
        return;
    };
    let (consumed, produced) = (queue.memory.counter(queue.doorbell_record), queue.produced);
    if consumed > 0xff_ffff || produced.wrapping_sub(consumed) & 0xff_ffff >= queue.entries {
        queue.is_overrun = true;
        if !queue.memory.is_gone() {
            world.violation(format!(
                "CQ {handle:#x} was overrun: {produced} entries written, and its doorbell record is {consumed}"
            ));
        }
        return events::raise_on_object(world, handle, events::CQ_ERROR);
    }
    completion[63] |= u8::from(produced & queue.entries != 0);
    let address = queue.buffer + u64::from(produced % queue.entries) * BLOCK;
    // The owner's byte goes last, since the program may be polling it.
    queue.memory.write(address, &completion[..63]);
    queue.memory.write(address + 63, &completion[63..]);
    queue.produced = produced.wrapping_add(1);
}
