//! Tests of `tickwire ticks`, `replay`, `listen` and `archive`.

mod archive;
mod feed;
mod lab;
mod program;
mod record;
mod samples;
mod ticks;
