//! A subscriber's choices about where to begin and how long to wait.

use std::time::Duration;

use crate::clock::Timestamp;

/// Where a subscriber begins.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Start {
    /// With the first message published after it opened. Any of those that it has not heard are
    /// repaired, or are a gap.
    #[default]
    Live,
    /// At sequence 1. What the publisher's history cannot supply is a gap. With an
    /// [`archive`](super::SubscriberBuilder::archive), at the start of the first run that it holds.
    Beginning,
    /// With a snapshot. It takes another after each restart and each gap.
    Snapshot,
    /// With the first message that the archive received at this time or later, by its own clock.
    Time(Timestamp),
    /// Where an earlier subscriber left off. It needs an archive.
    After {
        /// The id in the last `Started` or `Restarted` event.
        run: u64,
        /// The last sequence that was dealt with in that run, or 0.
        sequence: u64,
    },
}

/// What a subscriber does with the messages that follow a missing one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Delivery {
    /// It holds them until the missing one has come or is declared lost.
    #[default]
    InOrder,
    /// It delivers them at once. The missing one comes later, and says whether it
    /// [`is_superseded`](crate::feed::Message::is_superseded).
    NewestFirst,
}

/// What the builder decides.
#[derive(Clone, Copy, Debug)]
pub(super) struct Policy {
    pub(super) stream: u16,
    pub(super) start: Start,
    /// It asked for the beginning, and has no other way to learn of earlier runs.
    pub(super) misses_earlier_runs: bool,
    pub(super) delivery: Delivery,
    pub(super) hold_time: Duration,
    /// How long a hole waits while one of the lines has not got past it.
    pub(super) late_hold_time: Duration,
    pub(super) hold_size: (usize, usize),
    pub(super) has_line_b: bool,
    pub(super) has_recovery: bool,
}
