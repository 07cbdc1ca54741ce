//! A subscriber's choices about where to begin and how long to wait.

use std::time::Duration;

/// Where a subscriber begins in the first run that it hears.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Start {
    /// With the first message published after it opened. Any of those that it has not heard are
    /// repaired, or are a gap.
    #[default]
    Live,
    /// At sequence 1. What the publisher's history cannot supply is a gap.
    Beginning,
    /// With a snapshot. It takes another after each restart and each gap.
    Snapshot,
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
    pub(super) delivery: Delivery,
    pub(super) hold_time: Duration,
    /// How long a hole waits while one of the lines has not got past it.
    pub(super) late_hold_time: Duration,
    pub(super) hold_size: (usize, usize),
    pub(super) has_line_b: bool,
    pub(super) has_recovery: bool,
}
