//! Checks a doorbell, and takes the entries that it announces.

use super::{entry, send};
use crate::record::{Entry, QueuePairState};
use crate::wire::BLUEFLAME;
use crate::world::World;

/// Where a page's two BlueFlame registers lie.
const REGISTERS: std::ops::Range<u64> = 0x800..0xc00;

/// Handles eight bytes stored at `offset` in a context's file. Returns the entry that they start,
/// which is what any further BlueFlame stores must copy.
pub(crate) fn ring(
    world: &mut World,
    context: u32,
    offset: u64,
    stored: [u8; 8],
) -> Option<Vec<u8>> {
    world.contexts[&context].events.as_ref()?;
    let number = u32::from_be_bytes([0, stored[4], stored[5], stored[6]]);
    if !world.queue_pairs.contains_key(&number) || world.objects[&number].context != context {
        world
            .violation(format!("a doorbell names QP {number:#x}, which its context does not have"));
        return None;
    }
    let taken =
        check_register(world, context, number, offset).and_then(|()| take(world, number, stored));
    match taken {
        Ok(last) => {
            send::advance(world, number);
            Some(last)
        }
        Err(_) if world.queue_pairs[&number].memory.is_gone() => None,
        Err(problem) => {
            world.violation(format!("QP {number:#x}: {problem}"));
            send::fail_fatally(world, number);
            None
        }
    }
}

fn check_register(world: &mut World, context: u32, number: u32, offset: u64) -> Result<(), String> {
    let page = world.queue_pairs[&number].info.doorbell_page;
    if offset >> 12 != u64::from(page) || !REGISTERS.contains(&(offset & 0xfff)) {
        return Err(format!("its doorbell rang at {offset:#x}, outside its BlueFlame registers"));
    }
    let context = world.contexts.get_mut(&context).expect("the context is open");
    let register = offset / (2 * BLUEFLAME as u64);
    if context.last_doorbells.insert(register, (number, offset)) == Some((number, offset)) {
        return Err("two doorbells in a row used the same half of the BlueFlame register".into());
    }
    Ok(())
}

fn take(world: &mut World, number: u32, stored: [u8; 8]) -> Result<Vec<u8>, String> {
    let queues = world.queue_pairs.get_mut(&number).expect("the queue pair exists");
    let (link, state) = (world.setup.port(queues.info.port).link, queues.info.attributes.state);
    if !matches!(state, QueuePairState::ReadyToSend | QueuePairState::Error) {
        return Err(format!("its doorbell rang in the state {state:?}"));
    }
    let record = queues.memory.counter(queues.doorbell_record + 4);
    let (end, posted) = (record as u16, queues.progress.posted);
    if end == posted {
        return Err(format!("its doorbell rang while its doorbell record was still {end}"));
    } else if record > 0xffff {
        return Err(format!("its doorbell record is {record:#x}, which has more than 16 bits"));
    } else if u32::from(end.wrapping_sub(queues.progress.completed)) > queues.info.send_blocks {
        let completed = queues.progress.completed;
        return Err(format!(
            "its send queue was overrun: posted to {end}, completed to {completed}"
        ));
    }
    loop {
        let index = queues.progress.posted;
        let bytes = entry::fetch(queues, index);
        let send = entry::parse(queues, link, index, &bytes)
            .map_err(|problem| format!("the entry at block {index} is bad: {problem}"))?;
        if send.blocks > end.wrapping_sub(index) {
            return Err(format!(
                "its doorbell record, {end}, ends inside the entry at block {index}"
            ));
        }
        queues.progress.posted = index.wrapping_add(send.blocks);
        queues.progress.waiting.push_back(send);
        world.counters.sends += 1;
        if let Some(entries) = &mut world.entries {
            entries.push(Entry { queue_pair: number, bytes: bytes.clone() });
        }
        if queues.progress.posted == end {
            let problem =
                || format!("its doorbell, {stored:02x?}, is not the start of its last entry");
            return bytes.starts_with(&stored).then_some(bytes).ok_or_else(problem);
        }
    }
}
