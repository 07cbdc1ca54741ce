//! The loops that the verbs benchmarks compare: Tickwire's public API, and bare verbs.

#![cfg(feature = "rdma")]
#![allow(unsafe_code)]

pub mod bare;
pub mod ours;

use anyhow::Result;

/// Every message is 16 bytes.
pub type Payload = [u8; 16];

/// A message that carries `number`.
#[inline(always)]
pub fn payload(number: u64) -> Payload {
    u128::from(number).to_le_bytes()
}

/// Reads all of a message, and gives its number. One of another size gives 0.
#[inline(always)]
pub fn number(bytes: &[u8]) -> u64 {
    let value = Payload::try_from(bytes).map_or(0, u128::from_le_bytes);
    value as u64 | (value >> 64) as u64
}

/// An end that sends numbered messages and polls for them.
pub trait Talk {
    /// Sends one message.
    fn send(&mut self, number: u64) -> Result<()>;

    /// Polls once, and gives the number of the message that came, or 0.
    fn poll(&mut self) -> Result<u64>;

    /// Housekeeping, for a loop that has been idle a while.
    fn rest(&mut self) -> Result<()> {
        Ok(())
    }
}
