//! Bugs that a test can switch on, to show that the other tests would find them.
//!
//! Outside this crate's unit tests there is no switch, and nothing of them is compiled in.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Bug {
    /// The owner bit that marks a new completion does not flip at the end of the ring.
    OwnerBit,
    /// The part of an entry that belongs at the start of the ring is not written.
    Wrap,
    /// An inline message is said to be one byte shorter than it is.
    Length,
    /// The doorbell record counts entries, not blocks.
    Doorbell,
}

#[cfg(test)]
thread_local! {
    pub(crate) static PLANTED: std::cell::Cell<Option<Bug>> = const { std::cell::Cell::new(None) };
}

#[cfg(test)]
pub(super) fn is_planted(bug: Bug) -> bool {
    PLANTED.get() == Some(bug)
}

#[cfg(not(test))]
#[inline(always)]
pub(super) const fn is_planted(_: Bug) -> bool {
    false
}
