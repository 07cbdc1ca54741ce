//! Keeps one stray packet from ending the followed run, or from moving it far ahead.
//!
//! Such a packet is set aside until a different one agrees with it, or the run carries on without it.

use crate::feed::Line;
use crate::feed::wire::{MAX_BATCH, MAX_PACKET, Packet, PacketId};
use crate::memory::reserved;

/// A packet that skips more sequences than this needs a second one to agree.
const MAX_SKIP: u64 = 64;

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Ruling<'a> {
    Believed,
    SetAside,
    /// It agrees with this packet that was set aside. Offer both again, that one first.
    Agrees(Line, &'a [u8]),
    /// It contradicts the run's end, or ends the run below what has been heard.
    Impossible,
}

#[derive(Clone, Copy, Debug)]
struct Suspect {
    id: PacketId,
    line: Line,
    is_end: bool,
    is_jump: bool,
}

#[derive(Debug)]
pub(super) struct Screen {
    /// Two packets agree that the run has got this far.
    reached: u64,
    /// One past the last sequence, once two packets agree on it.
    end: Option<u64>,
    suspect: Option<Suspect>,
    bytes: Vec<u8>,
}

impl Screen {
    pub(super) fn new() -> Self {
        Self { reached: 0, end: None, suspect: None, bytes: reserved(MAX_PACKET, 0xff) }
    }

    /// Starts on a run that is known to have reached a sequence.
    pub(super) fn restart(&mut self, reached: u64) {
        (self.reached, self.end, self.suspect) = (reached, None, None);
    }

    #[inline]
    pub(super) fn has_suspect(&self) -> bool {
        self.suspect.is_some()
    }

    /// Whether messages are missing if the packet that was set aside is true.
    pub(super) fn suspects_gap(&self) -> bool {
        self.suspect.is_some_and(|suspect| suspect.is_jump)
    }

    pub(super) fn suspects_end(&self) -> bool {
        self.suspect.is_some_and(|suspect| suspect.is_end)
    }

    /// The run has carried on, so what was set aside was a stray. Returns whether anything was.
    /// A message on the other line does not show that, since that line may only be late.
    #[inline]
    pub(super) fn dismiss(&mut self, line: Line, is_beat: bool) -> bool {
        self.suspect.take_if(|suspect| is_beat || suspect.line == line).is_some()
    }

    /// `head` is one past the highest sequence that has been believed.
    #[inline]
    pub(super) fn rule(
        &mut self,
        packet: &Packet<'_>,
        bytes: &[u8],
        line: Line,
        head: u64,
    ) -> Ruling<'_> {
        let is_end = packet.is_end();
        if (is_end && packet.sequence < head) || self.end.is_some_and(|end| packet.end() > end) {
            return Ruling::Impossible;
        }
        // A packet that follows a jump agrees with it, even if the other line has caught up since.
        let is_jump = packet.sequence > head.max(self.reached) + MAX_SKIP
            || self.suspect.is_some_and(|it| it.is_jump && packet.sequence > it.id.sequence);
        if !is_jump && (!is_end || self.end.is_some()) {
            return Ruling::Believed;
        }
        self.doubt(Suspect { id: packet.id(), line, is_end, is_jump }, bytes)
    }

    #[cold]
    fn doubt(&mut self, new: Suspect, bytes: &[u8]) -> Ruling<'_> {
        if let Some(old) = self.suspect.replace(new).filter(|old| old.id != new.id) {
            let (sequence, distance) = (new.id.sequence, new.id.sequence.abs_diff(old.id.sequence));
            let agree_on_end = old.is_end && new.is_end && distance == 0;
            if agree_on_end || (old.is_jump && distance <= MAX_BATCH as u64 + MAX_SKIP) {
                self.end = self.end.or(agree_on_end.then_some(sequence));
                (self.reached, self.suspect) = (sequence.max(old.id.sequence), None);
                return Ruling::Agrees(old.line, &self.bytes);
            }
        }
        self.bytes.clear();
        self.bytes.extend_from_slice(bytes);
        Ruling::SetAside
    }
}
