//! The `uverbs` file: takes each command apart, and writes its reply.

use libc::{EINVAL, EIO, EOPNOTSUPP, EPROTONOSUPPORT};

use super::{device, modify, resources};
use crate::bytes::{Reader, Writer};
use crate::record::{Call, Verb};
use crate::world::{Errno, World};

/// Each command, whether its first field is the address of its reply, and where the driver's own
/// fields start after that.
const COMMANDS: [(Verb, bool, usize); 17] = [
    (Verb::GetContext, true, 0),
    (Verb::QueryDevice, true, 0),
    (Verb::QueryPort, true, 0),
    (Verb::AllocPd, true, 0),
    (Verb::DeallocPd, false, 0),
    (Verb::CreateAh, true, 0),
    (Verb::DestroyAh, false, 0),
    (Verb::RegMr, true, 0),
    (Verb::DeregMr, false, 0),
    (Verb::CreateCq, true, 24),
    (Verb::DestroyCq, true, 0),
    (Verb::CreateQp, true, 48),
    (Verb::QueryQp, true, 0),
    (Verb::ModifyQp, false, 0),
    (Verb::DestroyQp, true, 0),
    (Verb::AttachMcast, false, 0),
    (Verb::DetachMcast, false, 0),
];

pub(crate) fn write(world: &mut World, context: u32, command: &[u8]) -> Result<(), Errno> {
    const EXTENDED: u32 = 1 << 31;
    let fields = &mut Reader(command);
    let (number, [words_in, words_out]) =
        (fields.u32(), [fields.u16(), fields.u16()].map(usize::from));
    let known = COMMANDS.iter().find(|(verb, ..)| *verb as u32 == number & !EXTENDED);
    let &(verb, has_reply, driver_start) = known.ok_or(EOPNOTSUPP)?;
    let (response, room, driver_start) = if number & EXTENDED == 0 {
        (if has_reply { fields.u64() } else { 0 }, words_out * 4, driver_start)
    } else {
        let (response, driver_words_out) = (fields.u64(), usize::from(fields.skip(2).u16()));
        fields.skip(4);
        (response, (words_out + driver_words_out) * 8, words_in * 8)
    };
    let driver = *fields.clone().skip(driver_start);
    let outcome = match world.refusal {
        _ if world.contexts[&context].events.is_none() => Err(EIO),
        Some((refused, errno)) if refused == verb => Err(errno),
        _ => answer(world, context, verb, fields, driver),
    };
    world.calls.push(Call { verb, errno: outcome.as_ref().err().copied().unwrap_or(0) });
    let mut reply = outcome?.0;
    reply.resize(room, 0);
    world.contexts[&context].memory.write(response, &reply);
    Ok(())
}

fn answer(
    world: &mut World,
    context: u32,
    verb: Verb,
    fields: &mut Reader<'_>,
    mut driver: Reader<'_>,
) -> Result<Writer, Errno> {
    match verb {
        Verb::GetContext => device::get_context(world, context, fields),
        Verb::QueryDevice => Ok(device::query(world, context)),
        Verb::QueryPort => device::query_port(world, context, fields.u8()),
        Verb::AllocPd => resources::alloc_pd(world, context),
        Verb::CreateAh => resources::create_ah(world, context, fields),
        Verb::RegMr => resources::reg_mr(world, context, fields),
        Verb::CreateCq => resources::create_cq(world, context, fields, &mut driver),
        Verb::CreateQp => resources::create_qp(world, context, fields, &mut driver),
        Verb::QueryQp => modify::query_qp(world, context, fields.u32()),
        Verb::ModifyQp => modify::modify_qp(world, context, fields),
        Verb::AttachMcast => modify::attach(world, context, fields, true),
        Verb::DetachMcast => modify::attach(world, context, fields, false),
        Verb::DeallocPd | Verb::DestroyAh | Verb::DeregMr | Verb::DestroyQp => {
            Ok(Writer::default().u32s([resources::destroy(world, context, fields.u32())?]))
        }
        Verb::DestroyCq => {
            Ok(Writer::default().u32s([0, resources::destroy(world, context, fields.u32())?]))
        }
    }
}

/// Answers for doorbell pages, which have no other command. For the rest libibverbs then uses `write`.
pub(crate) fn ioctl(world: &mut World, context: u32, address: u64) -> Result<(), Errno> {
    const UAR_OBJECT: u16 = 0x1008;
    const FIRST_ID: u16 = 0x1000;
    const HEADER: u64 = 24;
    let memory = world.contexts[&context].memory.clone();
    let header = memory.read(address, HEADER as usize);
    let fields = &mut Reader(&header);
    let (object, method, count) = (fields.skip(2).u16(), fields.u16(), fields.u16());
    if world.contexts[&context].events.is_none() {
        return Err(EIO);
    } else if object != UAR_OBJECT {
        return Err(EPROTONOSUPPORT);
    } else if method != FIRST_ID {
        return Ok(());
    }
    let page = world.new_handle();
    for attribute in (0..u64::from(count)).map(|index| address + HEADER + index * 16) {
        let bytes = memory.read(attribute, 16);
        let fields = &mut Reader(&bytes);
        match (fields.u16().wrapping_sub(FIRST_ID), fields.skip(6).u64()) {
            (0, _) => memory.write(attribute + 8, &u64::from(page).to_ne_bytes()),
            (1, _write_combining_or_not) => {}
            (2, offset) => memory.write(offset, &(u64::from(page) << 12).to_ne_bytes()),
            (3, length) => memory.write(length, &4096_u32.to_ne_bytes()),
            (4, id) => memory.write(id, &page.to_ne_bytes()),
            _ => return Err(EINVAL),
        }
    }
    Ok(())
}
