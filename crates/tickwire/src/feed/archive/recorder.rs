//! Turns a subscriber's events into frames, and leaves out what an earlier life has stored.

use zerocopy::IntoBytes;

use crate::feed::SubscriberEvent;
use crate::feed::capture::format::{Head, kind};
use crate::stats::Counter;

/// How many runs are remembered, so that one which is heard again goes on from where it was left.
pub(super) const REMEMBERED: usize = 64;

#[derive(Clone, Copy, Debug, Default)]
struct Run {
    id: u64,
    next: u64,
    refused: u64,
}

#[derive(Debug)]
pub(super) struct Recorder {
    /// Frames with no checksums yet.
    pub(super) frames: Vec<u8>,
    run: Option<Run>,
    left: Vec<Run>,
    /// Stored times never fall, so that they can be searched.
    time: i64,
    has_resumed: bool,
    recorded: Counter,
    lost: Counter,
}

impl Recorder {
    pub(super) fn new(
        (runs, time): (Vec<(u64, u64)>, i64),
        recorded: Counter,
        lost: Counter,
    ) -> Self {
        let left = runs.into_iter().map(|(id, next)| Run { id, next, refused: 0 }).collect();
        Self { frames: Vec::new(), run: None, left, time, has_resumed: false, recorded, lost }
    }

    /// A run and its next sequence, if it has just begun and part of it is already stored.
    pub(super) fn take_resumption(&mut self) -> Option<(u64, u64)> {
        self.run.filter(|_| std::mem::take(&mut self.has_resumed)).map(|run| (run.id, run.next))
    }

    #[inline]
    pub(super) fn record(&mut self, event: &SubscriberEvent<'_>, time: i64) {
        self.time = self.time.max(time);
        if let SubscriberEvent::Started { epoch, run, first }
        | SubscriberEvent::Restarted { epoch, run, first, .. } = *event
        {
            return self.begin(run, epoch, first);
        }
        let Some(run) = &mut self.run else { return };
        let total;
        let (time, next) = (self.time, run.next);
        let (head, payload): (_, &[u8]) = match *event {
            SubscriberEvent::Message(message) if message.sequence >= next => {
                self.recorded.add(1);
                let head = Head::new(kind::MESSAGE, time, message.sequence, message.key);
                (Head { payload_type: message.payload_type.into(), ..head }, message.payload)
            }
            SubscriberEvent::Gap { first, count } if first + count > next => {
                self.lost.add(first + count - next);
                (Head::new(kind::GAP, time, next, first + count - next), &[])
            }
            SubscriberEvent::Refused { count } => {
                run.refused = run.refused.saturating_add(count);
                total = run.refused.to_le_bytes();
                (Head::new(kind::REFUSED, time, next, count), &total)
            }
            SubscriberEvent::RunMissed { epoch } => (Head::run_missed(time, next, epoch), &[]),
            SubscriberEvent::Ended { .. } => (Head::new(kind::RUN_ENDED, time, next, 0), &[]),
            _ => return,
        };
        run.next = head.end();
        self.push(head, payload);
    }

    #[cold]
    fn begin(&mut self, id: u64, epoch: u64, first: u64) {
        self.left.extend(self.run);
        let known = self.left.iter().position(|run| run.id == id).map(|at| self.left.remove(at));
        self.left.drain(..self.left.len().saturating_sub(REMEMBERED));
        let run = known.unwrap_or(Run { id, next: first, refused: 0 });
        (self.run, self.has_resumed) = (Some(run), run.next > first);
        self.push(Head::new(kind::RUN, self.time, run.next, epoch), &id.to_le_bytes());
    }

    #[inline]
    fn push(&mut self, head: Head, payload: &[u8]) {
        self.frames
            .extend_from_slice(Head { len: (payload.len() as u32).into(), ..head }.as_bytes());
        self.frames.extend_from_slice(payload);
    }
}
