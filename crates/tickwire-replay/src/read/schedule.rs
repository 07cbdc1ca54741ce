//! Gives each record a time to be paced and merged by, which a stale record cannot stall.

use std::collections::HashMap;

use crate::ahead::Ahead;
use crate::error::Error;
use crate::record::{Body, Record};
use crate::time::SECOND_NS;

/// Times further apart than this are not one run of trading.
const NEAR_NS: u64 = 120 * SECOND_NS as u64;
/// A recorder starts with a few old rows of each instrument, at most this many.
const STALE_ROWS_EACH: u32 = 3;
/// How many records after a jump are checked for a return to the time before it.
const JUMP_LOOKS: usize = 64;

pub(super) struct Schedule<I> {
    records: Ahead<Record, I>,
    /// The latest pace time, once the start has been found.
    clock_ns: Option<i64>,
    /// How many of the first records are still to come that may be stale.
    opening: usize,
    /// The time of the record that ends the opening.
    opened_ns: i64,
}

impl<I: Iterator<Item = Result<Record, Error>>> Schedule<I> {
    pub(super) fn new(records: I) -> Self {
        Self { records: Ahead::new(records), clock_ns: None, opening: 0, opened_ns: 0 }
    }

    #[inline]
    pub(super) fn next(&mut self) -> Option<Result<Record, Error>> {
        let clock_ns = self.clock_ns.unwrap_or_else(|| self.find_start());
        let mut item = self.records.next();
        if let Some(Ok(record)) = &mut item {
            let stale = if self.opening > 0 {
                self.opening -= 1;
                record.time_ns.abs_diff(self.opened_ns) > NEAR_NS
            } else {
                record.time_ns > clock_ns.saturating_add_unsigned(NEAR_NS)
                    && self.returns(clock_ns, record.time_ns)
            };
            record.pace_ns = if stale { clock_ns } else { clock_ns.max(record.time_ns) };
            self.clock_ns = Some(record.pace_ns);
        }
        item
    }

    /// Finds where trading is under way: an instrument ticks twice in quick succession.
    #[cold]
    fn find_start(&mut self) -> i64 {
        let mut seen = HashMap::new();
        let mut times = Vec::new();
        self.records.find(usize::MAX, |record| {
            times.push(record.time_ns);
            let Body::Tick(tick) = &record.body else { return Some(()) };
            let (before_ns, rows) = seen.entry(tick.key()).or_insert((record.time_ns, 0));
            let running =
                record.time_ns > *before_ns && record.time_ns.abs_diff(*before_ns) <= NEAR_NS;
            (*before_ns, *rows) = (record.time_ns, *rows + 1);
            (running || *rows > STALE_ROWS_EACH).then_some(())
        });
        (self.opening, self.opened_ns) = (times.len(), times.last().copied().unwrap_or_default());
        times.into_iter().find(|time| time.abs_diff(self.opened_ns) <= NEAR_NS).unwrap_or_default()
    }

    /// Whether later records carry on from `clock_ns`, so that `time_ns` is a stray and no break.
    #[cold]
    fn returns(&mut self, clock_ns: i64, time_ns: i64) -> bool {
        let between = clock_ns.saturating_add(1)..time_ns.saturating_sub_unsigned(NEAR_NS);
        self.records.find(JUMP_LOOKS, |it| between.contains(&it.time_ns).then_some(())).is_some()
    }
}
