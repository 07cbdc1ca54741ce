//! A client that trades at random, and keeps a record that outlives its crashes.

use std::collections::BTreeMap;

use super::exchange::{Dialect, Exchange, OUTRIGHTS, SPREAD, order, signed};
use crate::market::{
    CancelOrder, Instruction, Offset, ReplaceOrder, Report, ReportKind, Request, Side, TimeInForce,
};
use crate::order::{Outcome, Session, SessionEvent};
use crate::sim::{Host, Network, SimConnector};

#[derive(Debug, Default)]
struct Record {
    sent: BTreeMap<u64, (Instruction, Option<Outcome>)>,
    sequence: u64,
    /// The sequence of the last state on this connection.
    stated: u64,
    /// Fills and busts, by sequence.
    trades: BTreeMap<u64, Report>,
}

pub(super) struct Strategy {
    name: &'static str,
    /// Whether it restarts from its own last sequence, rather than from the gateway's record of it.
    keeps_sequence: bool,
    pub(super) host: Host,
    session: Session<SimConnector>,
    record: Record,
}

fn open(network: &Network, host: &Host, name: &str, after: Option<u64>) -> Session<SimConnector> {
    let options = Session::builder(name).clock(network.clock()).latency(false);
    let options = match after {
        Some(sequence) => options.resume_after(sequence),
        None => options.cancel_on_disconnect(true),
    };
    options.over(host.dial("gateway")).unwrap()
}

impl Strategy {
    pub(super) fn new(network: &Network, name: &'static str, keeps_sequence: bool) -> Self {
        let host = network.host();
        let session = open(network, &host, name, keeps_sequence.then_some(0));
        Self { name, keeps_sequence, host, session, record: Record::default() }
    }

    pub(super) fn crash(&mut self, network: &Network) {
        self.host.kill();
        self.record.stated = 0;
        let after = self.keeps_sequence.then_some(self.record.sequence);
        self.session = open(network, &self.host, self.name, after);
    }

    pub(super) fn is_ready(&self) -> bool {
        self.session.is_ready()
    }

    pub(super) fn is_settled(&self) -> bool {
        self.is_ready() && self.record.sent.values().all(|sent| sent.1.is_some())
    }

    /// Sends an order, or a cancel or replace of a recent one. Returns whether it could.
    pub(super) fn send(&mut self, network: &Network, dialect: Dialect) -> bool {
        let quantity = network.random(1..=6) as u32;
        let orders = self.record.sent.iter().rev().filter_map(|(id, sent)| match sent.0 {
            Instruction::New(order) => Some((*id, order.price)),
            _ => None,
        });
        let request =
            match (network.random(0..=4), orders.take(network.random(1..=2) as usize).last()) {
                (0, Some((id, _))) => Request::from(CancelOrder::new(id)),
                (1, Some((id, price))) => ReplaceOrder::new(id, quantity, price).into(),
                _ => {
                    let side = if network.chance(0.6) { Side::BUY } else { Side::SELL };
                    let name = [OUTRIGHTS[0], OUTRIGHTS[0], OUTRIGHTS[2], SPREAD]
                        [network.random(0..=3) as usize];
                    let mut order = order(name, side, quantity);
                    if dialect == Dialect::Ctp {
                        order.offset = match side {
                            Side::SELL if network.chance(0.6) => {
                                [Offset::CLOSE, Offset::CLOSE_TODAY][network.random(0..=1) as usize]
                            }
                            _ => Offset::OPEN,
                        };
                        order.quantity = if order.offset == Offset::OPEN { quantity } else { 1 };
                    }
                    if network.chance(0.3) {
                        order.time_in_force = TimeInForce::GOOD_TILL_CANCEL;
                    }
                    order.into()
                }
            };
        let Ok(id) = self.session.try_send(request) else { return false };
        assert!(
            self.record.sent.insert(id, (request.instruction, None)).is_none(),
            "id {id} was used twice"
        );
        true
    }

    /// Takes one event. Returns whether there was one.
    pub(super) fn poll(&mut self, was_lossy: bool) -> bool {
        let Record { sent, sequence: last, stated, trades } = &mut self.record;
        let polled = self.session.poll(1, |event, _| match event {
            SessionEvent::Outcome { id, outcome, earlier } => {
                let first = &mut sent.get_mut(&id).expect("an outcome is for a request").1;
                // A crash may come between an outcome and the keeping of its sequence.
                let is_echo = earlier && (*first == Some(outcome) || was_lossy);
                assert!(first.is_none() || is_echo, "{id} is {outcome:?} after {first:?}");
                first.get_or_insert(outcome);
            }
            SessionEvent::Unused { ids, outcome } => {
                sent.range_mut(ids).for_each(|(_, sent)| _ = sent.1.get_or_insert(outcome));
            }
            SessionEvent::Report { sequence, execution } => {
                assert!(sequence > *last || !self.keeps_sequence, "report {sequence} came again");
                assert!(
                    sequence > *stated || sequence == *last,
                    "report {sequence} was in a state"
                );
                *last = sequence;
                if matches!(execution.report.kind, ReportKind::FILL | ReportKind::BUSTED) {
                    trades.insert(sequence, execution.report);
                }
            }
            SessionEvent::State(state) => {
                assert!(state.sequence >= *last, "a state lacks report {last}");
                *stated = state.sequence;
            }
            SessionEvent::Disconnected { .. } => *stated = 0,
            SessionEvent::Ready { .. } | SessionEvent::VenueDown | SessionEvent::VenueReady => {}
        });
        polled.unwrap_or_else(|error| panic!("{error}")) > 0
    }

    /// Checks each outcome against what the exchange saw. Returns how many orders and replaces
    /// were in doubt.
    pub(super) fn check(&self, exchange: &Exchange, was_lossy: bool) -> usize {
        let key = |id| (self.name.to_owned(), id);
        let mut in_doubt = 0;
        for (&id, &(instruction, outcome)) in &self.record.sent {
            let (outcome, applied) = (outcome.unwrap(), exchange.handed.get(&key(id)).copied());
            let is_true = match (outcome, instruction) {
                (Outcome::Accepted, Instruction::Cancel(cancel)) => !exchange
                    .orders
                    .values()
                    .any(|it| it.key == key(cancel.order_id) && it.is_working),
                (Outcome::Accepted, _) => applied == Some(true),
                (Outcome::Rejected, _) => applied != Some(true),
                (Outcome::NotApplied, _) => applied.is_none(),
                (Outcome::InDoubt, _) => true,
            };
            assert!(is_true, "{outcome:?} is untrue of {} {id}: {instruction:?}", self.name);
            in_doubt += usize::from(
                outcome == Outcome::InDoubt && !matches!(instruction, Instruction::Cancel(_)),
            );
        }
        if !was_lossy {
            self.check_trades(exchange);
        }
        in_doubt
    }

    /// What it has heard adds up, for each trade id of each order, to what stands at the exchange.
    fn check_trades(&self, exchange: &Exchange) {
        let mut lots = BTreeMap::new();
        for (reference, fill, _) in &exchange.fills {
            let (name, id) = &exchange.orders[reference].key;
            if name == self.name {
                *lots.entry((*id, fill.instrument, fill.trade_id)).or_insert(0) +=
                    signed(fill.side, fill.quantity);
            }
        }
        for it in self.record.trades.values() {
            let heard = signed(it.side, it.fill_quantity)
                * if it.kind == ReportKind::FILL { 1 } else { -1 };
            *lots.entry((it.order_id, it.instrument, it.trade_id)).or_insert(0) -= heard;
        }
        lots.retain(|_, unheard| *unheard != 0);
        assert!(lots.is_empty(), "each fill counts once, but {} is out by {lots:?}", self.name);
    }
}
