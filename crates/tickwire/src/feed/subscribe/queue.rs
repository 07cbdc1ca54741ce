//! Packets that cannot be taken in yet, kept in fixed memory until they are replayed.

use std::collections::VecDeque;
use std::io::Read;

use crate::feed::Line;
use crate::feed::wire::MAX_PACKET;
use crate::memory::reserved;

/// The most bytes that are queued. Beyond it the oldest packets go, and show as missing later.
const CAPACITY: usize = 4 << 20;
/// Each packet follows a word with its length, and its line in the lowest bit.
const PREFIX: usize = size_of::<u32>();

#[derive(Debug)]
pub(super) struct PacketQueue {
    bytes: VecDeque<u8>,
    /// How many bytes at the front are to be replayed.
    replay: usize,
}

fn prefix(line: Line, packet: &[u8]) -> [u8; PREFIX] {
    ((packet.len() as u32) << 1 | line as u32).to_le_bytes()
}

impl PacketQueue {
    pub(super) fn new() -> Self {
        // There is room over for the two packets that `replay_first` may add to a full queue.
        Self { bytes: reserved(CAPACITY + 2 * (PREFIX + MAX_PACKET), 0xff).into(), replay: 0 }
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    /// Whether one more packet might push out the oldest.
    pub(super) fn is_crowded(&self) -> bool {
        self.bytes.len() + PREFIX + MAX_PACKET > CAPACITY
    }

    #[inline]
    pub(super) fn is_replaying(&self) -> bool {
        self.replay > 0
    }

    pub(super) fn clear(&mut self) {
        self.bytes.clear();
        self.replay = 0;
    }

    pub(super) fn push(&mut self, line: Line, packet: &[u8]) {
        while self.bytes.len() + PREFIX + packet.len() > CAPACITY
            && let Some((_, len)) = self.take_prefix()
        {
            self.bytes.drain(..len);
        }
        self.bytes.extend(&prefix(line, packet));
        self.bytes.extend(packet);
    }

    /// Makes everything that is queued now due for replay.
    pub(super) fn replay_all(&mut self) {
        self.replay = self.bytes.len();
    }

    /// Makes a packet the next to be replayed.
    pub(super) fn replay_first(&mut self, line: Line, packet: &[u8]) {
        let prefix = prefix(line, packet);
        prefix.iter().chain(packet).rev().for_each(|&byte| self.bytes.push_front(byte));
        self.replay += PREFIX + packet.len();
    }

    /// Moves the oldest packet into `buffer`, and returns its line.
    pub(super) fn pop(&mut self, buffer: &mut Vec<u8>) -> Option<Line> {
        let (line, len) = self.take_prefix()?;
        buffer.resize(len, 0);
        self.bytes.read_exact(buffer).ok().map(|()| line)
    }

    fn take_prefix(&mut self) -> Option<(Line, usize)> {
        let mut prefix = [0; PREFIX];
        self.bytes.read_exact(&mut prefix).ok()?;
        let word = u32::from_le_bytes(prefix) as usize;
        self.replay = self.replay.saturating_sub(PREFIX + (word >> 1));
        Some(([Line::A, Line::B][word & 1], word >> 1))
    }
}
