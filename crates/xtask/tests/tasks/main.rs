//! Tests of the lab and of set-up.

mod lab;
mod setup;
