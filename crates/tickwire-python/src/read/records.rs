//! A reader's records as rows: ticks, other messages and losses.

use std::borrow::Cow;
use std::fmt::Display;
use std::path::PathBuf;

use arrow_array::RecordBatch;
use pyo3::PyResult;
use tickwire::market::{Exchange, Tick, TickKind, TradingStatus};
use tickwire_replay::{Body, Reader, Record};

use super::columns::Columns;
use super::stream::{BATCH_ROWS, Chunk, Chunks};
use crate::error::{Error, OrRaise};

/// A batch ends once it has this many bytes of payloads.
const BATCH_PAYLOAD: usize = 16 << 20;

struct Row {
    /// A captured message that holds a tick is that tick here.
    body: Body,
    captured_ns: Option<i64>,
}

impl Row {
    fn of(record: Record) -> PyResult<Self> {
        let row = match (&record.body, record.time_ns) {
            (Body::Tick(_), _) => Self { body: record.body, captured_ns: None },
            (Body::Message { .. } | Body::Lost { .. }, time_ns) => Self {
                body: record.tick().map_or(record.body, Body::Tick),
                captured_ns: Some(time_ns),
            },
            (other, _) => return Err(Error::new_err(format!("no columns can hold {other:?}"))),
        };
        match row.tick().map(|tick| tick.volume.max(tick.open_interest)) {
            Some(lots) if i64::try_from(lots).is_err() => Err(Error::new_err(format!(
                "a tick has {lots} lots, which is too many for an int64"
            ))),
            _ => Ok(row),
        }
    }

    fn tick(&self) -> Option<&Tick> {
        if let Body::Tick(tick) = &self.body { Some(tick) } else { None }
    }

    /// The tick, unless it is a trade alone, which says nothing of the book.
    fn book(&self) -> Option<&Tick> {
        self.tick().filter(|tick| tick.kind != TickKind::TRADE)
    }

    fn message(&self) -> Option<(u16, u64, &[u8])> {
        let Body::Message { payload_type, key, payload, .. } = &self.body else { return None };
        Some((*payload_type, *key, payload))
    }

    fn lost(&self) -> Option<(u64, u64)> {
        if let Body::Lost { first, count, .. } = self.body { Some((first, count)) } else { None }
    }
}

pub(super) fn chunks(paths: &[PathBuf], mut reader: Reader, depth: usize) -> Chunks {
    let others = if paths.len() > 1 { " and the files merged with it" } else { "" };
    let name = format!("{}{others}", paths[0].display());
    let (status, mut has_loss) = (reader.status(), false);
    Box::new(move || {
        let (mut rows, mut bytes, mut is_last) = (Vec::with_capacity(BATCH_ROWS), 0, false);
        let had_loss = has_loss;
        while rows.len() < BATCH_ROWS && bytes < BATCH_PAYLOAD {
            let Some(record) = reader.next() else {
                is_last = true;
                break;
            };
            let row = Row::of(record.or_raise()?)?;
            bytes += row.message().map_or(0, |(.., payload)| payload.len());
            has_loss |= row.lost().is_some();
            rows.push(row);
        }
        let mut notes = status.take_notes();
        if has_loss && !had_loss {
            notes.push(format!("{name}: the recording lacks messages: see the \"lost\" rows"));
        }
        if is_last && status.skipped() > 0 {
            notes.push(format!("{name}: bad rows that were skipped: {}", status.skipped()));
        }
        Ok(Chunk { build: Box::new(move || batch(&rows, depth)), notes, is_last })
    })
}

/// A code's name, or its number if it has none.
fn code(name: Option<&'static str>, code: impl Display) -> Cow<'static, str> {
    name.map_or_else(|| code.to_string().into(), Cow::Borrowed)
}

fn batch(rows: &[Row], depth: usize) -> PyResult<RecordBatch> {
    let mut columns = Columns::of(rows);
    columns.text("instrument", |row| Some(row.tick()?.instrument.as_str()));
    columns.time("time_ns", |row| row.tick().map(|tick| tick.time_ns).or(row.captured_ns));
    columns.price("last", |row| Some(row.tick()?.last));
    for level in 0..depth {
        let number = if level == 0 { String::new() } else { format!("_{}", level + 1) };
        let name = |field| format!("{field}{number}");
        columns.price(&name("bid"), |row| Some(row.tick()?.levels[level].bid));
        columns.price(&name("ask"), |row| Some(row.tick()?.levels[level].ask));
        columns.count(&name("bid_size"), |row| Some(row.book()?.levels[level].bid_size));
        columns.count(&name("ask_size"), |row| Some(row.book()?.levels[level].ask_size));
    }
    columns.count("last_size", |row| Some(row.tick()?.last_size));
    columns.count("volume", |row| Some(row.tick()?.volume.cast_signed()));
    columns.count("open_interest", |row| Some(row.tick()?.open_interest.cast_signed()));
    columns.text("exchange", |row| {
        let exchange = row.tick()?.exchange;
        (exchange != Exchange::UNKNOWN).then(|| code(exchange.name(), exchange))
    });
    columns.day("trading_day", |row| Some(row.tick()?.trading_day));
    columns.time("received_ns", |row| {
        Some(row.tick()?.received_ns).filter(|&time| time != 0).or(row.captured_ns)
    });
    columns.amount("turnover", |row| Some(row.tick()?.turnover));
    columns.price("previous_settlement", |row| Some(row.tick()?.previous_settlement));
    columns.price("upper_limit", |row| Some(row.tick()?.upper_limit));
    columns.price("lower_limit", |row| Some(row.tick()?.lower_limit));
    columns.text("status", |row| {
        let status = row.tick()?.status;
        (status != TradingStatus::UNKNOWN).then(|| code(status.name(), status))
    });
    columns.text("kind", |row| row.tick().map(|tick| code(tick.kind.name(), tick.kind)));
    columns.text("event", |row| match row.body {
        Body::Tick(_) => Some("tick"),
        Body::Lost { .. } => Some("lost"),
        _ => Some("message"),
    });
    columns.time("captured_ns", |row| row.captured_ns);
    columns.count("payload_type", |row| Some(row.message()?.0));
    columns.id("key", |row| Some(row.message()?.1));
    columns.bytes("payload", |row| Some(row.message()?.2));
    columns.id("first", |row| Some(row.lost()?.0));
    columns.id("count", |row| Some(row.lost()?.1));
    columns.finish()
}
