//! The strategy's side: one order for each tick.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use tickwire::SendError;
use tickwire::clock::Clock;
use tickwire::feed::{Start, Subscriber, SubscriberEvent};
use tickwire::market::{Account, NewOrder, Price, Request, Side, Tick};
use tickwire::order::{Client, ClientEvent};
use tickwire::thread::Idle;

use super::stalls::{StallMeter, Stalls};
use crate::report::Series;
use crate::{Error, connect};

/// What the strategy saw.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct StrategyTotals {
    /// Ticks delivered.
    pub delivered: u64,
    /// Ticks reported lost.
    pub lost: u64,
    /// Orders that were answered.
    pub reports: u64,
    /// When its loop did not run.
    pub stalls: Stalls,
}

/// Joins the bid, or else the last price.
pub(super) fn limit_price(tick: &Tick) -> Price {
    let bid = tick.levels[0].bid;
    if bid.is_absent() { tick.last } else { bid }
}

/// Reads a feed to its end, and sends an order for each tick.
#[derive(Debug)]
pub struct Strategy {
    subscriber: Subscriber,
    client: Client,
    /// An order that is waiting for room, and its tick's sequence.
    unsent: Option<(NewOrder, u64)>,
}

impl Strategy {
    /// Subscribes first and then dials, so that the exchange starts only once it can be heard.
    ///
    /// # Errors
    /// Either endpoint cannot be opened.
    pub fn open(feed: &str, orders: &str) -> Result<Self, Error> {
        let subscriber = Subscriber::builder().start(Start::Beginning).open(feed)?;
        Ok(Self { subscriber, client: Client::open(orders)?, unsent: None })
    }

    /// What it measures.
    pub fn series(&self) -> Vec<Series> {
        let (feed, orders) = (self.subscriber.monitor(), self.client.monitor());
        vec![
            Series::new("feed_one_way", move || feed.latency()),
            Series::new("order_round_trip", move || orders.latency()),
        ]
    }

    /// Trades until the feed has ended and every order is answered, or `stop` is raised.
    pub(super) fn run(mut self, idle: Idle, stop: &AtomicBool) -> Result<StrategyTotals, Error> {
        let (mut reports, mut fault) = (0, None);
        connect(&mut self.client, stop)?;
        let mut meter = StallMeter::start(Clock::new());
        while !self.is_done() && fault.is_none() && !stop.load(Relaxed) {
            meter.turn();
            let ticks = self.trade()?;
            let answers = self.client.poll(16, |event, _| match event {
                ClientEvent::Response { .. } => reports += 1,
                other => fault = fault.take().or(Error::from_event(other)),
            })?;
            idle.wait(ticks + answers);
        }
        let feed = self.subscriber.monitor().counters();
        let totals = StrategyTotals {
            delivered: feed.delivered,
            lost: feed.lost,
            reports,
            stalls: meter.finish(),
        };
        fault.filter(|_| !stop.load(Relaxed)).map_or(Ok(totals), Err)
    }

    fn is_done(&self) -> bool {
        self.subscriber.has_ended() && self.unsent.is_none() && self.client.in_flight() == 0
    }

    /// Reads one tick unless an order is still waiting, so back-pressure needs no queue.
    fn trade(&mut self) -> Result<usize, Error> {
        let events = self.subscriber.poll(usize::from(self.unsent.is_none()), |event| {
            if let SubscriberEvent::Message(message) = event
                && let Ok(tick) = Tick::decode(message.payload)
            {
                let (account, price) = (Account::default(), limit_price(&tick));
                let order = NewOrder::limit(account, tick.instrument, Side::BUY, 1, price);
                self.unsent = Some((order, message.sequence));
            }
        })?;
        if let Some((order, sequence)) = self.unsent {
            let sequence = sequence.to_le_bytes();
            let request = Request::from(order).with_venue_bytes(&sequence);
            match self.client.try_request_with(request.encoded_len(), |buffer| {
                request.encode(buffer);
            }) {
                Ok(_) => self.unsent = None,
                Err(SendError::Full | SendError::Closed) => {}
                Err(other) => return Err(Error::send(other)),
            }
        }
        Ok(events)
    }
}
