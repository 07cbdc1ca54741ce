//! The gateway: sessions on one side, a venue on the other, and the journal and risk gate between.

mod answers;
mod builder;
mod delivery;
mod events;
mod intake;
mod ledger;
mod logins;
mod server;
#[cfg(test)]
mod tests;
mod unsent;
mod upkeep;
mod venue_login;

pub use answers::Answers;
pub use builder::GatewayBuilder;
pub use events::{GatewayCounters, GatewayEvent, Recovery};
pub use server::Gateway;
