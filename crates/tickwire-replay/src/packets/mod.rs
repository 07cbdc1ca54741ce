//! pcap and pcapng captures: each UDP payload becomes one message, at the time it was captured.

mod frames;
mod messages;
mod udp;

pub(crate) use frames::is_packets;
pub(crate) use messages::Packets;
pub(crate) use udp::Filter;
