//! `gateway`, `control`, `orders`, `journal` and `drop-copy`, run as a user runs them.

mod commands;
mod control;
mod crashes;
mod lab;
#[allow(dead_code, reason = "these tests need only some of it")]
#[path = "../files/program.rs"]
mod program;
