//! Tests of `tickwire ticks`, `replay` and `listen`.

mod feed;
mod lab;
mod program;
mod samples;
mod ticks;
