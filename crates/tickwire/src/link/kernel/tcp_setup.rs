//! Sets `tcp://` connections up. The exchange of preambles is all that they need.

use std::net::SocketAddr;
use std::time::Duration;

use super::tcp::{MAX_LEN, TcpConnection};
use crate::Error;
use crate::link::background::{Background, Setup};
use crate::link::handshake::{self, Lobby, Preamble};
use crate::link::url::Url;

const PREAMBLE: Preamble = Preamble { link: *b"tc", version: 1, name: "tcp:// endpoint" };

enum Side {
    Server(Lobby<()>),
    Client { url: String, address: SocketAddr },
}

pub(crate) fn listen(url: Url) -> Result<Background<TcpConnection>, Error> {
    url.finish()?;
    let address = url.socket_address()?;
    let side = Side::Server(Lobby::bind(url.text, address, PREAMBLE, 0)?);
    Background::listen(side, MAX_LEN, address.ip().is_loopback())
}

pub(crate) fn dial(url: Url) -> Result<Background<TcpConnection>, Error> {
    url.finish()?;
    let address = url.socket_address()?;
    let side = Side::Client { url: url.text.to_owned(), address };
    Background::dial(side, MAX_LEN, address.ip().is_loopback())
}

impl Setup for Side {
    type Connection = TcpConnection;

    fn connect(&mut self, wait: Duration) -> Option<Result<TcpConnection, Error>> {
        let greeted = match self {
            Self::Server(lobby) => lobby.next(wait)?.map(|guest| (guest.stream, guest.address)),
            Self::Client { url, address } => {
                handshake::dial(url, *address, PREAMBLE).map(|stream| (stream, *address))
            }
        };
        Some(greeted.and_then(|(stream, peer)| {
            let fault = |cause| Error::io(format!("set up a connection with {peer}"), cause);
            TcpConnection::new(stream, peer).map_err(fault)
        }))
    }

    fn flush(connection: &mut TcpConnection) -> bool {
        connection.wind_down()
    }
}
