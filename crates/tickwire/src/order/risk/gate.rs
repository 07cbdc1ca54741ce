//! The checks that an order or a replace passes before it goes to the venue.

use std::fmt;

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::control::{RiskControl, Update};
use super::limits::{Bounds, Limits, Quote};
use super::rate::Rate;
use crate::clock::Time;
use crate::market::{Instrument, NewOrder, Offset, Price, Rule, Side};
use crate::order::Position;
use crate::order::book::{Book, Holding, Order, Orders, keenness, rests};

const ONE: u128 = 1_000_000_000;

/// What a team's own rule is asked about. It has passed every built-in rule.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Proposal<'a> {
    /// Who sent it.
    pub session: &'a str,
    /// The order, as it will be if this is a replace.
    pub order: &'a NewOrder,
    /// Whether this is a replace.
    pub is_replace: bool,
    /// What the account holds in the instrument.
    pub position: &'a Position,
    /// Lots in the account's open orders to buy it.
    pub open_to_buy: u64,
    /// Lots in its open orders to sell it.
    pub open_to_sell: u64,
    /// The instrument's reference price, which may be absent.
    pub reference_price: Price,
    /// Its multiplier, which may be absent.
    pub multiplier: Price,
}

pub(crate) struct CustomRule {
    pub(crate) name: &'static str,
    pub(crate) allows: Box<dyn FnMut(&Proposal<'_>) -> bool + Send>,
}

impl fmt::Debug for CustomRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.name.fmt(f)
    }
}

/// A rule, and its reason in words.
pub(crate) type Rejection = (Rule, &'static str);

/// The limits for one account in one instrument, so that an order needs no search for them.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Resolved {
    /// The gate's generation when this was worked out, or 0.
    generation: u64,
    account: usize,
    bounds: Bounds,
    /// The values from the limits, and the place of any live ones.
    quote: Quote,
    live: Option<usize>,
}

#[derive(Debug)]
pub(crate) struct Gate {
    limits: Box<Limits>,
    /// One for each account of `limits`.
    rates: Vec<Rate>,
    live: Vec<Quote>,
    live_index: FxHashMap<Instrument, usize>,
    generation: u64,
    rules: Vec<CustomRule>,
    pub(crate) control: RiskControl,
}

#[inline(always)]
fn require(holds: bool, rule: Rule, reason: &'static str) -> Result<(), Rejection> {
    if holds { Ok(()) } else { Err((rule, reason)) }
}

impl Gate {
    pub(crate) fn new(limits: Limits, rules: Vec<CustomRule>, book: &Book) -> Self {
        let instruments = book.capacity.holdings;
        Self {
            rates: vec![Rate::default(); limits.accounts.len()],
            limits: Box::new(limits),
            live: Vec::with_capacity(4 * instruments),
            live_index: FxHashMap::with_capacity_and_hasher(4 * instruments, FxBuildHasher),
            generation: 1,
            rules,
            control: RiskControl::new(instruments, book.tripped),
        }
    }

    #[inline]
    pub(crate) fn take_updates(&mut self) {
        if !self.control.0.updates.is_empty() {
            self.apply_updates();
        }
    }

    #[cold]
    fn apply_updates(&mut self) {
        for _ in 0..self.control.0.updates.len() {
            match self.control.0.updates.pop() {
                Some(Update::Reference(of, price)) => {
                    self.update(of, |it| it.reference = Some(price))
                }
                Some(Update::Multiplier(of, value)) => {
                    self.update(of, |it| it.multiplier = Some(value))
                }
                Some(Update::Limits(limits)) => {
                    let old =
                        |account| self.limits.accounts.iter().position(|it| it.account == account);
                    let rates =
                        limits.accounts.iter().map(|it| old(it.account).map(|at| self.rates[at]));
                    self.rates = rates.map(Option::unwrap_or_default).collect();
                    (self.limits, self.generation) = (limits, self.generation + 1);
                }
                None => break,
            }
        }
    }

    fn update(&mut self, instrument: Instrument, change: impl FnOnce(&mut Quote)) {
        let at = *self.live_index.entry(instrument).or_insert_with(|| {
            self.generation += 1;
            self.live.push(Quote::default());
            self.live.len() - 1
        });
        change(&mut self.live[at]);
    }

    #[cold]
    fn resolve(&self, held: &Position) -> Option<Resolved> {
        let account = self.limits.accounts.iter().position(|it| it.account == held.account)?;
        let limits = &self.limits.accounts[account];
        let own = limits.instruments.get(&held.instrument).copied().unwrap_or_default();
        Some(Resolved {
            generation: self.generation,
            account,
            bounds: own.or(limits.bounds?),
            quote: self.limits.quotes.get(&held.instrument).copied().unwrap_or_default(),
            live: self.live_index.get(&held.instrument).copied(),
        })
    }

    #[inline(always)]
    pub(crate) fn check_switch(&self) -> Result<(), Rejection> {
        require(!self.control.is_tripped(), Rule::KILL_SWITCH, "the kill switch is tripped")
    }

    /// Checks an order, or the new terms of the order in `replaces`, and counts it if it passes.
    #[inline(always)]
    pub(crate) fn check(
        &mut self,
        (session, terms, replaces): (&str, &NewOrder, Option<&Order>),
        holding: &mut Holding,
        orders: &Orders,
        now: Time,
    ) -> Result<(), Rejection> {
        self.check_switch()?;
        if holding.limits.generation != self.generation {
            let resolved = self.resolve(&holding.position);
            holding.limits = resolved.ok_or((Rule::ACCOUNT, "the account has no limits"))?;
        }
        let Resolved { account, quote, live, .. } = holding.limits;
        let limits = &self.limits.accounts[account];
        let permitted =
            limits.sessions.as_ref().is_none_or(|all| all.iter().any(|it| it == session));
        require(permitted, Rule::ACCOUNT, "the account is not open to this session")?;

        let live = live.map_or_else(Quote::default, |at| self.live[at]);
        let reference_price = live.reference.or(quote.reference).unwrap_or_default();
        let multiplier = live.multiplier.or(quote.multiplier).unwrap_or_default();
        check_terms(&holding.limits.bounds, terms, reference_price, multiplier)?;
        check_holding(terms, replaces, holding, orders)?;

        let rate = &mut self.rates[account];
        let recent = rate.recent(now);
        let slow_enough = limits.orders_per_second.is_none_or(|most| recent < most);
        require(slow_enough, Rule::ORDER_RATE, "the account has reached max_orders_per_second")?;
        for rule in &mut self.rules {
            let [open_to_buy, open_to_sell] = holding.open;
            let proposal = Proposal {
                session,
                order: terms,
                is_replace: replaces.is_some(),
                position: &holding.position,
                open_to_buy,
                open_to_sell,
                reference_price,
                multiplier,
            };
            require((rule.allows)(&proposal), Rule::CUSTOM, rule.name)?;
        }
        rate.add();
        Ok(())
    }
}

/// The limits on one order alone. A limit that is absent or negative lets nothing through.
#[inline(always)]
fn check_terms(
    bounds: &Bounds,
    terms: &NewOrder,
    reference: Price,
    multiplier: Price,
) -> Result<(), Rejection> {
    const NO_REFERENCE: Rejection =
        (Rule::NO_REFERENCE_PRICE, "the instrument has no reference price");
    let small_enough = bounds.order_size.is_none_or(|most| terms.quantity <= most);
    require(small_enough, Rule::ORDER_SIZE, "the quantity is above max_order_size")?;

    if let Some(most) = bounds.notional {
        let multiplier = multiplier.nanos().filter(|&nanos| nanos > 0);
        let multiplier =
            multiplier.ok_or((Rule::NO_MULTIPLIER, "the instrument has no multiplier"))?;
        let size = |price: Price| price.nanos().map(i64::unsigned_abs);
        let own = size(terms.price).max(size(terms.stop_price));
        // Only a buy's limit caps what a lot can trade for, and 0 says nothing of a market order.
        let is_capped = terms.side == Side::BUY && terms.price.nanos().is_some_and(|it| it > 0);
        let market = size(reference).filter(|&nanos| nanos > 0 || own.is_some());
        let price = own.max(market).filter(|_| is_capped || market.is_some());
        let price = price.ok_or(NO_REFERENCE)?;
        // Both sides are in billionths of billionths.
        let worth = (u128::from(price) * multiplier as u128).checked_mul(terms.quantity.into());
        let most = most.nanos().and_then(|nanos| u128::try_from(nanos).ok());
        let fits = worth.zip(most).is_some_and(|(worth, most)| worth <= most.saturating_mul(ONE));
        require(fits, Rule::NOTIONAL, "the order is worth more than max_notional")?;
    }

    if bounds.price_band.is_some() || bounds.price_band_bps.is_some() {
        let reference = reference.nanos().ok_or(NO_REFERENCE)?;
        if let Some(price) = terms.price.nanos() {
            let distance = i128::from(price.abs_diff(reference));
            let within = |band: Price| band.nanos().is_some_and(|band| distance <= band.into());
            let within_bps =
                |bps: u32| distance * 10_000 <= i128::from(reference).abs() * i128::from(bps);
            let fits = bounds.price_band.is_none_or(within)
                && bounds.price_band_bps.is_none_or(within_bps);
            require(fits, Rule::PRICE_BAND, "the price is too far from the reference price")?;
        }
    }
    Ok(())
}

/// The limits that count the position and the other open orders.
#[inline(always)]
fn check_holding(
    terms: &NewOrder,
    replaces: Option<&Order>,
    holding: &mut Holding,
    orders: &Orders,
) -> Result<(), Rejection> {
    let (bounds, held) = (&holding.limits.bounds, &holding.position);
    let side = usize::from(terms.side != Side::BUY);
    let added = terms.quantity.saturating_sub(replaces.map_or(0, |order| order.terms.quantity));
    if let Some(most) = bounds.position.filter(|_| added > 0) {
        let [own, other] =
            if side == 0 { [held.long(), held.short()] } else { [held.short(), held.long()] };
        let base = if terms.offset == Offset::OPEN { own } else { own - other };
        let worst = base + holding.open[side] as i64 + i64::from(added);
        require(worst <= most.into(), Rule::POSITION, "the position could pass max_position")?;
    }
    if let Some(most) = bounds.cancels_per_day.filter(|_| rests(terms)) {
        let spare = holding.cancels.saturating_add(holding.orders + holding.replaces) < most;
        require(
            spare,
            Rule::CANCELS_PER_DAY,
            "cancels and open orders have reached max_cancels_per_day",
        )?;
    }
    let meets = |other: i64| i128::from(keenness(terms, terms.price)) + i128::from(other) >= 0;
    if bounds.self_trade != Some(true) && meets(holding.keenest[1 - side]) {
        let opposite = orders.of(holding).filter(|it| it.side() != side && it.exposure() > 0);
        let keenest = opposite.map(Order::keenness).max().unwrap_or(i64::MIN);
        holding.keenest[1 - side] = keenest;
        require(
            !meets(keenest),
            Rule::SELF_TRADE,
            "it would cross an open order of the same account",
        )?;
    }
    Ok(())
}
