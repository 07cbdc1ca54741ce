//! Tests of `tickwire ticks`, `replay` and `listen`.

mod feed;
mod lab;
mod program;
mod record;
mod samples;
mod ticks;
