//! Messages that may be longer than a frame. Each frame's number is 1 if it ends the message.

use crate::link::{Connection, Disconnect};
use crate::order::stored::{Encoder, Stored};
use crate::order::transport::{Channel, Header};

/// With its header, a part fits the smallest frame that a link may have.
const PART_LEN: usize = 1000;
/// The most frames that one call sends.
const PARTS_PER_TURN: usize = 16;

/// A message on its way out. The default has nothing left to send.
#[derive(Clone, Debug, Default)]
pub(crate) struct Outgoing {
    bytes: Vec<u8>,
    sent: usize,
}

impl Outgoing {
    pub(crate) fn of(message: &impl Stored) -> Self {
        Self { bytes: Encoder::bytes_of(|out| message.put(out)), sent: 0 }
    }

    pub(crate) fn is_sent(&self) -> bool {
        self.bytes.is_empty()
    }

    /// Sends some more of it, if the link has room. Returns whether all of it has gone.
    pub(crate) fn send<C: Connection>(&mut self, channel: &mut Channel<C>, kind: u8) -> bool {
        for part in self.bytes[self.sent..].chunks(PART_LEN).take(PARTS_PER_TURN) {
            let is_last = self.sent + part.len() == self.bytes.len();
            if channel.send_bytes(Header::new(kind, is_last.into()), part).is_err() {
                break;
            }
            self.sent += part.len();
        }
        if self.sent == self.bytes.len() {
            *self = Self::default();
        }
        self.is_sent()
    }
}

/// The parts that have come of a message.
#[derive(Debug, Default)]
pub(crate) struct Incoming(Vec<u8>);

impl Incoming {
    /// Adds a part, and returns the message if that was its last. Bytes beyond its fields are ignored.
    pub(crate) fn add<T: Stored>(
        &mut self,
        header: Header,
        part: &[u8],
        max_len: u64,
    ) -> Result<Option<T>, Disconnect> {
        if (self.0.len() + part.len()) as u64 > max_len {
            return Err(Disconnect::Protocol("a message is too long"));
        }
        self.0.extend(part);
        if header.number() == 0 {
            return Ok(None);
        }
        let message = T::take(&mut std::mem::take(&mut self.0).as_slice());
        message.map(Some).or(Err(Disconnect::Protocol("a message cannot be read")))
    }
}
