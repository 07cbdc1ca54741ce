//! The plain request and response: matched by id, with no memory beyond one connection.

mod backlog;
mod builder;
mod client;
mod events;
mod in_flight;
mod server;
#[cfg(test)]
mod tests;
mod timers;

pub use builder::{ClientBuilder, ServerBuilder};
pub use client::{Client, Requester};
pub use events::{ClientCounters, ClientEvent, ServerCounters, ServerEvent, Ticket};
pub use server::{Responder, Server};

/// Whether an endpoint's link may give the card's receive time. With no URL it is the user's own.
fn may_have_card_times(url: Option<&str>) -> bool {
    url.is_none_or(|url| url.starts_with("rdma://"))
}
