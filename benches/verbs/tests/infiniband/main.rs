//! InfiniBand's rules and faults, on the stand-in provider, since Soft-RoCE has none of them.

mod connections;
mod groups;
mod memory;
#[path = "../../stand_in/mod.rs"]
mod stand_in;

use std::sync::{Mutex, MutexGuard, PoisonError};

use stand_in::{Fabric, world};

/// Gives the calling test the one fabric, as `set` leaves it, until the guard is dropped.
fn fabric(set: impl FnOnce(&mut Fabric)) -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    let turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    let fabric = &mut world().fabric;
    *fabric = Fabric::default();
    set(fabric);
    turn
}
