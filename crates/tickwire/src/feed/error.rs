//! Faults of the feed layer.

use std::fmt::Debug;
use std::ops::RangeInclusive;

use crate::Error;

/// A fault of the feed layer.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum FeedError {
    /// [`Publisher::close`](super::Publisher::close) ran out of time.
    #[error(
        "the link had no room to announce the end of the feed, so subscribers will see it go \
         stale: check the link"
    )]
    EndNotAnnounced,
}

/// Refuses a builder's option that is outside its limits.
pub(super) fn check<T: PartialOrd + Debug>(
    name: &'static str,
    value: T,
    limits: RangeInclusive<T>,
) -> Result<(), Error> {
    if limits.contains(&value) {
        return Ok(());
    }
    let (least, most) = limits.into_inner();
    Err(Error::Option { name, problem: format!("{value:?} is not from {least:?} to {most:?}") })
}
