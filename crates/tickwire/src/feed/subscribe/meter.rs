//! Times live messages on their way to the callback.

use crate::clock::{Clock, Time, Timestamp};
use crate::latency::Recorder;

#[derive(Debug)]
pub(super) struct Meter {
    pub(super) clock: Clock,
    pub(super) one_way: Option<Recorder>,
    pub(super) card_to_callback: Option<Recorder>,
}

impl Meter {
    pub(super) fn is_on(&self) -> bool {
        self.one_way.is_some()
    }

    /// The times come by value, so that the caller's message can stay in registers.
    #[inline]
    pub(super) fn record(&mut self, sent: Option<Timestamp>, received: Option<Time>) {
        if let Some(received) = received
            && let Some(recorder) = &mut self.card_to_callback
        {
            recorder.record(self.clock.now().nanos_since(received));
        }
        if let Some(recorder) = &mut self.one_way
            && let Some(sent) = sent
        {
            recorder.record(self.clock.timestamp_now().nanos_since(sent));
        }
    }
}
