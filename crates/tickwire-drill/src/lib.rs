//! Ping-pong, the demo and latency reports.
