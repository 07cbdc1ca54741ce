//! Gets a fabric ready for the open. Nothing here changes a host or a switch.
//!
//! - [`doctor`] checks one host and its ports.
//! - [`plan`] turns one file into OpenSM's configuration, and compares a live subnet with it.
//! - [`accept`] measures the path between two hosts, and says what got worse since a baseline.
//! - [`stat`] writes running endpoints' counters for Prometheus.

#![forbid(unsafe_code)]

pub mod accept;
mod check;
pub mod doctor;
mod document;
mod error;
mod pkeys;
pub mod plan;
pub mod stat;

pub use check::{Check, Status};
pub use error::{Error, Problem};
