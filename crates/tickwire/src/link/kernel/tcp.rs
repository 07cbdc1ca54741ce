//! One end of a TCP connection. Each message is a little-endian `u16` length, then its bytes.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};

use tickwire_shm::fork::CloseOnFork;

use crate::SendError;
use crate::link::{Connection, Disconnect, Peer};
use crate::memory::touched;

pub(super) const MAX_LEN: usize = 8192;
const PREFIX: usize = 2;
const BUFFER_BYTES: usize = 64 << 10;

/// Bytes on their way in or out: `bytes[start..end]`.
#[derive(Debug)]
struct Buffer {
    bytes: Box<[u8]>,
    start: usize,
    end: usize,
}

impl Buffer {
    fn new() -> Self {
        Self { bytes: touched(BUFFER_BYTES), start: 0, end: 0 }
    }

    fn held(&self) -> &[u8] {
        &self.bytes[self.start..self.end]
    }

    /// All the free space, which it makes at least `len` bytes if it can.
    fn space(&mut self, len: usize) -> &mut [u8] {
        if self.start == self.end || self.end + len > BUFFER_BYTES {
            self.bytes.copy_within(self.start..self.end, 0);
            (self.start, self.end) = (0, self.end - self.start);
        }
        &mut self.bytes[self.end..]
    }
}

#[derive(Debug)]
pub(crate) struct TcpConnection {
    stream: CloseOnFork<TcpStream>,
    peer: SocketAddr,
    input: Buffer,
    /// What the kernel has not taken yet.
    output: Buffer,
    /// Why a write failed. The kernel reports that only once, and reading may still find messages.
    write_fault: Option<Disconnect>,
    ended: Option<Disconnect>,
}

fn is_passing(cause: &io::Error) -> bool {
    matches!(cause.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted)
}

fn disconnect(cause: &io::Error) -> Disconnect {
    match cause.kind() {
        ErrorKind::ConnectionReset | ErrorKind::BrokenPipe => Disconnect::Closed,
        kind => Disconnect::Socket(kind),
    }
}

impl TcpConnection {
    pub(super) fn new(stream: TcpStream, peer: SocketAddr) -> io::Result<Self> {
        stream.set_nonblocking(true)?;
        let stream = CloseOnFork::new(stream);
        let (input, output) = (Buffer::new(), Buffer::new());
        Ok(Self { stream, peer, input, output, write_fault: None, ended: None })
    }

    fn write(&mut self) {
        if !self.output.held().is_empty() && self.write_fault.is_none() {
            match (&*self.stream).write(self.output.held()) {
                Ok(len) => self.output.start += len,
                Err(cause) if is_passing(&cause) => {}
                Err(cause) => self.write_fault = Some(disconnect(&cause)),
            }
        }
    }

    /// Whether any bytes came.
    fn read(&mut self) -> Result<bool, Disconnect> {
        match (&*self.stream).read(self.input.space(PREFIX + MAX_LEN)) {
            Ok(0) => return Err(self.write_fault.unwrap_or(Disconnect::Closed)),
            Ok(len) => self.input.end += len,
            Err(cause) if is_passing(&cause) => return self.write_fault.map_or(Ok(false), Err),
            Err(cause) => return Err(disconnect(&cause)),
        }
        Ok(true)
    }

    fn receive(&mut self, buffer: &mut [u8]) -> Result<Option<usize>, Disconnect> {
        loop {
            if let Some((prefix, rest)) = self.input.held().split_first_chunk() {
                let len = usize::from(u16::from_le_bytes(*prefix));
                if !(1..=MAX_LEN.min(buffer.len())).contains(&len) {
                    return Err(Disconnect::Protocol("a frame is empty or above 8,192 bytes"));
                } else if let Some(message) = rest.get(..len) {
                    buffer[..len].copy_from_slice(message);
                    self.input.start += PREFIX + len;
                    return Ok(Some(len));
                }
            }
            // Each turn adds to one frame, so there are at most as many turns as it has bytes.
            if !self.read()? {
                return Ok(None);
            }
        }
    }

    fn room_for(&mut self, len: usize) -> Result<&mut [u8], SendError> {
        if !(1..=MAX_LEN).contains(&len) {
            return Err(SendError::TooLarge { len, max: MAX_LEN });
        } else if self.write_fault.or(self.ended).is_some() || self.stream.is_inherited() {
            return Err(SendError::Closed);
        } else if !self.has_room(1, len) {
            return Err(SendError::Full);
        }
        let (prefix, rest) = self.output.space(PREFIX + len).split_at_mut(PREFIX);
        prefix.copy_from_slice(&(len as u16).to_le_bytes());
        Ok(&mut rest[..len])
    }

    /// Moves a close along, and says whether it is over. Closing with input unread would reset the
    /// connection and discard output, so input is drained until the peer closes too.
    pub(super) fn wind_down(&mut self) -> bool {
        self.write();
        if self.output.held().is_empty() {
            let _ = self.stream.shutdown(Shutdown::Write);
        }
        self.input.start = self.input.end;
        self.read().is_err()
    }
}

impl Connection for TcpConnection {
    #[inline]
    fn max_len(&self) -> usize {
        MAX_LEN
    }

    fn has_room(&mut self, count: usize, len: usize) -> bool {
        let needed = len.saturating_add(PREFIX).saturating_mul(count);
        let fits = |this: &Self| needed <= BUFFER_BYTES - this.output.held().len();
        if !fits(self) {
            self.write();
        }
        len <= MAX_LEN && fits(self)
    }

    #[inline(always)]
    fn try_send(&mut self, len: usize, fill: impl FnOnce(&mut [u8])) -> Result<(), SendError> {
        fill(self.room_for(len)?);
        self.output.end += PREFIX + len;
        self.write();
        Ok(())
    }

    fn try_recv(&mut self, buffer: &mut [u8]) -> Result<Option<usize>, Disconnect> {
        self.ended.map_or(Ok(()), Err)?;
        self.write();
        self.receive(buffer).inspect_err(|&cause| self.ended = Some(cause))
    }

    fn peer(&self) -> Peer {
        Peer::Address(self.peer)
    }
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;
    use std::time::{Duration, Instant};

    use super::*;

    fn pair() -> (TcpConnection, TcpStream) {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let raw = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        raw.set_nodelay(true).unwrap();
        let (stream, peer) = listener.accept().unwrap();
        (TcpConnection::new(stream, peer).unwrap(), raw)
    }

    fn next(connection: &mut TcpConnection) -> Result<Vec<u8>, Disconnect> {
        let (start, mut buffer) = (Instant::now(), [0; MAX_LEN]);
        while start.elapsed() < Duration::from_secs(60) {
            if let Some(len) = connection.try_recv(&mut buffer)? {
                return Ok(buffer[..len].to_vec());
            }
            std::thread::yield_now();
        }
        panic!("nothing arrived");
    }

    #[test]
    fn frames_cut_at_any_byte_arrive_whole_and_before_the_close() {
        let bytes = b"\x03\0abc\x01\0d\x05\0cut";
        for cut in 0..5 {
            let (mut connection, mut raw) = pair();
            raw.write_all(&bytes[..cut]).unwrap();
            assert_eq!(connection.try_recv(&mut [0; MAX_LEN]), Ok(None));
            raw.write_all(&bytes[cut..]).unwrap();
            drop(raw);
            let read = [(); 3].map(|()| next(&mut connection));
            assert_eq!(read, [Ok(b"abc".to_vec()), Ok(b"d".to_vec()), Err(Disconnect::Closed)]);
        }
    }

    #[test]
    fn an_empty_or_oversize_frame_ends_the_connection_at_its_prefix() {
        for len in [0, MAX_LEN as u16 + 1, u16::MAX] {
            let (mut connection, mut raw) = pair();
            raw.write_all(&len.to_le_bytes()).unwrap();
            assert!(matches!(next(&mut connection), Err(Disconnect::Protocol(_))));
            assert_eq!(connection.try_send(1, |_| {}), Err(SendError::Closed));
        }
    }

    #[test]
    fn a_peer_that_stops_reading_is_back_pressure_and_later_gets_everything() {
        let (mut sender, raw) = pair();
        let sent = (0..100_000u32)
            .take_while(|&n| sender.try_send(5001, |bytes| bytes.fill(n as u8)).is_ok())
            .count();
        assert!(sent < 100_000);
        let mut receiver = TcpConnection::new(raw, sender.peer).unwrap();
        for n in 0..sent {
            sender.wind_down();
            assert_eq!(next(&mut receiver), Ok(vec![n as u8; 5001]));
        }
    }
}
