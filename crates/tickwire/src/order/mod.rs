//! Orders over a reliable link.
//!
//! A [`Session`] sends orders to a [`Gateway`], which checks them against [`Limits`], journals them
//! and hands them to a [`Venue`]. Each order gets one true [`Outcome`], whichever side crashes, and
//! none is ever sent twice. [`DropCopy`] and [`JournalReader`] show what a gateway did, and an
//! [`Operator`] looks at one and changes it while it runs.
//!
//! [`Client`] and [`Server`] are the plain request and response, for payloads of any kind, with no
//! journal or login. Traffic is not encrypted in either case.
//!
//! ```
//! use std::time::Duration;
//! use tickwire::market::{NewOrder, Side};
//! use tickwire::order::{Session, SessionEvent};
//! # use tickwire::order::{Bounds, Gateway, GatewayEvent, Limits, PaperVenue};
//! # let (url, journal) = (&format!("shm://doc-session-{}", std::process::id()), tempfile::tempdir()?);
//! # let limits = Limits::new().account("8001".parse()?, Bounds::new().max_order_size(10));
//! # let mut gateway = Gateway::open(url, journal.path(), limits, PaperVenue::default())?;
//! # let serving = std::thread::spawn(move || {
//! #     let mut gone = false;
//! #     while !gone {
//! #         gateway.poll(16, |it| gone |= matches!(it, GatewayEvent::LoggedOut { .. })).unwrap();
//! #         std::thread::yield_now();
//! #     }
//! # });
//!
//! let mut session = Session::open(url, "momentum")?;
//! session.wait_ready(Duration::from_secs(10), |missed, _| println!("{missed:?}"))?;
//! let order = NewOrder::limit("8001".parse()?, "ru1901".parse()?, Side::BUY, 2, "101".parse()?);
//! session.try_send(order)?;
//! while session.in_flight() > 0 {
//!     session.poll(16, |event, _| match event {
//!         SessionEvent::Outcome { id, outcome, .. } => println!("order {id} is {outcome}"),
//!         SessionEvent::Report { execution, .. } => println!("{:?}", execution.report),
//!         _ => {}
//!     })?;
//! }
//! # drop(session);
//! # serving.join().unwrap();
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! A plain request is much the same:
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

#[cfg(feature = "gateway")]
mod control;
#[cfg(feature = "gateway")]
mod drop_copy;
#[cfg(feature = "gateway")]
mod engine;
#[cfg(feature = "gateway")]
mod gateway;
#[cfg(feature = "gateway")]
pub(crate) mod journal;
#[cfg(feature = "gateway")]
pub(crate) mod planted;
#[cfg(feature = "gateway")]
mod position;
#[cfg(feature = "gateway")]
mod protocol;
#[cfg(feature = "gateway")]
mod record;
#[cfg(feature = "gateway")]
mod risk;
mod rpc;
#[cfg(feature = "gateway")]
mod session;
#[cfg(feature = "gateway")]
mod state;
#[cfg(feature = "gateway")]
mod stored;
#[cfg_attr(not(feature = "gateway"), allow(dead_code, reason = "sessions use more of it"))]
mod transport;
#[cfg(feature = "gateway")]
mod venue;

#[cfg(feature = "gateway")]
pub use control::{GatewayStatus, LimitUse, Metered, Operator, OperatorBuilder, SessionStatus};
#[cfg(feature = "gateway")]
pub use drop_copy::{DropCopy, DropCopyBuilder, DropCopyEvent};
#[cfg(feature = "gateway")]
pub use engine::{GatewayCounters, LimitsUsed};
#[cfg(feature = "gateway")]
pub use gateway::{Gateway, GatewayBuilder, GatewayEvent, Recovery};
#[cfg(feature = "gateway")]
pub use journal::{Durability, JournalEntry, JournalItem, JournalReader, Retention, TornTail};
#[cfg(feature = "gateway")]
pub use position::Position;
#[cfg(feature = "gateway")]
pub use protocol::{Access, Key, Outcome, TradingState, WorkingOrder};
#[cfg(feature = "gateway")]
pub use risk::{AccountMode, Bounds, Limits, Loosened, Proposal, RiskControl};
pub use rpc::{
    Client, ClientBuilder, ClientCounters, ClientEvent, Requester, Responder, Server,
    ServerBuilder, ServerCounters, ServerEvent, Ticket,
};
#[cfg(feature = "gateway")]
pub use session::{Session, SessionBuilder, SessionCounters, SessionEvent, Trader};
pub use transport::ClientId;
#[cfg(feature = "gateway")]
pub use venue::{Answer, Answers, Fill, OpenOrder, PaperVenue, Submission, Venue};

pub use crate::error::OrderError;
