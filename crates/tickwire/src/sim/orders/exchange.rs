//! An exchange that outlives the gateway, and is as awkward as real ones are.
//!
//! It fills spreads leg by leg, ends an order before it gives the order's fills, repeats itself,
//! starts its trade ids again for each exchange, side and day, and refuses cancels for a while.
//! Its model of positions is a list of single lots, which shares no code with the gateway's.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use crate::clock::Time;
use crate::market::{
    self, Account, Instruction, Instrument, NewOrder, Offset, Price, Side, TimeInForce, TradingDay,
};
use crate::order::{Answer, Fill, Position};
use crate::sim::Network;

/// A session's name and one of its ids.
pub(super) type RequestKey = (String, u64);

pub(super) const OUTRIGHTS: [&str; 3] = ["ru1901", "ru1905", "IF1812"];
pub(super) const SPREAD: &str = "SP ru1901&ru1905";

pub(super) fn account() -> Account {
    "8001".parse().unwrap()
}

pub(super) fn order(name: &str, side: Side, quantity: u32) -> NewOrder {
    let price = Price::from_int(if side == Side::BUY { 90 } else { 110 });
    let mut order = NewOrder::limit(account(), name.parse().unwrap(), side, quantity, price);
    order.exchange =
        if name == "IF1812" { market::Exchange::CFFEX } else { market::Exchange::SHFE };
    order
}

pub(super) fn opposite(side: Side) -> Side {
    if side == Side::BUY { Side::SELL } else { Side::BUY }
}

pub(super) fn signed(side: Side, lots: u32) -> i64 {
    i64::from(lots) * if side == Side::BUY { 1 } else { -1 }
}

/// The instruments that an order trades, each with its side.
pub(super) fn legs(terms: &NewOrder) -> Vec<(Instrument, Side)> {
    if terms.instrument.as_str() != SPREAD {
        return vec![(terms.instrument, terms.side)];
    }
    vec![
        (OUTRIGHTS[0].parse().unwrap(), terms.side),
        (OUTRIGHTS[1].parse().unwrap(), opposite(terms.side)),
    ]
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Dialect {
    /// It holds long and short lots apart. A login lists orders and positions, and replays fills.
    Ctp,
    /// It nets positions, and busts and corrects trades. It lists nothing, and resends messages.
    Fix,
}

#[derive(Debug)]
pub(super) struct Resting {
    pub(super) key: RequestKey,
    pub(super) terms: NewOrder,
    pub(super) filled: u32,
    pub(super) is_working: bool,
    last_replaced: Option<Answer<'static>>,
}

impl Resting {
    pub(super) fn status(&self, reference: u128) -> Answer<'static> {
        match self.is_working {
            true => Answer::working(reference, self.terms, self.filled, (reference as u64).into()),
            false => Answer::cancelled(reference).with_filled(self.filled),
        }
    }
}

/// A request on its way to the exchange.
#[derive(Debug)]
pub(super) struct Incoming {
    pub(super) reference: u128,
    pub(super) sequence: u64,
    pub(super) key: RequestKey,
    pub(super) instruction: Instruction,
    /// The order as it will be if the request succeeds.
    pub(super) terms: NewOrder,
}

#[derive(Debug)]
pub(super) struct Exchange {
    pub(super) network: Network,
    pub(super) dialect: Dialect,
    day: u8,
    /// Every request that the adapter was given, and whether it took effect.
    pub(super) handed: BTreeMap<RequestKey, bool>,
    pub(super) orders: BTreeMap<u128, Resting>,
    /// Each trade that stands, with its order and whether it may still be busted.
    pub(super) fills: Vec<(u128, Fill, bool)>,
    trade_ids: BTreeMap<(u8, u8, u8), u64>,
    /// Each lot that is held, with the day that it was opened, oldest first.
    lots: Vec<(Instrument, Side, u8)>,
    pub(super) inbox: VecDeque<Incoming>,
    /// All that it has said, each with the time before which it does not arrive.
    pub(super) messages: Vec<(Time, Answer<'static>)>,
    /// How many messages it takes to know of all that no order of the gateway's explains.
    pub(super) surprises: usize,
    pub(super) has_busted: bool,
    pub(super) auction_ends: Time,
}

impl Exchange {
    pub(super) fn new(network: &Network, dialect: Dialect) -> Self {
        let mut exchange = Self {
            network: network.clone(),
            dialect,
            day: 1,
            handed: BTreeMap::new(),
            orders: BTreeMap::new(),
            fills: vec![],
            trade_ids: BTreeMap::new(),
            lots: vec![],
            inbox: VecDeque::new(),
            messages: vec![],
            surprises: 0,
            has_busted: false,
            auction_ends: Time::ZERO,
        };
        exchange.say(Answer::trading_day(exchange.trading_day()));
        exchange
    }

    pub(super) fn trading_day(&self) -> TradingDay {
        TradingDay::new(2018, 10, self.day).unwrap()
    }

    fn say(&mut self, answer: Answer<'static>) {
        self.messages.push((Time::ZERO, answer));
    }

    /// Its positions as one row for each lot, which is the most rows that there could be.
    pub(super) fn rows(&self) -> impl Iterator<Item = Position> {
        self.lots.iter().map(|&(instrument, side, day)| {
            let mut row = Position::new(account(), instrument);
            *match (side, day == self.day) {
                (Side::BUY, true) => &mut row.long_today,
                (Side::BUY, false) => &mut row.long_yesterday,
                (_, true) => &mut row.short_today,
                (_, false) => &mut row.short_yesterday,
            } = 1;
            row
        })
    }

    pub(super) fn position(&self, instrument: Instrument) -> Position {
        self.rows().filter(|row| row.instrument == instrument).fold(
            Position::new(account(), instrument),
            |mut sum, row| {
                (sum.long_today, sum.long_yesterday) =
                    (sum.long_today + row.long_today, sum.long_yesterday + row.long_yesterday);
                (sum.short_today, sum.short_yesterday) =
                    (sum.short_today + row.short_today, sum.short_yesterday + row.short_yesterday);
                sum
            },
        )
    }

    /// The most lots that could be held on one side, if all that works or is on its way filled.
    pub(super) fn worst_position(&self, instrument: Instrument, side: Side) -> i64 {
        let mut open = BTreeMap::new();
        let coming =
            self.inbox.iter().filter(|it| !matches!(it.instruction, Instruction::Cancel(_)));
        let working = self
            .orders
            .iter()
            .filter(|it| it.1.is_working)
            .map(|(reference, it)| (*reference, it.terms));
        for (reference, terms) in working.chain(coming.map(|it| (it.reference, it.terms))) {
            let known = self.orders.get(&reference);
            if known.is_none_or(|it| it.is_working) && legs(&terms).contains(&(instrument, side)) {
                let lots = open.entry(reference).or_insert(0);
                *lots = terms.quantity.saturating_sub(known.map_or(0, |it| it.filled)).max(*lots);
            }
        }
        self.position(instrument).net() * signed(side, 1) + i64::from(open.values().sum::<u32>())
    }

    /// Acts on the next request that has arrived.
    pub(super) fn step(&mut self) {
        let Some(Incoming { reference, sequence, key, instruction, terms }) =
            self.inbox.pop_front()
        else {
            return;
        };
        let applied = match instruction {
            Instruction::New(_) => self.place(reference, key.clone(), terms),
            Instruction::Cancel(_) => self.cancel(reference, sequence),
            Instruction::Replace(_) => self.replace(reference, sequence, terms),
        };
        self.handed.insert(key, applied);
    }

    fn place(&mut self, reference: u128, key: RequestKey, terms: NewOrder) -> bool {
        if self.network.chance(0.1) {
            self.say(Answer::rejected(reference, 31, "no funds"));
            return false;
        }
        self.say(Answer::accepted(reference, (reference as u64).into()));
        self.rest(reference, key, terms);
        true
    }

    fn rest(&mut self, reference: u128, key: RequestKey, terms: NewOrder) {
        let order = Resting { key, terms, filled: 0, is_working: true, last_replaced: None };
        self.say(order.status(reference));
        assert!(self.orders.insert(reference, order).is_none(), "a reference was used twice");
    }

    fn cancel(&mut self, reference: u128, sequence: u64) -> bool {
        let refusal = |reason| Answer::cancel_rejected(reference, 26, reason).for_request(sequence);
        let Some(order) = self.orders.get(&reference).filter(|order| order.is_working) else {
            self.say(refusal("too late"));
            self.say(
                self.orders
                    .get(&reference)
                    .map_or(Answer::not_received(reference), |it| it.status(reference)),
            );
            return false;
        };
        if self.network.now() < self.auction_ends || self.network.chance(0.15) {
            self.say(refusal("throttled"));
            return false;
        }
        let (was_working, open) = (order.status(reference), order.terms.quantity - order.filled);
        let overtaken = if open > 1 && self.network.chance(0.4) {
            self.execute(reference, open - 1)
        } else {
            vec![]
        };
        self.orders.get_mut(&reference).unwrap().is_working = false;
        self.say(self.orders[&reference].status(reference));
        if self.dialect == Dialect::Ctp && self.network.chance(0.3) {
            self.say(was_working);
        }
        let late = self.network.now() + Duration::from_millis(8);
        self.messages.extend(overtaken.into_iter().map(|fill| (late, fill)));
        true
    }

    fn replace(&mut self, reference: u128, sequence: u64, to: NewOrder) -> bool {
        let repeat = self.orders.get(&reference).and_then(|order| order.last_replaced.clone());
        repeat.into_iter().for_each(|answer| self.say(answer));
        let order =
            self.orders.get_mut(&reference).filter(|it| it.is_working && to.quantity > it.filled);
        let Some(order) = order.filter(|_| self.network.chance(0.7)) else {
            self.say(Answer::replace_rejected(reference, 26, "not now").for_request(sequence));
            return false;
        };
        let replaced = Answer::replaced(reference).for_request(sequence);
        (order.terms, order.last_replaced) = (to, Some(replaced.clone()));
        self.say(replaced);
        self.say(self.orders[&reference].status(reference));
        true
    }

    fn pick<T: Copy>(&self, all: &[T]) -> Option<T> {
        Some(all[self.network.random(0..=(all.len() as u64).checked_sub(1)?) as usize])
    }

    /// Fills some of a working order, whether or not the gateway is there to hear of it.
    pub(super) fn trade(&mut self) {
        let working: Vec<_> =
            self.orders.iter().filter(|it| it.1.is_working).map(|it| *it.0).collect();
        let Some(reference) = self.pick(&working) else { return };
        let open = self.orders[&reference].terms.quantity - self.orders[&reference].filled;
        for fill in self.execute(reference, self.network.random(1..=open.into()) as u32) {
            let copies = if self.network.chance(0.2) { 2 } else { 1 };
            self.messages.extend(vec![(Time::ZERO, fill); copies]);
        }
    }

    fn execute(&mut self, reference: u128, lots: u32) -> Vec<Answer<'static>> {
        let order = self.orders.get_mut(&reference).unwrap();
        order.filled += lots;
        order.is_working = order.filled < order.terms.quantity;
        let (terms, filled) = (order.terms, order.filled);
        let fill_leg = |(instrument, side)| {
            let mut fill =
                Fill::of(&terms, self.next_trade_id(terms.exchange, side), lots, terms.price);
            (fill.instrument, fill.side, fill.trading_day) = (instrument, side, self.trading_day());
            self.move_lots(&fill, side, lots);
            self.fills.push((reference, fill, instrument == terms.instrument));
            let states_total = self.dialect == Dialect::Fix && instrument == terms.instrument;
            if states_total {
                Answer::fill(reference, fill).with_filled(filled)
            } else {
                Answer::fill(reference, fill)
            }
        };
        legs(&terms).into_iter().map(fill_leg).collect()
    }

    fn next_trade_id(&mut self, exchange: market::Exchange, side: Side) -> market::TradeId {
        let id = self.trade_ids.entry((exchange.code(), side.code(), self.day)).or_insert(0);
        *id += 1;
        (*id).into()
    }

    fn move_lots(&mut self, fill: &Fill, side: Side, lots: u32) {
        for _ in 0..lots {
            let closable = |lot: &(Instrument, Side, u8)| lot.0 == fill.instrument && lot.1 != side;
            let closes = match (fill.offset, fill.exchange) {
                (Offset::OPEN, _) => None,
                (Offset::CLOSE_TODAY, _) | (_, market::Exchange::CFFEX) => {
                    self.lots.iter().rposition(closable)
                }
                _ => self.lots.iter().position(closable),
            };
            match closes {
                Some(at) => _ = self.lots.remove(at),
                None => self.lots.push((fill.instrument, side, self.day)),
            }
        }
    }

    /// Takes back a trade, or all but one lot of it.
    pub(super) fn bust(&mut self) {
        let standing: Vec<_> = (0..self.fills.len()).filter(|&at| self.fills[at].2).collect();
        let Some(at) = self.pick(&standing).filter(|_| self.dialect == Dialect::Fix) else {
            return;
        };
        let (reference, mut fill, _) = self.fills.remove(at);
        let (original, kept) =
            (fill.trade_id, u32::from(fill.quantity > 1 && self.network.chance(0.6)));
        self.move_lots(&fill, opposite(fill.side), fill.quantity - kept);
        self.orders.get_mut(&reference).unwrap().filled -= fill.quantity - kept;
        fill.quantity = kept;
        if kept == 0 {
            self.say(Answer::busted(reference, fill));
        } else {
            if self.network.chance(0.5) {
                fill.trade_id = format!("C{original}").parse().unwrap();
            }
            self.fills.push((reference, fill, false));
            self.say(Answer::corrected(reference, original, fill));
        }
        (self.surprises, self.has_busted) = (self.messages.len(), true);
    }

    /// Someone enters an order at the broker's own screen.
    pub(super) fn place_by_hand(&mut self) {
        let mut terms = order(OUTRIGHTS[0], Side::SELL, 3);
        terms.offset = if self.dialect == Dialect::Ctp { Offset::OPEN } else { Offset::NET };
        self.rest(1 << 100 | self.orders.len() as u128, (String::new(), 0), terms);
        self.surprises = self.messages.len();
    }

    /// Starts the second trading day, if this is the first.
    pub(super) fn roll(&mut self) {
        if self.day == 1 {
            self.day = 2;
            for (&reference, order) in &mut self.orders {
                if order.is_working && order.terms.time_in_force != TimeInForce::GOOD_TILL_CANCEL {
                    order.is_working = false;
                    self.messages.push((Time::ZERO, Answer::expired(reference)));
                }
            }
            self.say(Answer::trading_day(self.trading_day()));
        }
    }
}
