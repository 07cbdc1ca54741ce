//! The frame header and the hello, as `docs/wire-orders.md` gives them.

use std::ops::RangeInclusive;
use std::time::Duration;

use zerocopy::little_endian::{U16, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::Error;
use crate::link::{Disconnect, Peer};

pub(crate) const HEADER_LEN: usize = 8;
pub(super) const KEEPALIVES: RangeInclusive<Duration> =
    Duration::from_millis(1)..=Duration::from_secs(3600);

const MAGIC: [u8; 8] = *b"\x7fTWORDER";
const VERSION: u16 = 1;

/// The kinds of frame. A reader skips one that it does not know.
pub(crate) mod kind {
    pub(crate) const REQUEST: u8 = 1;
    pub(crate) const RESPONSE: u8 = 2;
    pub(crate) const MESSAGE: u8 = 3;
    pub(crate) const KEEPALIVE: u8 = 4;
    /// Sent in place of a hello.
    pub(crate) const SERVER_FULL: u8 = 5;

    pub(crate) const CHALLENGE: u8 = 16;
    pub(crate) const CLAIM: u8 = 17;
    pub(crate) const GRANT: u8 = 18;
    pub(crate) const GOODBYE: u8 = 19;

    pub(crate) const ORDER: u8 = 32;
    pub(crate) const REPORT: u8 = 33;
    pub(crate) const VOID: u8 = 34;
    pub(crate) const CAUGHT_UP: u8 = 35;
    pub(crate) const ACKNOWLEDGE: u8 = 36;
    pub(crate) const CLOCK: u8 = 37;
    pub(crate) const ACCEPTED: u8 = 38;
    pub(crate) const STATE: u8 = 39;

    pub(crate) const RECORD: u8 = 48;

    pub(crate) const COMMAND: u8 = 64;
    pub(crate) const PAGE: u8 = 65;
}

/// A kind in the low byte, and a 56-bit number above it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Header(u64);

impl Header {
    /// What a frame with no whole header does to its connection.
    pub(crate) const MISSING: Disconnect = Disconnect::Protocol("a frame is shorter than a header");

    #[inline]
    pub(crate) const fn new(kind: u8, number: u64) -> Self {
        Self(number << 8 | kind as u64)
    }

    #[inline]
    pub(crate) const fn kind(self) -> u8 {
        self.0 as u8
    }

    #[inline]
    pub(crate) const fn number(self) -> u64 {
        self.0 >> 8
    }

    #[inline]
    pub(crate) const fn bytes(self) -> [u8; HEADER_LEN] {
        self.0.to_le_bytes()
    }

    /// A frame's header and payload.
    #[inline]
    pub(crate) fn split(frame: &[u8]) -> Option<(Self, &[u8])> {
        let (header, payload) = frame.split_first_chunk()?;
        Some((Self(u64::from_le_bytes(*header)), payload))
    }
}

/// Which protocol follows the hello.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Service {
    Plain = 1,
    Session = 2,
    DropCopy = 3,
    Control = 4,
}

impl Service {
    const fn server_name(self) -> &'static str {
        match self {
            Self::Plain => "order server",
            Self::Session => "gateway",
            Self::DropCopy => "drop copy",
            Self::Control => "control endpoint",
        }
    }
}

/// The first frame each way. Its magic and version stay where they are in every version.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(super) struct Hello {
    magic: [u8; 8],
    version: U16,
    service: u8,
    from_server: u8,
    keepalive_ns: U64,
}

/// Why a hello was refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Mismatch {
    Foreign,
    Version(u16),
}

impl Mismatch {
    pub(super) fn error(self, server: Peer, service: Service) -> Error {
        let peer = server.to_string();
        match self {
            Self::Foreign => Error::NotTickwire { peer, expected: service.server_name() },
            Self::Version(theirs) => Error::WireVersion { peer, ours: VERSION, theirs },
        }
    }
}

impl Hello {
    pub(super) fn new(service: Service, from_server: bool, keepalive: Duration) -> Self {
        Self {
            magic: MAGIC,
            version: VERSION.into(),
            service: service as u8,
            from_server: from_server.into(),
            keepalive_ns: (keepalive.as_nanos() as u64).into(),
        }
    }

    pub(super) fn keepalive(&self) -> Duration {
        Duration::from_nanos(self.keepalive_ns.get())
    }

    /// Checks the other side's hello against this one, and returns its keepalive interval.
    pub(super) fn meet(&self, frame: &[u8]) -> Result<Duration, Mismatch> {
        let version = frame.strip_prefix(&MAGIC).and_then(<[u8]>::first_chunk);
        match version.map(|bytes| u16::from_le_bytes(*bytes)) {
            Some(VERSION) => {}
            Some(other) => return Err(Mismatch::Version(other)),
            None => return Err(Mismatch::Foreign),
        }
        let (theirs, _) = Self::read_from_prefix(frame).map_err(|_| Mismatch::Foreign)?;
        let fits = theirs.service == self.service
            && theirs.from_server == 1 - self.from_server
            && KEEPALIVES.contains(&theirs.keepalive());
        if fits { Ok(theirs.keepalive()) } else { Err(Mismatch::Foreign) }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    macro_rules! stored {
        ($name:literal) => {
            include_bytes!(concat!("../../../tests/stored/orders/", $name, ".bin")).as_slice()
        };
    }

    const INTERVAL: Duration = Duration::from_millis(500);

    fn client() -> Hello {
        Hello::new(Service::Plain, false, INTERVAL)
    }

    #[test]
    fn stored_frames_are_read() {
        for (frame, kind, number, payload) in [
            (stored!("request"), kind::REQUEST, 7, "ping"),
            (stored!("response"), kind::RESPONSE, 7, "pong"),
            (stored!("message"), kind::MESSAGE, 0, "news"),
            (stored!("keepalive"), kind::KEEPALIVE, 0, ""),
            (stored!("server_full"), kind::SERVER_FULL, 0, ""),
        ] {
            assert_eq!(Header::split(frame), Some((Header::new(kind, number), payload.as_bytes())));
        }
        assert_eq!(Hello::new(Service::Plain, true, INTERVAL).as_bytes(), stored!("hello"));
        assert_eq!(client().meet(stored!("hello")), Ok(INTERVAL));
    }

    #[test]
    fn a_hello_may_grow_but_another_version_or_an_echo_is_refused() {
        assert_eq!(client().meet(&[stored!("hello"), b"more"].concat()), Ok(INTERVAL));
        assert_eq!(client().meet(b"\x7fTWORDER\x02\0"), Err(Mismatch::Version(2)));
        assert_eq!(client().meet(client().as_bytes()), Err(Mismatch::Foreign));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(2), ..Default::default() })]

        #[test]
        fn a_header_keeps_its_kind_and_number(kind: u8, number in 0..1_u64 << 56, rest: Vec<u8>) {
            let frame = [&Header::new(kind, number).bytes()[..], &rest].concat();
            let (header, payload) = Header::split(&frame).unwrap();
            prop_assert_eq!((header.kind(), header.number(), payload), (kind, number, &rest[..]));
            prop_assert_eq!(Header::split(&frame[..usize::from(kind % 8)]), None);
        }

        #[test]
        fn a_damaged_hello_passes_only_with_a_usable_interval(at in 0..20_usize, flip in 1..=255_u8) {
            let mut hello = stored!("hello").to_vec();
            prop_assert!(client().meet(&hello[..at]).is_err());
            hello[at] ^= flip;
            if let Ok(interval) = client().meet(&hello) {
                prop_assert!(at >= 12 && KEEPALIVES.contains(&interval));
            }
        }
    }
}
