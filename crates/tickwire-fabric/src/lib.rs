//! Gets a fabric ready for the open. Nothing here changes a host or a switch.
//!
//! - [`doctor`] checks one host and its ports.
//! - [`plan`] turns one file into OpenSM's configuration, and compares a live subnet with it.

#![forbid(unsafe_code)]

mod check;
pub mod doctor;
mod document;
mod error;
mod pkeys;
pub mod plan;

pub use check::{Check, Status};
pub use error::{Error, Problem};
