//! Databento's binary format, DBN, and what its CSV shares with it.

use std::io::{self, BufReader, Read};

use dbn::decode::dbn::fsm::{DbnFsm, ProcessResult};
use dbn::rtype::{MBP_0, MBP_1, MBP_10, SYMBOL_MAPPING, SYSTEM};
use dbn::{
    DBN_VERSION, Mbp1Msg, Mbp10Msg, Publisher, RecordHeader, RecordRef, Schema, TradeMsg,
    TsSymbolMap, UNDEF_ORDER_SIZE, UNDEF_PRICE, Venue, VersionUpgradePolicy,
};
use tickwire::market::{Exchange, Instrument, Level, Price, Tick, TickKind};

use crate::error::Error;
use crate::input::{Input, extend};
use crate::record::Record;
use crate::status::Origin;

/// The most metadata that is read, which holds the symbols of some millions of instruments.
const MAX_METADATA_MIB: u32 = 256;
const PRELUDE_LEN: usize = 8;
/// A record's first byte is its length in these units.
const LENGTH_UNIT: usize = 4;
const TICK_SCHEMAS: &str = "trades, tbbo, mbp-1 or mbp-10";

pub(crate) fn is_dbn(magic: &[u8]) -> bool {
    matches!(magic, [b'D', b'B', b'N', ..b'\t', ..])
}

/// The refusal of a schema.
pub(crate) fn no_ticks_in(schema: &str) -> String {
    format!("Databento's {schema} schema holds no ticks: use {TICK_SCHEMAS}")
}

/// The refusal of a record type, unless it is a tick's.
pub(crate) fn check_rtype(rtype: u8) -> Result<(), String> {
    match rtype {
        MBP_0 | MBP_1 | MBP_10 => Ok(()),
        _ => Err(no_ticks_in(dbn::RType::try_from(rtype).map_or("unknown", |it| it.as_str()))),
    }
}

/// The exchange of one of Databento's publishers.
pub(crate) fn exchange_of(publisher_id: u16) -> Exchange {
    match Publisher::try_from(publisher_id).map(|publisher| publisher.venue()) {
        Ok(Venue::Glbx) => Exchange::CME,
        Ok(Venue::Ifeu | Venue::Ifus | Venue::Ifll | Venue::Ndex) => Exchange::ICE,
        Ok(Venue::Xeur) => Exchange::EUREX,
        _ => Exchange::UNKNOWN,
    }
}

/// The ticks of a DBN stream. It frames the records itself, to see a cut or a bad length.
pub(crate) struct Dbn {
    input: BufReader<Input>,
    block: Vec<u8>,
    decoder: DbnFsm,
    symbols: TsSymbolMap,
    records: u64,
    /// Records of market data that are not ticks.
    passed: u64,
    origin: Origin,
}

impl Dbn {
    pub(crate) fn open(input: Input, origin: Origin) -> Result<Self, Error> {
        let mut input = BufReader::with_capacity(1 << 16, input);
        let (decoder, symbols) = read_head(&mut input, vec![]).map_err(|it| origin.error(it))?;
        Ok(Self { input, block: vec![], decoder, symbols, records: 0, passed: 0, origin })
    }

    /// Hands the decoder one whole record, and says whether there was one.
    fn decode(&mut self) -> io::Result<bool> {
        self.records += 1;
        self.block.clear();
        // No record starts as a file does, so this is the start of a file that was joined on.
        while extend(&mut self.input, &mut self.block, LENGTH_UNIT)? && is_dbn(&self.block) {
            let prelude = std::mem::take(&mut self.block);
            (self.decoder, self.symbols) = read_head(&mut self.input, prelude)?;
        }
        let Some(len) = self.block.first().map(|&units| usize::from(units) * LENGTH_UNIT) else {
            return Ok(false);
        };
        if len < size_of::<RecordHeader>() || !len.is_multiple_of(8) {
            return Err(io::Error::other(format!("it claims {len} bytes, which no record has")));
        }
        extend(&mut self.input, &mut self.block, len)?;
        self.decoder.write_all(&self.block);
        match self.decoder.process() {
            ProcessResult::Record(()) => Ok(true),
            ProcessResult::Err(error) => Err(io::Error::other(error)),
            _ => Err(io::Error::other("it is not whole")),
        }
    }

    pub(crate) fn read(&mut self) -> Result<Option<Record>, Error> {
        while self.decode().or_else(|cause| {
            self.origin.end_at(&format!("record {}", self.records), &cause).map(|()| false)
        })? && let Some(record) = self.decoder.last_record()
        {
            match tick(record, &mut self.symbols, &mut self.origin) {
                Ok(Some(tick)) => return Ok(Some(Record::of_tick(tick))),
                // A live session's symbol mappings and heartbeats are no loss when left out.
                Ok(None) if matches!(record.header().rtype, SYMBOL_MAPPING | SYSTEM) => {}
                Ok(None) => self.passed += 1,
                Err(problem) => {
                    let problem = format!("record {} is damaged: {problem}", self.records);
                    self.origin.skip(self.origin.error(problem))?;
                }
            }
        }
        if let passed @ 1.. = self.passed {
            let note = format!("{passed} records are not {TICK_SCHEMAS}, and were left out");
            self.origin.note_once("passed", note);
        }
        Ok(None)
    }
}

/// Reads the metadata that starts with `head`, and gives the records' decoder and their symbols.
fn read_head(input: &mut impl Read, mut head: Vec<u8>) -> io::Result<(DbnFsm, TsSymbolMap)> {
    extend(input, &mut head, PRELUDE_LEN)?;
    let (version, len) = (head[3], u32::from_le_bytes([head[4], head[5], head[6], head[7]]));
    let refuse = |problem: String| Err(io::Error::other(problem));
    if version > DBN_VERSION {
        return refuse(format!(
            "it is DBN version {version}, and this build reads up to {DBN_VERSION}: upgrade Tickwire"
        ));
    } else if len > MAX_METADATA_MIB << 20 {
        return refuse(format!("its DBN metadata is above the limit of {MAX_METADATA_MIB} MiB"));
    }
    extend(input, &mut head, PRELUDE_LEN + len as usize)?;
    let builder = DbnFsm::builder().upgrade_policy(VersionUpgradePolicy::AsIs);
    let mut decoder = builder.build().map_err(io::Error::other)?;
    decoder.write_all(&head);
    let metadata = match decoder.process() {
        ProcessResult::Metadata(metadata) => metadata,
        ProcessResult::Err(error) => {
            return refuse(format!("its DBN metadata is damaged: {error}"));
        }
        _ => return refuse("its DBN metadata is not whole".into()),
    };
    match metadata.schema {
        // A live recording has no symbols here, and sends them as records.
        None | Some(Schema::Trades | Schema::Tbbo | Schema::Mbp1 | Schema::Mbp10) => {
            Ok((decoder, TsSymbolMap::from_metadata(&metadata).unwrap_or_default()))
        }
        Some(schema) => refuse(no_ticks_in(schema.as_str())),
    }
}

type Problem = Box<dyn std::error::Error>;

/// The tick in a record, or none for another kind of record.
fn tick(
    record: RecordRef,
    symbols: &mut TsSymbolMap,
    origin: &mut Origin,
) -> Result<Option<Tick>, Problem> {
    macro_rules! fields {
        ($type:ty, $it:ident => $levels:expr) => {{
            let $it = record.try_get::<$type>()?;
            (&$it.hd, $it.action, $it.price, $it.size, $it.ts_recv, &$levels[..])
        }};
    }
    let (header, action, price, size, received, levels) = match record.header().rtype {
        MBP_0 => fields!(TradeMsg, it => []),
        MBP_1 => fields!(Mbp1Msg, it => it.levels),
        MBP_10 => fields!(Mbp10Msg, it => it.levels),
        _ => return Ok(symbols.on_record(record).map(|()| None)?),
    };
    // Symbols are mapped by the receive time, and a snapshot's event time can be days older.
    let symbol_at = |time_ns| symbols.get_for_ts(time_ns, header.instrument_id);
    let symbol = symbol_at(received).or_else(|| symbol_at(header.ts_event)).cloned();
    let mut tick = Tick::new(Instrument::new(&symbol.unwrap_or_else(|| {
        origin.note_once("unnamed", "instruments that have no symbol are named by their ids");
        header.instrument_id.to_string()
    }))?);
    tick.received_ns = received.try_into().unwrap_or(0);
    tick.time_ns =
        i64::try_from(header.ts_event).or(received.try_into()).map_err(|_| "it has no time")?;
    tick.exchange = exchange_of(header.publisher_id);
    tick.kind = if levels.is_empty() { TickKind::TRADE } else { TickKind::BOOK };
    if action as u8 == b'T' || levels.is_empty() {
        (tick.last, tick.last_size) = (to_price(price), size);
    }
    for (level, pair) in tick.levels.iter_mut().zip(levels) {
        *level = Level::new(to_price(pair.bid_px), pair.bid_sz, to_price(pair.ask_px), pair.ask_sz);
    }
    clear_undefined_sizes(&mut tick);
    Ok(Some(tick))
}

fn to_price(nanos: i64) -> Price {
    if nanos == UNDEF_PRICE { Price::ABSENT } else { Price::from_nanos(nanos) }
}

pub(crate) fn clear_undefined_sizes(tick: &mut Tick) {
    let book = tick.levels.iter_mut().flat_map(|it| [&mut it.bid_size, &mut it.ask_size]);
    for size in book.chain([&mut tick.last_size]).filter(|size| **size == UNDEF_ORDER_SIZE) {
        *size = 0;
    }
}
