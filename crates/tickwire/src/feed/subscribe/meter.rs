//! What the short path may have to do besides deliver: time a message, filter it, or unpack a batch.

use super::SubscriberEvent;
use super::sequencer::Sequencer;
use crate::clock::Clock;
use crate::feed::Message;
use crate::latency::Recorder;

#[derive(Debug)]
pub(super) struct Meter {
    pub(super) clock: Clock,
    pub(super) recorder: Option<Recorder>,
    /// Whether each message has to be timed or filtered.
    pub(super) is_particular: bool,
    /// Counts packets that were not one delivered message.
    pub(super) detours: usize,
}

impl Meter {
    #[inline]
    pub(super) fn record(&mut self, message: &Message<'_>) {
        if let Some(recorder) = &mut self.recorder
            && let Some(sent) = message.sent
        {
            recorder.record(self.clock.timestamp(self.clock.now()).nanos_since(sent));
        }
    }

    /// Returns whether the message is to be delivered, and times it if so.
    #[inline(always)]
    pub(super) fn passes(&mut self, sequencer: &mut Sequencer, message: &Message<'_>) -> bool {
        let is_wanted = sequencer.wants_key(message.key);
        if is_wanted {
            self.record(message);
        } else {
            sequencer.counters.filtered.add(1);
        }
        is_wanted
    }

    /// Delivers a batch that is next in order and fits `room`. Returns how many events that made.
    #[inline(never)]
    pub(super) fn read_batch(
        &mut self,
        sequencer: &mut Sequencer,
        packet: &[u8],
        room: usize,
        on_event: &mut impl FnMut(SubscriberEvent<'_>),
    ) -> Option<usize> {
        let batch = sequencer.stamp.match_batch(packet, sequencer.tracker.head);
        let mut count = 0;
        for message in batch.filter(|batch| batch.len() <= room)?.messages() {
            sequencer.tracker.head = message.sequence + 1;
            if !self.is_particular || self.passes(sequencer, &message) {
                count += 1;
                on_event(SubscriberEvent::Message(message));
            }
        }
        Some(count)
    }
}
