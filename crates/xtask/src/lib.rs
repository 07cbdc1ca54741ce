//! Set-up, builds and the Soft-RoCE lab, for `cargo xtask` and for tests that boot guests.

pub mod c;
pub mod cargo;
pub mod lab;
pub mod process;
pub mod python;
pub mod setup;
