//! The loops that the verbs benchmarks compare: Tickwire's public API, and bare verbs.

#![cfg(feature = "rdma")]
#![allow(unsafe_code)]

pub mod bare;
pub mod ours;

use std::hint::black_box;

use anyhow::Result;
use tickwire::market::Tick;

/// A payload that carries a number. Every contender writes all of it, and reads all of it.
pub trait Message {
    /// Its size in bytes.
    const LEN: usize;

    /// Fills a buffer of that size.
    fn write(number: u64, buffer: &mut [u8]);

    /// Gives the number. A message of another size gives 0.
    fn read(bytes: &[u8]) -> u64;
}

/// Sixteen bytes.
#[derive(Debug)]
pub struct Short;

impl Message for Short {
    const LEN: usize = 16;

    #[inline(always)]
    fn write(number: u64, buffer: &mut [u8]) {
        buffer.copy_from_slice(&u128::from(number).to_le_bytes());
    }

    #[inline(always)]
    fn read(bytes: &[u8]) -> u64 {
        let value = bytes.try_into().map_or(0, u128::from_le_bytes);
        value as u64 | (value >> 64) as u64
    }
}

/// As many bytes as a [`Tick`], copied from elsewhere in memory.
#[derive(Debug)]
pub struct WholeTick;

impl Message for WholeTick {
    const LEN: usize = size_of::<Tick>();

    #[inline(always)]
    fn write(number: u64, buffer: &mut [u8]) {
        buffer.copy_from_slice(black_box(&[0; Self::LEN]));
        buffer[..8].copy_from_slice(&number.to_le_bytes());
    }

    #[inline(always)]
    fn read(bytes: &[u8]) -> u64 {
        let Ok(bytes) = <&[u8; Self::LEN]>::try_from(bytes) else { return 0 };
        bytes.as_chunks().0.iter().fold(0, |all, &word| all | u64::from_le_bytes(word))
    }
}

/// An end that sends numbered messages and polls for them.
pub trait Talk<M: Message = Short> {
    /// Sends one message.
    fn send(&mut self, number: u64) -> Result<()>;

    /// Polls once, and gives the number of the message that came, or 0.
    fn poll(&mut self) -> Result<u64>;

    /// Housekeeping, for a loop that has been idle a while.
    fn rest(&mut self) -> Result<()> {
        Ok(())
    }
}
