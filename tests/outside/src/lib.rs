//! What one team's feed handler, strategy and gateway agree on.

use std::time::Duration;

use zerocopy::{FromBytes, Immutable, IntoBytes};

/// How many quotes each feed carries.
pub const QUOTES: u32 = 30;

/// How long the pretend broker says nothing. It is longer than a feed takes to go stale (0.5 s)
/// or a connection to be given up (3 s), so only heartbeats and keepalives carry them through it.
pub const SILENCE: Duration = Duration::from_millis(3500);

/// The team's own message.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Quote {
    /// The offer, in whole units of money.
    pub ask: i32,
    /// The lots on offer.
    pub lots: u32,
}

impl Quote {
    /// Payload types from 256 are the team's to give out.
    pub const TYPE: u16 = 256;
}
