//! Set-up, tests, the Soft-RoCE lab and benchmarks.

fn main() {}
