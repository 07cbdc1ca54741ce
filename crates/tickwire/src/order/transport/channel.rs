//! One connection, with its framing and its keepalives.

use std::mem;
use std::time::Duration;

use zerocopy::IntoBytes;

use super::wire::{HEADER_LEN, Header, Hello, kind};
use crate::SendError;
use crate::clock::Time;
use crate::latency::Recorder;
use crate::link::{Connection, Disconnect};

/// A peer is dead after this many of its own keepalive intervals in silence.
const SILENT_INTERVALS: u32 = 6;
/// How long a peer has for its hello, and for its login where there is one.
pub(super) const HANDSHAKE: Duration = Duration::from_secs(5);

#[derive(Debug)]
pub(crate) struct Channel<C> {
    pub(crate) connection: C,
    /// Whether a frame has arrived since [`attend`](Self::attend).
    pub(super) heard: bool,
    /// Whether the last look at the timers found the peer overdue. It gets one more look, since
    /// it may be this process that was stopped, with the peer's frames waiting.
    overdue: bool,
    pub(super) heard_at: Time,
    patience: Duration,
    /// When the handshake must be over. It is `NEVER` once it is.
    pub(super) handshake_by: Time,
    keepalive_at: Time,
}

impl<C: Connection> Channel<C> {
    pub(super) fn new(connection: C, now: Time) -> Self {
        Self {
            connection,
            heard: false,
            overdue: false,
            heard_at: now,
            patience: HANDSHAKE,
            handshake_by: now + HANDSHAKE,
            keepalive_at: Time::NEVER,
        }
    }

    pub(super) fn say_hello(&mut self, hello: &Hello) -> Result<(), Disconnect> {
        let bytes = hello.as_bytes();
        let sent = self.connection.try_send(bytes.len(), |frame| frame.copy_from_slice(bytes));
        sent.map_err(|_| Disconnect::Closed)
    }

    /// Starts keepalives, once hellos have been exchanged.
    pub(super) fn greeted(&mut self, their_interval: Duration) {
        self.patience = their_interval * SILENT_INTERVALS;
        self.keepalive_at = Time::ZERO;
    }

    /// Lifts the handshake's time limit.
    pub(crate) fn trust(&mut self) {
        self.handshake_by = Time::NEVER;
    }

    #[inline(always)]
    pub(crate) fn send(
        &mut self,
        header: Header,
        len: usize,
        fill: impl FnOnce(&mut [u8]),
    ) -> Result<(), SendError> {
        let sent = self.connection.try_send(
            len.saturating_add(HEADER_LEN),
            #[inline(always)]
            |frame| {
                let (head, payload) = frame.split_at_mut(HEADER_LEN);
                head.copy_from_slice(&header.bytes());
                fill(payload);
            },
        );
        sent.map_err(|error| without_header(error, len))
    }

    #[inline(always)]
    pub(crate) fn send_bytes(&mut self, header: Header, payload: &[u8]) -> Result<(), SendError> {
        self.send(header, payload.len(), |buffer| buffer.copy_from_slice(payload))
    }

    /// The next frame's length, with the frame at the front of `buffer`.
    #[inline(always)]
    pub(crate) fn receive(&mut self, buffer: &mut [u8]) -> Result<Option<usize>, Disconnect> {
        let received = self.connection.try_recv(buffer)?;
        if received.is_some() {
            self.heard = true;
        }
        Ok(received)
    }

    /// Records how long ago the card received the last frame, if the link knows.
    #[inline(never)]
    pub(crate) fn record_card_to_callback(&self, recorder: &mut Recorder, now: Time) {
        if let Some(received) = self.connection.received_at() {
            recorder.record(now.nanos_since(received));
        }
    }

    /// Sends a keepalive if one is due, and judges the peer's silence.
    pub(crate) fn attend(&mut self, now: Time, interval: Duration) -> Result<(), Disconnect> {
        if mem::take(&mut self.heard) {
            self.heard_at = now;
        }
        let overdue = now > self.handshake_by || now.since(self.heard_at) > self.patience;
        if mem::replace(&mut self.overdue, overdue) && overdue {
            return Err(Disconnect::Silent);
        }
        // A keepalive never takes the last credit. With none to spare, the peer has frames to read.
        if now >= self.keepalive_at
            && self.connection.has_room(2, HEADER_LEN)
            && self.send_bytes(Header::new(kind::KEEPALIVE, 0), &[]).is_ok()
        {
            self.keepalive_at = now + interval;
        }
        Ok(())
    }
}

/// Restates a link's size limit in terms of the payload.
#[cold]
fn without_header(error: SendError, len: usize) -> SendError {
    match error {
        SendError::TooLarge { max, .. } => SendError::TooLarge { len, max: max - HEADER_LEN },
        other => other,
    }
}
