//! The card's part: doorbells, work queue entries, packets and completions.

mod completion;
pub(crate) mod doorbell;
mod entry;
mod receive;
mod route;
pub(crate) mod send;
