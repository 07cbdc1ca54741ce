//! Whether a feed is fit to trade on.

use std::mem::MaybeUninit;

use tickwire::feed::{Fault, Health};

use crate::boundary::{call, free_shared, given, tw_status};

/// A subscriber's verdict on its feed, for any thread. It goes stale if the subscriber is not polled.
pub struct tw_health(pub(crate) Health);

/// Why a feed is not fit to trade on. Take any code but `TW_FAULT_NONE` as a fault.
#[repr(u32)]
pub enum tw_fault {
    /// The feed is fit to trade on.
    TW_FAULT_NONE = 0,
    /// A fault that has no code of its own.
    TW_FAULT_OTHER = 1,
    /// Messages are missing, or were lost and nothing has made up for them.
    TW_FAULT_GAP = 2,
    /// The feed has not been heard yet, is silent or has ended, or its subscriber is behind.
    TW_FAULT_STALE = 3,
    /// The publisher says that its source is down.
    TW_FAULT_SOURCE_DOWN = 4,
    /// Two live publishers are sending on the feed's stream.
    TW_FAULT_TWO_PUBLISHERS = 5,
}

/// Reads the verdict, with one atomic load and one clock reading.
#[unsafe(no_mangle)]
pub extern "C" fn tw_health_fault(
    health: Option<&tw_health>,
    fault: Option<&mut MaybeUninit<tw_fault>>,
) -> tw_status {
    use tw_fault::*;
    call(|| {
        let fault = given(fault, "fault")?.write(TW_FAULT_OTHER);
        *fault = match given(health, "health")?.0.fault() {
            None => TW_FAULT_NONE,
            Some(Fault::Gap) => TW_FAULT_GAP,
            Some(Fault::Stale) => TW_FAULT_STALE,
            Some(Fault::SourceDown) => TW_FAULT_SOURCE_DOWN,
            Some(Fault::TwoPublishers) => TW_FAULT_TWO_PUBLISHERS,
            Some(_) => TW_FAULT_OTHER,
        };
        Ok(())
    })
}

/// Frees the handle. A session that it guards keeps a copy of its own.
#[unsafe(no_mangle)]
pub extern "C" fn tw_health_free(health: Option<Box<tw_health>>) {
    free_shared(health);
}
