//! A tick as Python's `Tick`, and back.

use pyo3::prelude::*;
use tickwire::market::{Exchange, Level, Tick, TickKind, TradingDay, TradingStatus};

use crate::arguments::{bad_option, decimal, parse};
use crate::error::Error;
use crate::object::object;

/// The tick in a message's payload.
#[pyfunction]
pub(crate) fn decode_tick<'py>(py: Python<'py>, payload: &[u8]) -> PyResult<Bound<'py, PyAny>> {
    let tick = Tick::decode(payload).map_err(|error| Error::new_err(error.to_string()))?;
    let (best, has_book) = (tick.levels[0], tick.kind != TickKind::TRADE);
    let depth = tick.levels.iter().rposition(|level| !level.is_empty()).unwrap_or(0);
    let deeper = tick.levels[1..=depth].iter().map(|it| {
        object!(Level { bid: it.bid, bid_size: it.bid_size, ask: it.ask, ask_size: it.ask_size })
    });
    object!(Tick {
        instrument: tick.instrument.as_str(),
        time_ns: tick.time_ns,
        last: tick.last,
        bid: best.bid,
        ask: best.ask,
        bid_size: has_book.then_some(best.bid_size),
        ask_size: has_book.then_some(best.ask_size),
        last_size: tick.last_size,
        volume: tick.volume,
        open_interest: tick.open_interest,
        exchange: (tick.exchange != Exchange::UNKNOWN).then(|| tick.exchange.to_string()),
        trading_day: tick.trading_day,
        received_ns: (tick.received_ns != 0).then_some(tick.received_ns),
        turnover: tick.turnover,
        previous_settlement: tick.previous_settlement,
        upper_limit: tick.upper_limit,
        lower_limit: tick.lower_limit,
        status: (tick.status != TradingStatus::UNKNOWN).then(|| tick.status.to_string()),
        kind: tick.kind.to_string(),
        deeper: deeper.collect::<Vec<_>>(),
    })
    .build(py)
}

/// The library's tick for a `Tick`.
pub(crate) fn tick_from(object: &Bound<'_, PyAny>) -> PyResult<Tick> {
    let field = |name| object.getattr(name);
    let text = |name| field(name)?.extract::<Option<String>>();
    let mut tick = Tick::new(parse(&field("instrument")?.extract::<String>()?)?);
    tick.time_ns = field("time_ns")?.extract()?;
    tick.received_ns = field("received_ns")?.extract::<Option<_>>()?.unwrap_or(0);
    tick.last = decimal(Some(&field("last")?))?;
    tick.last_size = field("last_size")?.extract()?;
    tick.volume = field("volume")?.extract()?;
    tick.open_interest = field("open_interest")?.extract()?;
    tick.turnover = decimal(Some(&field("turnover")?))?;
    tick.previous_settlement = decimal(Some(&field("previous_settlement")?))?;
    tick.upper_limit = decimal(Some(&field("upper_limit")?))?;
    tick.lower_limit = decimal(Some(&field("lower_limit")?))?;
    tick.exchange = text("exchange")?.map_or(Ok(Exchange::UNKNOWN), |it| parse(&it))?;
    tick.status = text("status")?.map_or(Ok(TradingStatus::UNKNOWN), |it| parse(&it))?;
    tick.kind = parse(&field("kind")?.extract::<String>()?)?;
    let day = field("trading_day")?;
    tick.trading_day =
        if day.is_none() { TradingDay::UNKNOWN } else { parse(day.str()?.to_str()?)? };
    tick.levels[0] = level_from(object)?;
    for (index, level) in field("deeper")?.try_iter()?.enumerate() {
        let too_deep = || bad_option("deeper", format_args!("a tick has {} levels", Tick::DEPTH));
        *tick.levels.get_mut(1 + index).ok_or_else(too_deep)? = level_from(&level?)?;
    }
    Ok(tick)
}

fn level_from(object: &Bound<'_, PyAny>) -> PyResult<Level> {
    let price = |name| decimal(Some(&object.getattr(name)?));
    let size = |name| object.getattr(name)?.extract::<Option<u32>>().map(|it| it.unwrap_or(0));
    Ok(Level::new(price("bid")?, size("bid_size")?, price("ask")?, size("ask_size")?))
}
