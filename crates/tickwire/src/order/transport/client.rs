//! A client's one connection: dialled, greeted, and dialled again whenever it ends.

use std::time::{Duration, Instant};

use super::channel::{Channel, HANDSHAKE};
use super::wire::{HEADER_LEN, Header, Hello, Service, kind};
use crate::clock::Time;
use crate::link::{Connection, Connector, Disconnect, Peer};
use crate::order::OrderError;
use crate::{Error, SendError};

/// The pause after a server has refused a connection.
const BACK_OFF: Duration = Duration::from_millis(200);

pub(crate) struct ClientTransport<L: Connector> {
    /// The connection, once hellos have been exchanged.
    pub(crate) channel: Option<Channel<L::Connection>>,
    /// Why the last attempt failed, if a later one may well succeed.
    setback: Option<Error>,
    greeting: Option<Channel<L::Connection>>,
    retry_at: Time,
    service: Service,
    hello: Hello,
    /// Last, so that it is dropped after its connections.
    connector: L,
}

impl<L: Connector> ClientTransport<L> {
    pub(crate) fn new(connector: L, service: Service, keepalive: Duration) -> Self {
        let hello = Hello::new(service, false, keepalive);
        let retry_at = Time::ZERO;
        Self { channel: None, setback: None, greeting: None, retry_at, service, hello, connector }
    }

    /// The size that a receive buffer needs.
    pub(crate) fn buffer_len(&self) -> usize {
        self.connector.max_len()
    }

    /// The largest payload.
    pub(crate) fn max_len(&self) -> usize {
        let own = self.channel.as_ref().map(|channel| channel.connection.max_len());
        own.unwrap_or_else(|| self.connector.max_len()) - HEADER_LEN
    }

    #[inline(always)]
    pub(crate) fn channel(&mut self) -> Result<&mut Channel<L::Connection>, SendError> {
        self.channel.as_mut().ok_or(SendError::Closed)
    }

    /// Keeps an open connection alive.
    pub(crate) fn attend(&mut self, now: Time) -> Result<(), Disconnect> {
        let interval = self.hello.keepalive();
        self.channel.as_mut().map_or(Ok(()), |channel| channel.attend(now, interval))
    }

    /// Takes a step towards a connection, and returns the peer once there is one.
    ///
    /// # Errors
    /// A fault that waiting will not cure. The next call tries again all the same.
    pub(crate) fn connect(&mut self, now: Time, buffer: &mut [u8]) -> Result<Option<Peer>, Error> {
        let fault = match self.greet(now, buffer) {
            Ok(peer) => return Ok(peer),
            Err(fault) => fault,
        };
        if let Some(channel) = self.greeting.take() {
            self.connector.retire(channel.connection);
            self.back_off(now);
        }
        match fault {
            Error::Unreachable { .. } | Error::Disconnected(_) | Error::Order(_) => {
                self.setback = Some(fault);
                Ok(None)
            }
            // Opening the endpoint found its port, so these are outages and not mistakes in the URL.
            Error::Rdma(ref cause) if cause.is_outage() => {
                self.setback = Some(fault);
                Ok(None)
            }
            lasting => Err(lasting),
        }
    }

    fn greet(&mut self, now: Time, buffer: &mut [u8]) -> Result<Option<Peer>, Error> {
        let Some(channel) = &mut self.greeting else {
            if now >= self.retry_at
                && let Some(connection) = self.connector.poll().transpose()?
            {
                // A connection that cannot take this says why when it is read.
                let _ = self.greeting.insert(Channel::new(connection, now)).say_hello(&self.hello);
            }
            return Ok(None);
        };
        let peer = channel.connection.peer();
        let frame = match channel.receive(buffer) {
            Ok(Some(len)) => &buffer[..len],
            Ok(None) if now <= channel.handshake_by => return Ok(None),
            Ok(None) => return Err(OrderError::NoAnswer { waited: HANDSHAKE }.into()),
            Err(Disconnect::Protocol(_)) => &[],
            Err(cause) => return Err(Error::Disconnected(cause)),
        };
        if frame == Header::new(kind::SERVER_FULL, 0).bytes() {
            return Err(OrderError::ServerFull { peer }.into());
        }
        channel.greeted(self.hello.meet(frame).map_err(|fault| fault.error(peer, self.service))?);
        (self.channel, self.setback) = (self.greeting.take(), None);
        Ok(Some(peer))
    }

    /// Closes the connection. The connector then makes another.
    pub(crate) fn close(&mut self) {
        if let Some(channel) = self.channel.take() {
            self.connector.retire(channel.connection);
        }
    }

    pub(crate) fn back_off(&mut self, now: Time) {
        self.retry_at = now + BACK_OFF;
    }

    /// Why a wait of this length for a connection came to nothing.
    pub(crate) fn gave_up(&mut self, waited: Duration) -> Error {
        self.setback.take().unwrap_or(OrderError::NoAnswer { waited }.into())
    }
}

impl<L: Connector> Drop for ClientTransport<L> {
    fn drop(&mut self) {
        self.close();
    }
}

/// Calls `step` until it returns true, with short sleeps between, for at most `timeout` of real
/// time. Returns whether it did.
pub(crate) fn wait_until(
    timeout: Duration,
    mut step: impl FnMut() -> Result<bool, Error>,
) -> Result<bool, Error> {
    let start = Instant::now();
    while !step()? {
        if start.elapsed() >= timeout {
            return Ok(false);
        }
        std::thread::sleep(Duration::from_micros(100));
    }
    Ok(true)
}
