//! Tickwire for C and C++. `include/tickwire.h` is generated from this crate, comments included, and
//! `docs/c.md` is its manual.
//!
//! Each function converts its arguments, calls the `tickwire` crate and converts the result. Only C
//! calls them, and C promises what the head of the header asks: a pointer is null or points to a
//! live value of its type, a handle is used by one thread at a time, and a callback returns.

#![allow(unsafe_code, reason = "this crate is the boundary with C")]
#![allow(non_camel_case_types, reason = "types have the names that C sees")]
#![allow(unreachable_pub, reason = "`pub` marks what goes in the header")]

mod boundary;
mod feed;
mod market;
mod monitor;
mod order;
mod process;
