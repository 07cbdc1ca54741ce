//! A strategy that reads two feeds and lifts every offer, in one pinned loop.
//!
//! `outside-strategy RUBBER_FEED MEAL_FEED GATEWAY CORE`

use std::collections::VecDeque;

use outside::{QUOTES, Quote};
use tickwire::feed::{Subscriber, SubscriberEvent};
use tickwire::market::{Account, Instrument, NewOrder, Price, ReportKind, Side};
use tickwire::order::{Outcome, Session, SessionEvent};
use tickwire::thread::{self, Idle};
use tickwire::{Error, SendError};
use zerocopy::FromBytes;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<_> = std::env::args().collect();
    let [_, rubber, meal, gateway, core] = &arguments[..] else {
        Err("give two feeds, a gateway and a core")?
    };
    let core = core.parse()?;
    let (rubber, meal) = (Subscriber::open(rubber)?, Subscriber::open(meal)?);
    let session = Session::builder("lifter").guard(rubber.health()).guard(meal.health());
    let strategy = Strategy {
        account: "8001".parse()?,
        session: session.open(gateway)?,
        feeds: [("ru1901".parse()?, rubber), ("m1901".parse()?, meal)],
        unsent: VecDeque::with_capacity(2 * QUOTES as usize),
        tally: Tally::default(),
    };
    // The handles were opened on this thread, and move to the one that spins.
    let tally =
        std::thread::spawn(move || strategy.run(core)).join().expect("the loop panicked")?;
    println!("{tally:?}");
    Ok(())
}

#[derive(Debug, Default)]
struct Tally {
    quotes: u32,
    lost: u64,
    accepted: u32,
    rejected: u32,
    fills: u32,
    spent: i64,
    disconnects: u32,
}

struct Strategy {
    account: Account,
    session: Session,
    feeds: [(Instrument, Subscriber); 2],
    unsent: VecDeque<NewOrder>,
    tally: Tally,
}

impl Strategy {
    fn run(mut self, core: usize) -> Result<Tally, Error> {
        thread::pin(core)?;
        while !self.session.is_ready() || self.feeds.iter().any(|(_, feed)| is_unfit(feed)) {
            self.turn()?;
        }
        println!("ready");
        while self.tally.fills + self.tally.rejected < 2 * QUOTES && self.tally.lost == 0 {
            self.turn()?;
        }
        Ok(self.tally)
    }

    fn turn(&mut self) -> Result<(), Error> {
        let work = self.read_feeds()? + self.read_reports()?;
        while let Some(&order) = self.unsent.front() {
            match self.session.try_send(order) {
                Ok(_) => self.unsent.pop_front(),
                Err(SendError::Full | SendError::Guarded(_) | SendError::Closed) => break,
                Err(error) => return Err(error.into()),
            };
        }
        Idle::Yield.wait(work);
        Ok(())
    }

    fn read_feeds(&mut self) -> Result<usize, Error> {
        let mut work = 0;
        for (instrument, feed) in &mut self.feeds {
            work += feed.poll(16, |event| match event {
                SubscriberEvent::Message(message) if message.payload_type == Quote::TYPE => {
                    let Ok(Quote { ask, lots }) = Quote::read_from_bytes(message.payload) else {
                        return;
                    };
                    let price = Price::from_int(ask);
                    let order = NewOrder::limit(self.account, *instrument, Side::BUY, lots, price);
                    self.unsent.push_back(order);
                    self.tally.quotes += 1;
                }
                SubscriberEvent::Gap { count, .. } => self.tally.lost += count,
                other => eprintln!("{instrument}: {other:?}"),
            })?;
        }
        Ok(work)
    }

    fn read_reports(&mut self) -> Result<usize, Error> {
        let tally = &mut self.tally;
        self.session.poll(16, |event, _| match event {
            SessionEvent::Outcome { outcome: Outcome::Accepted, .. } => tally.accepted += 1,
            SessionEvent::Outcome { outcome: Outcome::Rejected, .. } => tally.rejected += 1,
            SessionEvent::Report { execution, .. } if execution.report.kind == ReportKind::FILL => {
                let (price, lots) = (execution.report.fill_price, execution.report.fill_quantity);
                tally.fills += 1;
                tally.spent += price.nanos().unwrap_or(0) / 1_000_000_000 * i64::from(lots);
            }
            SessionEvent::Report { .. } => {}
            SessionEvent::Disconnected { .. } => tally.disconnects += 1,
            other => eprintln!("{other:?}"),
        })
    }
}

fn is_unfit(feed: &Subscriber) -> bool {
    feed.health().fault().is_some()
}
