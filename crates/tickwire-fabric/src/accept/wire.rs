//! What the two sides of an acceptance test say to each other, inside requests and replies.
//!
//! A request's first byte is its kind, and numbers are little-endian.

use std::time::Duration;

use super::report::Versions;
use crate::Error;

pub(super) const VERSION: u16 = 1;
/// The flood has a stream of its own, so a subscriber to real data on the same group drops it.
pub(super) const STREAM: u16 = 0xacce;
pub(super) const PING_LEN: usize = 16;
pub(super) const FLOOD_LEN: usize = 256;

const HELLO: &[u8; 8] = b"TKWACPT?";
const WELCOME: &[u8; 8] = b"TKWACPT!";
pub(super) const PING: u8 = 1;
pub(super) const BULK: u8 = 2;
const FLOOD: u8 = 3;
const CALM: u8 = 4;
const DONE: u8 = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Request {
    /// Answered with a [`Welcome`].
    Hello { version: u16 },
    /// Answered with itself.
    Ping,
    /// Answered with one byte, whatever its size.
    Bulk,
    /// Publish `rate` messages a second, for no longer than `limit`.
    Flood { rate: u32, limit: Duration },
    /// Stop publishing. Answered with the count of messages published.
    Calm,
    /// The test is over.
    Done,
}

impl Request {
    pub(super) fn encode(self) -> Vec<u8> {
        match self {
            Self::Hello { version } => [&HELLO[..], &version.to_le_bytes()].concat(),
            Self::Flood { rate, limit } => {
                let seconds = u32::try_from(limit.as_secs()).unwrap_or(u32::MAX);
                [&[FLOOD][..], &rate.to_le_bytes(), &seconds.to_le_bytes()].concat()
            }
            Self::Ping => vec![PING],
            Self::Bulk => vec![BULK],
            Self::Calm => vec![CALM],
            Self::Done => vec![DONE],
        }
    }

    #[inline]
    pub(super) fn decode(bytes: &[u8]) -> Option<Self> {
        let word = |at: usize| Some(u32::from_le_bytes(*bytes.get(at..)?.first_chunk()?));
        Some(match *bytes.first()? {
            PING => Self::Ping,
            BULK => Self::Bulk,
            FLOOD => Self::Flood { rate: word(1)?, limit: Duration::from_secs(word(5)?.into()) },
            CALM => Self::Calm,
            DONE => Self::Done,
            _ => Self::Hello {
                version: u16::from_le_bytes(*bytes.strip_prefix(HELLO)?.first_chunk()?),
            },
        })
    }
}

/// The serving side's first answer: its version, a flag byte, then `NAME=VALUE` lines.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Welcome {
    pub(super) has_feed: bool,
    pub(super) versions: Versions,
}

impl Welcome {
    /// Lines that do not fit in `max_len` are left out.
    pub(super) fn encode(&self, max_len: usize) -> Vec<u8> {
        let mut bytes = [&WELCOME[..], &VERSION.to_le_bytes(), &[self.has_feed.into()]].concat();
        for line in self.versions.iter().map(|(name, value)| format!("{name}={value}\n")) {
            if bytes.len() + line.len() <= max_len {
                bytes.extend(line.bytes());
            }
        }
        bytes
    }

    pub(super) fn decode(bytes: &[u8]) -> Result<Self, Error> {
        let Some([low, high, flags, text @ ..]) = bytes.strip_prefix(WELCOME) else {
            return Err(not_accept());
        };
        let version = u16::from_le_bytes([*low, *high]);
        if version != VERSION {
            return Err(Error::Peer(format!(
                "the other side speaks accept version {version} and this build speaks {VERSION}: \
                 upgrade the older"
            )));
        }
        let text = String::from_utf8_lossy(text);
        let clean = |text: &str| text.replace(char::is_control, " ");
        let pairs = text.lines().filter_map(|line| line.split_once('='));
        let versions = pairs.map(|(name, value)| (clean(name), clean(value))).collect();
        Ok(Self { has_feed: flags & 1 == 1, versions })
    }
}

pub(super) fn not_accept() -> Error {
    Error::Peer("the other side is not `tickwire accept --serve`: check the endpoint".to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_request_has_its_fixed_bytes_and_none_is_read_from_fewer() {
        let flood = Request::Flood { rate: 0x0102, limit: Duration::from_secs(9) };
        for (request, bytes) in [
            (Request::Hello { version: 1 }, &b"TKWACPT?\x01\0"[..]),
            (Request::Ping, b"\x01"),
            (Request::Bulk, b"\x02"),
            (flood, b"\x03\x02\x01\0\0\x09\0\0\0"),
            (Request::Calm, b"\x04"),
            (Request::Done, b"\x05"),
        ] {
            assert_eq!((&*request.encode(), Request::decode(bytes)), (bytes, Some(request)));
            assert!((0..bytes.len()).all(|len| Request::decode(&bytes[..len]).is_none()));
        }
    }

    #[test]
    fn a_welcome_is_read_and_a_newer_one_is_refused_by_name() {
        let bytes = b"TKWACPT!\x01\0\x01kernel=6.1\n";
        let versions = [("kernel".to_owned(), "6.1".to_owned())].into();
        let welcome = Welcome { has_feed: true, versions };
        assert_eq!(Welcome::decode(bytes).unwrap(), welcome);
        assert_eq!((&*welcome.encode(99), &*welcome.encode(20)), (&bytes[..], &bytes[..11]));
        let newer = Welcome::decode(b"TKWACPT!\x02\0\0").unwrap_err().to_string();
        assert!(newer.contains("accept version 2"), "{newer}");
    }
}
