//! The gateway: the poll loop that joins an engine to its links, its clock and its journal's files.

mod builder;
mod commands;
mod connections;
mod events;
mod fold;
mod intake;
mod outbox;
mod server;
#[cfg(test)]
mod tests;
mod views;

pub use builder::GatewayBuilder;
pub use events::{GatewayEvent, Recovery};
pub use server::Gateway;
