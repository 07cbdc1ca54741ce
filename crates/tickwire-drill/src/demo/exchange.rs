//! The exchange's side: a paced feed, and a gateway that accepts every order.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tickwire::SendError;
use tickwire::clock::{Clock, Time};
use tickwire::feed::{Publisher, Tag};
use tickwire::latency::Recorder;
use tickwire::market::{Execution, Instruction, Report, ReportKind, Request, Tick};
use tickwire::order::{Server, ServerEvent};
use tickwire::thread::Idle;

use super::stalls::{StallMeter, Stalls};
use super::strategy::limit_price;
use crate::report::Series;
use crate::{Error, PEER_LIMIT, Schedule};

/// What the exchange did.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct ExchangeTotals {
    /// Ticks published.
    pub ticks: u64,
    /// Orders accepted. Each was checked against its tick.
    pub orders: u64,
    /// When its loop did not run.
    pub stalls: Stalls,
}

/// Publishes ticks once a strategy has connected, and serves its orders until it leaves.
#[derive(Debug)]
pub struct Exchange {
    publisher: Publisher,
    server: Server,
    clock: Clock,
    tick_to_order: Recorder,
    totals: ExchangeTotals,
    /// The sequence of the tick that the last order answered.
    answered: u64,
    /// How long the strategy may take to leave once the feed has ended.
    leaving_time: Duration,
}

impl Exchange {
    /// Opens the feed and the gateway.
    ///
    /// # Errors
    /// Either cannot be opened.
    pub fn open(feed: &str, orders: &str) -> Result<Self, Error> {
        Ok(Self {
            publisher: Publisher::open(feed)?,
            server: Server::open(orders)?,
            clock: Clock::new(),
            tick_to_order: Recorder::new(),
            totals: ExchangeTotals { ticks: 0, orders: 0, stalls: Stalls::default() },
            answered: 0,
            leaving_time: PEER_LIMIT,
        })
    }

    /// What it measures.
    pub fn series(&self) -> Vec<Series> {
        let reader = self.tick_to_order.reader();
        vec![Series::new("tick_to_order", move || reader.snapshot())]
    }

    /// Sends `ticks` at `rate` a second. Raising `stop` ends the feed early.
    pub(super) fn run(
        mut self,
        ticks: &[Tick],
        rate: f64,
        idle: Idle,
        stop: &AtomicBool,
    ) -> Result<ExchangeTotals, Error> {
        let stopped = || stop.load(Relaxed);
        let limit = self.clock.now() + PEER_LIMIT;
        while self.server.clients() == 0 && !stopped() {
            if self.clock.now() > limit {
                return Err(Error::Peer(format!("no strategy connected within {PEER_LIMIT:?}")));
            }
            Idle::Yield.wait(self.serve(ticks, None)?);
        }
        // The head start lets the strategy get into its loop.
        let start = self.clock.now() + Duration::from_millis(50);
        let (schedule, mut meter) = (Schedule::new(start, rate), StallMeter::start(Clock::new()));
        while let Some(tick) = ticks.get(self.totals.ticks as usize).filter(|_| !stopped()) {
            if self.server.clients() == 0 {
                return Err(Error::Peer("the strategy left before the last tick".to_owned()));
            }
            meter.turn();
            self.publish(tick, schedule.due(self.totals.ticks))?;
            idle.wait(self.serve(ticks, Some(schedule))?);
        }
        self.publisher.end();
        let limit = self.clock.now() + self.leaving_time;
        while self.server.clients() > 0 && !stopped() {
            if self.clock.now() > limit {
                let ExchangeTotals { ticks, orders, .. } = self.totals;
                return Err(Error::Peer(format!(
                    "the strategy answered {orders} of {ticks} ticks and has not seen the feed end: \
                     check that the feed reaches it"
                )));
            }
            meter.turn();
            idle.wait(self.serve(ticks, Some(schedule))?);
        }
        self.totals.stalls = meter.finish();
        self.publisher.close()?;
        Ok(self.totals)
    }

    fn publish(&mut self, tick: &Tick, due: Time) -> Result<(), Error> {
        if self.clock.now() >= due {
            let tag = Tag::new(Tick::PAYLOAD_TYPE, tick.key()).with_due(due);
            match self.publisher.try_publish(tag, tick.encode()) {
                Ok(_) => self.totals.ticks += 1,
                Err(SendError::Full) => {}
                Err(other) => return Err(Error::send(other)),
            }
        }
        Ok(())
    }

    fn serve(&mut self, ticks: &[Tick], schedule: Option<Schedule>) -> Result<usize, Error> {
        let mut fault = None;
        let served = self.server.poll(16, |event, responder| {
            let ServerEvent::Request { ticket, payload, .. } = event else { return };
            let now = self.clock.now();
            let sent = &ticks[..self.totals.ticks as usize];
            let checked = accept(payload, ticket.id(), sent).filter(|&(it, _)| it > self.answered);
            let Some(((sequence, report), schedule)) = checked.zip(schedule) else {
                let problem = "an order does not match its tick, or came twice or out of order";
                return fault = Some(Error::Peer(problem.to_owned()));
            };
            let report = Execution::from(report);
            let replied = responder.try_reply_with(ticket, report.encoded_len(), |buffer| {
                report.encode(buffer);
            });
            fault = fault.take().or(replied.err().map(Error::send));
            self.tick_to_order.record(now.nanos_since(schedule.due(sequence - 1)));
            self.answered = sequence;
            self.totals.orders += 1;
        })?;
        self.publisher.poll(16, |_| {})?;
        fault.map_or(Ok(served), Err)
    }
}

/// The sequence of the tick that an order answers, and its report, if the two agree.
fn accept(payload: &[u8], id: u64, ticks: &[Tick]) -> Option<(u64, Report)> {
    let request = Request::decode(payload).ok()??;
    let Instruction::New(order) = request.instruction else { return None };
    let sequence = u64::from_le_bytes(request.venue_bytes.try_into().ok()?);
    let tick = ticks.get(usize::try_from(sequence.checked_sub(1)?).ok()?)?;
    let agrees = order.instrument == tick.instrument && order.price == limit_price(tick);
    agrees.then(|| (sequence, Report::new(ReportKind::ACCEPTED, id, &order)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::demo::{Placement, Strategy, run};

    #[test]
    fn a_strategy_that_the_feed_does_not_reach_fails_the_run() {
        let url = format!("shm://drill-test-{}", std::process::id());
        let exchange =
            Exchange { leaving_time: Duration::ZERO, ..Exchange::open(&url, &url).unwrap() };
        let deaf = Strategy::open(&format!("{url}-other"), &url).unwrap();
        let (ticks, placement) = ([Tick::default(); 3], Placement::new(None, Idle::Yield));
        let ran = run(Some(exchange), Some(deaf), &ticks, 1e3, placement, &AtomicBool::new(false));
        assert!(ran.unwrap_err().to_string().contains("answered 0 of 3 ticks"));
    }
}
