//! Publishers, subscribers and a feed's health.

mod health;
mod inbox;
mod publisher;
mod source;
mod subscriber;
mod subscriber_event;
mod utc;

pub(crate) use health::tw_health;
pub(crate) use publisher::{filler, tw_writer};
