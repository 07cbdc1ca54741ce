//! An exchange that outlives the gateway, with a simple model of positions, and its adapter.

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;

use crate::market::{
    Account, Instruction, Instrument, NewOrder, Offset, Price, Side, TimeInForce, TradingDay,
};
use crate::order::{Answer, Answers, Fill, Position, Submission, Venue};
use crate::sim::Network;

/// A session's name and one of its ids.
pub(super) type RequestKey = (String, u64);

pub(super) fn account() -> Account {
    "8001".parse().unwrap()
}

pub(super) fn instrument() -> Instrument {
    "ru1901".parse().unwrap()
}

#[derive(Debug)]
pub(super) struct Resting {
    pub(super) key: RequestKey,
    pub(super) terms: NewOrder,
    pub(super) filled: u32,
    pub(super) is_working: bool,
}

#[derive(Debug)]
pub(super) struct Exchange {
    network: Network,
    pub(super) day: u8,
    /// Every request that the adapter was given, and whether it took effect.
    pub(super) handed: BTreeMap<RequestKey, bool>,
    pub(super) orders: BTreeMap<u128, Resting>,
    /// Each with its day and its order.
    pub(super) fills: Vec<(u8, u128, Fill)>,
    /// Each lot that is held, with the day that it was opened, oldest first.
    lots: Vec<(Side, u8)>,
    inbox: VecDeque<(u128, RequestKey, Instruction)>,
    outbox: VecDeque<Answer<'static>>,
    pub(super) is_logged_in: bool,
    /// The gateway's net position at the last login, from fills alone, until it has been checked.
    pub(super) net_before_listing: Option<i64>,
}

impl Exchange {
    pub(super) fn new(network: &Network) -> Self {
        Self {
            network: network.clone(),
            day: 1,
            handed: BTreeMap::new(),
            orders: BTreeMap::new(),
            fills: vec![],
            lots: vec![],
            inbox: VecDeque::new(),
            outbox: VecDeque::new(),
            is_logged_in: false,
            net_before_listing: None,
        }
    }

    pub(super) fn trading_day(&self) -> TradingDay {
        TradingDay::new(2018, 10, self.day).unwrap()
    }

    pub(super) fn is_quiet(&self) -> bool {
        self.is_logged_in && self.inbox.is_empty() && self.outbox.is_empty()
    }

    pub(super) fn position(&self) -> Position {
        let count = |side, today| {
            self.lots.iter().filter(|lot| lot.0 == side && (lot.1 == self.day) == today).count()
                as u32
        };
        let mut held = Position::new(account(), instrument());
        (held.long_today, held.long_yesterday) = (count(Side::BUY, true), count(Side::BUY, false));
        (held.short_today, held.short_yesterday) =
            (count(Side::SELL, true), count(Side::SELL, false));
        held
    }

    /// Acts on the next request that has arrived.
    pub(super) fn step(&mut self) {
        let Some((reference, key, instruction)) = self.inbox.pop_front() else { return };
        let order = self.orders.get_mut(&reference).filter(|order| order.is_working);
        let (applied, answer) = match (instruction, order) {
            (Instruction::New(_), _) if self.network.chance(0.1) => {
                (false, Answer::rejected(reference, 31, "no funds"))
            }
            (Instruction::New(terms), _) => {
                let order = Resting { key: key.clone(), terms, filled: 0, is_working: true };
                assert!(
                    self.orders.insert(reference, order).is_none(),
                    "a reference was used twice"
                );
                (true, Answer::accepted(reference, (reference as u64).into()))
            }
            (Instruction::Cancel(_), Some(order)) => {
                order.is_working = false;
                (true, Answer::cancelled(reference))
            }
            (Instruction::Replace(to), Some(order)) if to.quantity > order.filled => {
                (order.terms.quantity, order.terms.price) = (to.quantity, to.price);
                (true, Answer::replaced(reference))
            }
            (Instruction::Cancel(_), None) => {
                (false, Answer::cancel_rejected(reference, 26, "too late"))
            }
            _ => (false, Answer::replace_rejected(reference, 26, "too late")),
        };
        self.handed.insert(key, applied);
        self.outbox.push_back(answer);
    }

    /// Fills some of a working order, whether or not the gateway is there to hear of it.
    pub(super) fn trade(&mut self) {
        let working: Vec<_> =
            self.orders.iter().filter(|it| it.1.is_working).map(|it| *it.0).collect();
        let Some(last) = (working.len() as u64).checked_sub(1) else { return };
        let reference = working[self.network.random(0..=last) as usize];
        let order = self.orders.get_mut(&reference).unwrap();
        let lots = self.network.random(1..=u64::from(order.terms.quantity - order.filled)) as u32;
        order.filled += lots;
        order.is_working = order.filled < order.terms.quantity;
        let fill =
            Fill::of(&order.terms, (self.fills.len() as u64).into(), lots, order.terms.price);
        for _ in 0..lots {
            let opposite = |lot: &(Side, u8)| lot.0 != fill.side;
            let closes = match fill.offset {
                Offset::OPEN => None,
                Offset::CLOSE_TODAY => self.lots.iter().rposition(opposite),
                _ => self.lots.iter().position(opposite),
            };
            match closes {
                Some(at) => _ = self.lots.remove(at),
                None => self.lots.push((fill.side, self.day)),
            }
        }
        self.fills.push((self.day, reference, fill));
        let copies = if self.network.chance(0.2) { 2 } else { 1 };
        self.outbox.extend(vec![Answer::fill(reference, fill); copies]);
    }

    /// Someone enters an order at the broker's own screen.
    pub(super) fn place_by_hand(&mut self) {
        let reference = 1 << 100 | self.orders.len() as u128;
        let terms = NewOrder::limit(account(), instrument(), Side::SELL, 3, Price::from_int(200));
        self.orders.insert(
            reference,
            Resting { key: (String::new(), 0), terms, filled: 0, is_working: true },
        );
        self.outbox.push_back(Answer::working(reference, terms, 0, 7.into()));
    }

    /// The adapter's connection ends. Some requests on their way arrive, and no answer does.
    pub(super) fn hang_up(&mut self) {
        while self.network.chance(0.6) {
            self.step();
        }
        self.inbox.clear();
        self.outbox = [Answer::down()].into();
        self.is_logged_in = false;
    }

    pub(super) fn roll(&mut self) {
        self.day += 1;
        for order in self.orders.values_mut() {
            order.is_working &= order.terms.time_in_force == TimeInForce::GOOD_TILL_CANCEL;
        }
    }

    fn log_in(&mut self, answers: &mut Answers<'_>) {
        self.outbox.clear();
        self.inbox.clear();
        answers.give(Answer::down());
        // The listing comes before the fills that it includes, which must not count twice.
        for (&reference, order) in self.orders.iter().filter(|it| it.1.is_working) {
            answers.give(Answer::working(
                reference,
                order.terms,
                order.filled,
                (reference as u64).into(),
            ));
        }
        answers.give(Answer::position(self.position()));
        for &(_, reference, fill) in self.fills.iter().filter(|fill| fill.0 + 1 >= self.day) {
            answers.give(Answer::fill(reference, fill));
        }
        let doubts: Vec<_> =
            answers.open_orders().filter(|it| it.in_doubt).map(|it| it.reference).collect();
        for reference in doubts {
            match self.orders.get(&reference) {
                None => answers.give(Answer::not_received(reference)),
                Some(order) if !order.is_working => answers.give(Answer::cancelled(reference)),
                Some(_) => {}
            }
        }
        self.net_before_listing = answers.positions().map(|held| held.net()).sum::<i64>().into();
        answers.give(Answer::ready());
        self.is_logged_in = true;
    }
}

pub(super) struct Adapter(pub(super) Rc<RefCell<Exchange>>);

impl Venue for Adapter {
    fn submit(&mut self, job: &Submission<'_>, answers: &mut Answers<'_>) {
        let mut exchange = self.0.borrow_mut();
        let key = (job.session.to_owned(), job.id);
        let is_first = exchange.handed.insert(key.clone(), false).is_none();
        assert!(is_first || job.id == 0, "{key:?} was handed to the venue, and so used twice");
        if exchange.is_logged_in {
            exchange.inbox.push_back((job.reference, key, job.request.instruction));
        } else {
            answers.give(job.refusal(-1, "not logged in"));
        }
    }

    fn poll(&mut self, answers: &mut Answers<'_>) {
        let mut exchange = self.0.borrow_mut();
        while exchange.network.chance(0.7)
            && let Some(answer) = exchange.outbox.pop_front()
        {
            answers.give(answer);
        }
        if !exchange.is_logged_in && exchange.network.chance(0.2) {
            exchange.log_in(answers);
        }
    }
}
