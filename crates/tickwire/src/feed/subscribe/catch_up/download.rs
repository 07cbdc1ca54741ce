//! The connection to an archive: it asks for frames from a place, and lends them one at a time.

use crate::Error;
use crate::clock::Time;
use crate::feed::MAX_MESSAGE_LEN;
use crate::feed::capture::format::{HEAD_LEN, Head};
use crate::feed::recovery::KEEPALIVE;
use crate::feed::subscribe::repair::{IDLE_READ, PAUSE, RecoveryLink, SILENCE_LIMIT, explain};
use crate::feed::wire::{ARCHIVE_RUN, Body, Control, MAX_CONTROL, Packet, Place, Stamp};
use crate::link::Disconnect;
use crate::memory::{reserved, touched};

const MAX_FRAME: usize = HEAD_LEN + MAX_MESSAGE_LEN;
/// The most packets that are read at once without bringing a whole frame.
const MAX_PACKETS: usize = 128;

#[derive(Debug)]
pub(super) struct Download {
    name: String,
    link: Box<dyn RecoveryLink>,
    stamp: Stamp,
    packet: Box<[u8]>,
    /// What has come of the answer, of which `used` bytes have been taken.
    frames: Vec<u8>,
    used: usize,
    /// The number of the last request. Answers to earlier ones are dropped.
    number: u64,
    /// Whether that request was for frames, and whether they are still wanted.
    is_asked: bool,
    is_wanted: bool,
    /// The archive had no more when it sent its last packet.
    is_level: bool,
    is_connected: bool,
    dial_at: Time,
    read_at: Time,
    keepalive_at: Time,
    /// When the archive last spoke, or else the first poll.
    heard_at: Option<Time>,
    connected_at: Time,
    pub(super) error: Option<Error>,
}

impl Download {
    pub(super) fn new(name: String, link: Box<dyn RecoveryLink>, stream: u16) -> Self {
        Self {
            name,
            stamp: Stamp::new(stream, ARCHIVE_RUN),
            packet: touched(link.max_len()),
            frames: reserved(MAX_FRAME + link.max_len(), 0xff),
            link,
            used: 0,
            number: 0,
            is_asked: false,
            is_wanted: false,
            is_level: false,
            is_connected: false,
            dial_at: Time::ZERO,
            read_at: Time::ZERO,
            keepalive_at: Time::ZERO,
            heard_at: None,
            connected_at: Time::ZERO,
            error: None,
        }
    }

    /// Since when the archive has been out of reach, if it is.
    pub(super) fn down_since(&self) -> Option<Time> {
        self.heard_at.filter(|_| !self.is_connected)
    }

    /// Whether all that the archive has stored has come.
    pub(super) fn is_level(&self) -> bool {
        self.is_level
    }

    /// Keeps the connection up.
    pub(super) fn tend(&mut self, now: Time) {
        self.heard_at.get_or_insert(now);
        if !self.is_connected && now >= self.dial_at {
            match self.link.connect() {
                Some(Ok(())) => (self.is_connected, self.connected_at) = (true, now),
                Some(Err(error)) => self.error = Some(error),
                None => {}
            }
        }
        if now >= self.keepalive_at && self.send(Control::Keepalive { has_rival: false }) {
            self.keepalive_at = now + KEEPALIVE;
        }
        if !self.is_wanted && self.is_asked {
            self.request(None);
        }
        if !self.is_wanted && now >= self.read_at {
            self.read_at = now + IDLE_READ;
            self.receive(now);
        }
    }

    /// Asks for the frames from `place` on, unless frames are already coming.
    pub(super) fn want(&mut self, place: Place) {
        if !(self.is_wanted && self.is_asked) {
            self.is_wanted = self.request(Some(place));
        }
    }

    pub(super) fn stop(&mut self) {
        self.frames.clear();
        (self.used, self.is_wanted, self.is_level) = (0, false, false);
    }

    fn request(&mut self, from: Option<Place>) -> bool {
        let is_sent = self.send(Control::Replay { number: self.number + 1, from });
        if is_sent {
            (self.number, self.is_asked) = (self.number + 1, from.is_some());
        }
        is_sent
    }

    fn send(&mut self, control: Control<'_>) -> bool {
        self.is_connected && self.link.send(self.stamp.control(control, &mut [0; MAX_CONTROL]))
    }

    /// Takes the next frame, if all of it has come.
    #[inline]
    pub(super) fn next(&mut self, now: Time) -> Option<(Head, &[u8])> {
        let head = self.whole().or_else(|| self.receive(now))?;
        self.used += head.frame_len();
        Some((head, &self.frames[self.used - head.len.get() as usize..self.used]))
    }

    #[inline]
    fn whole(&self) -> Option<Head> {
        let rest = &self.frames[self.used..];
        Head::first_of(rest).filter(|head| head.frame_len() <= rest.len())
    }

    /// Reads packets until a frame is whole, and returns its head.
    fn receive(&mut self, now: Time) -> Option<Head> {
        self.frames.drain(..std::mem::take(&mut self.used));
        for _ in 0..if self.is_connected { MAX_PACKETS } else { 0 } {
            match self.receive_one(now) {
                Ok(true) if self.whole().is_none() => {}
                Ok(_) => break,
                Err(error) => {
                    if !matches!(error, Error::Disconnected(_)) {
                        self.dial_at = now + PAUSE;
                    }
                    self.link.hang_up();
                    self.stop();
                    (self.is_connected, self.is_asked, self.error) = (false, false, Some(error));
                    break;
                }
            }
        }
        self.whole()
    }

    /// Returns whether there was a packet.
    fn receive_one(&mut self, now: Time) -> Result<bool, Error> {
        let Some(len) = self.link.recv(&mut self.packet).map_err(Error::Disconnected)? else {
            let heard_at = self.heard_at.unwrap_or(now).max(self.connected_at);
            let is_silent = now.since(heard_at) > SILENCE_LIMIT;
            return if is_silent {
                Err(Error::Disconnected(Disconnect::Silent))
            } else {
                Ok(false)
            };
        };
        let stream = self.stamp.stream;
        let packet = Packet::decode(&self.packet[..len], stream);
        let packet = packet.map_err(|refusal| explain(refusal, &self.name, stream, "archive"))?;
        match packet.body {
            Body::Control(Control::Keepalive { .. }) if packet.run == ARCHIVE_RUN => {}
            Body::Control(Control::Frames { number, is_level, bytes })
                if self.frames.len() < MAX_FRAME =>
            {
                if self.is_wanted && number == self.number {
                    self.frames.extend_from_slice(bytes);
                    self.is_level = is_level;
                }
            }
            _ => return Err(Error::NotTickwire { peer: self.name.clone(), expected: "archive" }),
        }
        (self.heard_at, self.error) = (Some(now), None);
        Ok(true)
    }
}
