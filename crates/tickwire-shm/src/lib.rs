//! Shared memory for Tickwire: mapped segments and files, and two rings.
//!
//! This crate holds the `unsafe` code that `tickwire` needs outside RDMA, behind a safe API.
//! It is a part of `tickwire`, which is the crate to depend on.

#![allow(unsafe_code)]

pub mod cpu;
pub mod datagrams;
pub mod file;
pub mod fork;
pub mod lease;
pub mod ring;
pub mod segment;
mod words;

pub use words::{View, Word, Words};
