//! A subscriber's links, read in turn whenever the short path will not do.

use super::event::{Outlet, SubscriberEvent};
use super::repair::Repair;
use super::sequencer::{Sequencer, Via};
use crate::clock::Time;
use crate::feed::{Line, opaque_debug};
use crate::link::Receiver;

/// The most packets that one poll reads without delivering them, so that a flood cannot hold it.
pub(super) const MAX_PACKETS: usize = 1024;

opaque_debug!(dyn Receiver + Send);

#[derive(Debug)]
pub(super) struct Inputs<L> {
    pub(super) line_a: L,
    pub(super) line_b: Option<Box<dyn Receiver + Send>>,
    pub(super) repair: Option<Repair>,
    /// Which of the three is read next. It lasts from poll to poll, so that none is starved.
    pub(super) turn: u8,
}

impl<L: Receiver> Inputs<L> {
    /// Whether line A is all that needs reading.
    #[inline]
    pub(super) fn is_plain(&self) -> bool {
        self.line_b.is_none() && !self.repair.as_ref().is_some_and(Repair::should_read)
    }

    /// Reads until every link is empty or the caller has had enough, then asks for repairs.
    pub(super) fn read(&mut self, sequencer: &mut Sequencer, out: &mut Outlet<'_>) {
        let should_read = self.repair.as_ref().is_some_and(Repair::should_read);
        let mut open = 1 | u8::from(self.line_b.is_some()) << 1 | u8::from(should_read) << 2;
        let mut packets = 0;
        while sequencer.resume(out) && open != 0 && packets < MAX_PACKETS {
            while open & 1 << self.turn == 0 {
                self.turn = (self.turn + 1) % 3;
            }
            let had_packet = match (self.turn, &mut self.line_b, &mut self.repair) {
                (1, Some(line_b), _) => read_line(&mut **line_b, Line::B, sequencer, out),
                (2, _, Some(repair)) => repair.read(sequencer, out),
                _ => read_line(&mut self.line_a, Line::A, sequencer, out),
            };
            open &= !(u8::from(!had_packet) << self.turn);
            (self.turn, packets) = ((self.turn + 1) % 3, packets + 1);
        }
        if let Some(repair) = &mut self.repair {
            repair.ask(sequencer);
        }
    }

    pub(super) fn tick(&mut self, sequencer: &mut Sequencer, now: Time, read_at: Time) {
        tend_line(&mut self.line_a, Line::A, sequencer, now);
        if let Some(line_b) = &mut self.line_b {
            tend_line(&mut **line_b, Line::B, sequencer, now);
        }
        sequencer.tick(now, read_at);
        if let Some(repair) = &mut self.repair {
            repair.tick(sequencer, now);
            repair.ask(sequencer);
        }
    }
}

/// Takes in one packet, and returns whether there was one.
#[inline]
fn read_line(
    link: &mut (impl Receiver + ?Sized),
    line: Line,
    sequencer: &mut Sequencer,
    out: &mut Outlet<'_>,
) -> bool {
    let had_packet = link.try_recv().map(|bytes| sequencer.offer(bytes, Via::Line(line), out));
    if sequencer.lines.needs_explaining(line) {
        sequencer.explain(line, link.losses());
    }
    had_packet.is_some()
}

fn tend_line(
    link: &mut (impl Receiver + ?Sized),
    line: Line,
    sequencer: &mut Sequencer,
    now: Time,
) {
    if let Some(event) = link.maintain(now) {
        sequencer.notify(SubscriberEvent::Link { line, event });
    }
    sequencer.explain(line, link.losses());
}
