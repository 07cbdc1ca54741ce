//! Support for the tests that span crates, processes and hosts.
