//! Requests and responses over a reliable link.
//!
//! A [`Client`] keeps many requests in flight, and a [`Server`] answers many clients from one
//! thread. Payloads are opaque: [`market::Request`](crate::market::Request) is a ready-made one.
//!
//! ```
//! use std::time::Duration;
//! use tickwire::order::{Client, ClientEvent};
//! # use tickwire::order::{Server, ServerEvent};
//! # let url = &format!("shm://doc-order-{}", std::process::id());
//! # let mut server = Server::open(url)?;
//! # let serving = std::thread::spawn(move || {
//! #     let mut gone = false;
//! #     while !gone {
//! #         server.poll(16, |event, responder| match event {
//! #             ServerEvent::Request { ticket, .. } => responder.try_reply(ticket, b"ok").unwrap(),
//! #             event => gone |= matches!(event, ServerEvent::Disconnected { .. }),
//! #         }).unwrap();
//! #         std::thread::yield_now();
//! #     }
//! # });
//!
//! let mut client = Client::open(url)?;
//! client.wait_connected(Duration::from_secs(10))?;
//! client.try_request(b"buy 1 ru1901")?;
//! while client.in_flight() > 0 {
//!     client.poll(16, |event, _| match event {
//!         ClientEvent::Response { id, payload, .. } => println!("{id}: {payload:?}"),
//!         other => println!("{other:?}"),
//!     })?;
//! }
//! # drop(client);
//! # serving.join().unwrap();
//! # Ok::<(), tickwire::Error>(())
//! ```

mod book;
mod conduit;
mod drop_copy;
mod error;
mod gateway;
pub(crate) mod journal;
mod login;
mod plain;
mod risk;
mod session;
mod venue;

pub use book::Position;
pub use conduit::ClientId;
pub use drop_copy::{DropCopy, DropCopyBuilder, DropCopyEvent};
pub use error::OrderError;
pub use gateway::{Answers, Gateway, GatewayBuilder, GatewayCounters, GatewayEvent, Recovery};
pub use journal::{Durability, Entry, Item, JournalReader, TornTail};
pub use login::{Access, Key};
pub use plain::{
    Client, ClientBuilder, ClientCounters, ClientEvent, Requester, Responder, Server,
    ServerBuilder, ServerCounters, ServerEvent, Ticket,
};
pub use risk::{Bounds, Limits, Proposal, RiskControl};
pub use session::{Outcome, Session, SessionBuilder, SessionCounters, SessionEvent, Trader};
pub use venue::{Answer, Fill, OpenOrder, PaperVenue, Submission, Venue};
