//! Publishers, subscribers and a feed's health.

mod health;
mod inbox;
mod publisher;
mod source;
mod subscriber;
mod subscriber_event;

pub(crate) use health::tw_health;
