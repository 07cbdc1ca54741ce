//! A strict model of ConnectX cards and their fabric, under unmodified `libibverbs`, `librdmacm`
//! and `libmlx5`.
//!
//! A [`Fabric`] plays the kernel, the cards and the switches, on threads of the process that made
//! it. Processes reach it through the library in `tickwire-model-preload`, which a package must list
//! as a dev-dependency beside this one. The model reads and writes their queues as a card would,
//! so a stopped process still acknowledges packets. A doorbell returns once its packets have
//! arrived, unless the test [holds](Fabric::hold) them.
//!
//! A bad work queue entry, key or doorbell, or an overrun, is a violation. It fails the test when the
//! fabric is dropped.
//!
//! ```no_run
//! use tickwire_model::{Link, PortState, Setup};
//!
//! tickwire_model::run(Setup::new(Link::Roce, 1), |fabric| {
//!     // This process now has an `mlx5_0`, with the address 127.0.0.1.
//!     fabric.change(|setup| setup.hosts[0].devices[0].ports[0].state = PortState::Down);
//! });
//! ```

mod bytes;
mod card;
mod fabric;
mod kernel;
mod launch;
mod memory;
mod objects;
mod record;
mod server;
mod setup;
mod wire;
mod world;

pub use fabric::Fabric;
pub use kernel::events::Event;
pub use launch::run;
pub use record::{Attributes, Call, Counters, Datagram, Entry, Failure, Path, QueuePair};
pub use record::{QueuePairState, Status, Transport, Verb};
pub use setup::{Device, Group, Host, Interface, Link, Port, PortId, PortState, Setup};
