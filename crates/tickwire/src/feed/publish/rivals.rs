//! How a publisher learns that its stream has a second publisher.

use std::time::Duration;

use super::outbox::Transmit;
use crate::clock::Time;
use crate::feed::wire::{Body, Packet, Stamp};

/// How often the links are asked what they have overheard, and for how many packets each time.
const LISTEN_INTERVAL: Duration = Duration::from_millis(10);
const SAMPLE: usize = 16;
/// Packets of a predecessor can still be on their way for this long.
const OVERLAP: Duration = Duration::from_millis(100);
/// The caller is told no more often than this.
const NEWS_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Debug, Default)]
pub(super) struct Rivals {
    listen_at: Time,
    /// Another run that has been overheard, and when it first was.
    overheard: Option<(u64, Time)>,
    quiet_until: Time,
    has_news: bool,
}

impl Rivals {
    pub(super) fn should_listen(&mut self, now: Time) -> bool {
        let is_due = now >= self.listen_at;
        if is_due {
            self.listen_at = now + LISTEN_INTERVAL;
        }
        is_due
    }

    /// Reports a run that goes on sending. One that has ended and only lingers is no rival.
    pub(super) fn listen(&mut self, line: &mut (impl Transmit + ?Sized), ours: &Stamp, now: Time) {
        for _ in 0..SAMPLE {
            let Some(bytes) = line.overheard() else { return };
            let Ok(Packet { run, body, .. }) = Packet::decode(bytes, ours.stream) else { continue };
            if run == ours.run || matches!(body, Body::Beat(beat) if beat.ended) {
                continue;
            }
            match self.overheard {
                Some((_, since)) if now.since(since) < OVERLAP => {}
                Some((known, _)) if known == run => self.report(now),
                _ => self.overheard = Some((run, now)),
            }
        }
    }

    pub(super) fn report(&mut self, now: Time) {
        if now >= self.quiet_until {
            (self.has_news, self.quiet_until) = (true, now + NEWS_INTERVAL);
        }
    }

    pub(super) fn take_news(&mut self) -> bool {
        std::mem::take(&mut self.has_news)
    }
}
