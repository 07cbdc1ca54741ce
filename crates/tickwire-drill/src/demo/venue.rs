//! The end of an order's way: a paper venue that times each order and checks it against its tick.

use tickwire::clock::{Clock, Time};
use tickwire::latency::Recorder;
use tickwire::market::{Price, Tick};
use tickwire::order::{Answers, PaperVenue, Submission, Venue};

use super::strategy::order_for;
use crate::Schedule;

#[derive(Debug)]
pub(super) struct CheckingVenue<'a> {
    paper: PaperVenue,
    clock: Clock,
    /// The ticks that have been published, and when each was due.
    pub(super) sent: Option<(&'a [Tick], Schedule)>,
    pub(super) tick_to_order: Recorder,
    pub(super) orders: u64,
    /// The sequence of the tick that the last order answered.
    answered: u64,
    /// Whether an order did not match its tick, or came twice or out of order.
    pub(super) saw_wrong_order: bool,
}

impl CheckingVenue<'_> {
    pub(super) fn new() -> Self {
        Self {
            paper: PaperVenue::new(Price::ABSENT, Price::ABSENT, 0),
            clock: Clock::new(),
            sent: None,
            tick_to_order: Recorder::new(),
            orders: 0,
            answered: 0,
            saw_wrong_order: false,
        }
    }

    /// The sequence and due time of the tick that an order names, if the order is right for it.
    fn tick_of(&self, job: &Submission<'_>) -> Option<(u64, Time)> {
        let (ticks, schedule) = self.sent?;
        let sequence = u64::from_le_bytes(job.request.venue_bytes.try_into().ok()?);
        let tick = ticks.get(usize::try_from(sequence.checked_sub(1)?).ok()?)?;
        (*job.order == order_for(tick)).then(|| (sequence, schedule.due(sequence - 1)))
    }
}

impl Venue for CheckingVenue<'_> {
    fn submit(&mut self, job: &Submission<'_>, answers: &mut Answers<'_>) {
        let now = self.clock.now();
        match self.tick_of(job) {
            Some((sequence, due)) if sequence > self.answered => {
                self.tick_to_order.record(now.nanos_since(due));
                (self.answered, self.orders) = (sequence, self.orders + 1);
            }
            _ => self.saw_wrong_order = true,
        }
        self.paper.submit(job, answers);
    }

    fn poll(&mut self, answers: &mut Answers<'_>) {
        self.paper.poll(answers);
    }
}
