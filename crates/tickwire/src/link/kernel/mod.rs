//! Links over kernel sockets: UDP for feeds, and framed TCP for connections.

mod membership;
mod tcp;
mod tcp_setup;
mod udp;

pub(crate) use tcp::TcpConnection;
pub(crate) use tcp_setup::{dial, listen};
pub(crate) use udp::{UdpReceiver, UdpSender};
