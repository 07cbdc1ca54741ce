//! The health's rule, two lines, repair, late join, long messages and the inbox, through the public API alone.

mod allocations;
mod archive;
mod frozen;
mod inbox;
mod late_join;
mod lines;
mod long_messages;
mod real_links;
mod repair;
mod rule;
mod service;
mod tap;
mod world;

#[global_allocator]
static ALLOCATOR: tickwire_tests::CountingAllocator = tickwire_tests::CountingAllocator;
