//! Databento's binary format, DBN, and what its CSV shares with it.

use std::collections::HashMap;
use std::io::{BufReader, Read};

use dbn::decode::dbn::fsm::{DbnFsm, ProcessResult};
use dbn::{
    BidAskPair, Mbp1Msg, Mbp10Msg, Publisher, RecordHeader, RecordRef, Schema, TradeMsg,
    TsSymbolMap, UNDEF_ORDER_SIZE, UNDEF_PRICE, Venue, VersionUpgradePolicy,
};
use tickwire::market::{Exchange, Instrument, Level, Price, Tick, TickKind};

use crate::error::Error;
use crate::input::{Filled, Input, fill};
use crate::record::Record;
use crate::status::Origin;

/// The most metadata that is read, which holds the symbols of some millions of instruments.
const MAX_METADATA: usize = 256 << 20;
const PRELUDE_LEN: usize = 8;
/// A record's first byte is its length in these units.
const LENGTH_UNIT: usize = 4;
/// How many instruments' names are kept at hand.
const MAX_CACHED: usize = 100_000;

pub(crate) fn is_dbn(magic: &[u8]) -> bool {
    matches!(magic, [b'D', b'B', b'N', ..b'\t', ..])
}

/// The refusal of a schema.
pub(crate) fn no_ticks_in(schema: &str) -> String {
    format!("Databento's {schema} schema holds no ticks: use trades, tbbo, mbp-1 or mbp-10")
}

/// The refusal of a record type, unless it is a tick's.
pub(crate) fn check_rtype(rtype: u8) -> Result<(), String> {
    if matches!(rtype, dbn::rtype::MBP_0 | dbn::rtype::MBP_1 | dbn::rtype::MBP_10) {
        return Ok(());
    }
    let schema = dbn::RType::try_from(rtype).map_or("unknown", |rtype| rtype.as_str());
    Err(no_ticks_in(schema))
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
    decoder: DbnFsm,
    names: Names,
    records: u64,
    /// Records of market data that are not ticks.
    passed: u64,
    origin: Origin,
}

#[derive(Default)]
struct Names {
    symbols: TsSymbolMap,
    cache: HashMap<u32, Instrument>,
    unnamed: bool,
}

impl Dbn {
    pub(crate) fn open(input: Input, origin: Origin) -> Result<Self, Error> {
        let mut input = BufReader::with_capacity(1 << 16, input);
        let (decoder, symbols) = read_head(&mut input).map_err(|problem| origin.error(problem))?;
        let names = Names { symbols, ..Names::default() };
        Ok(Self { input, decoder, names, records: 0, passed: 0, origin })
    }

    /// Hands the decoder one whole record, and says whether there was one.
    fn decode(&mut self) -> Result<bool, String> {
        let mut bytes = [0; u8::MAX as usize * LENGTH_UNIT];
        let mut filled = fill(&mut self.input, &mut bytes[..LENGTH_UNIT])?;
        // No record starts as a file does, so this is the start of a file that was joined on.
        while filled == Filled::Whole && is_dbn(&bytes) {
            (self.decoder, self.names.symbols) =
                read_head(&mut bytes[..LENGTH_UNIT].chain(&mut self.input))?;
            self.names.cache.clear();
            filled = fill(&mut self.input, &mut bytes[..LENGTH_UNIT])?;
        }
        let len = usize::from(bytes[0]) * LENGTH_UNIT;
        match filled {
            Filled::Empty => return Ok(false),
            Filled::Part => {}
            Filled::Whole if len < size_of::<RecordHeader>() || !len.is_multiple_of(8) => {
                return Err(format!("it claims {len} bytes, which no record has"));
            }
            Filled::Whole => filled = fill(&mut self.input, &mut bytes[LENGTH_UNIT..len])?,
        }
        if filled != Filled::Whole {
            self.origin.note_cut(format_args!("record {}", self.records + 1));
            return Ok(false);
        }
        self.decoder.write_all(&bytes[..len]);
        match self.decoder.process() {
            ProcessResult::Record(()) => Ok(true),
            ProcessResult::Err(error) => Err(error.to_string()),
            _ => Err("it is not whole".into()),
        }
    }

    pub(crate) fn read(&mut self) -> Result<Option<Record>, Error> {
        loop {
            let more = self.decode();
            self.records += 1;
            let number = self.records;
            let broken = |origin: &Origin, problem| {
                origin.error(format_args!("record {number} is damaged: {problem}"))
            };
            let more = more.map_err(|problem| broken(&self.origin, problem))?;
            let Some(record) = self.decoder.last_record().filter(|_| more) else { break };
            match self.names.tick(record) {
                Ok(Some(tick)) => return Ok(Some(Record::of_tick(tick))),
                Ok(None) => self.passed += u64::from(!is_bookkeeping(record)),
                Err(problem) => self.origin.skip(broken(&self.origin, problem))?,
            }
        }
        if self.names.unnamed {
            self.origin.note_once(
                "unnamed",
                "it gives no symbol for some instruments, which are named by their ids",
            );
        }
        if self.passed > 0 {
            let note = format_args!(
                "{} records are not trades, tbbo, mbp-1 or mbp-10, and were left out",
                self.passed
            );
            self.origin.note_once("passed", note);
        }
        Ok(None)
    }
}

/// Whether it is a live session's symbol mapping or heartbeat, which is no loss when left out.
fn is_bookkeeping(record: RecordRef<'_>) -> bool {
    matches!(record.header().rtype, dbn::rtype::SYMBOL_MAPPING | dbn::rtype::SYSTEM)
}

/// Reads a file's metadata, and gives the decoder of its records and their symbols.
fn read_head(input: &mut impl Read) -> Result<(DbnFsm, TsSymbolMap), String> {
    const CUT: &str = "its DBN metadata is cut short: fetch the file again";
    let mut prelude = [0; PRELUDE_LEN];
    if fill(input, &mut prelude)? != Filled::Whole {
        return Err(CUT.into());
    }
    let [_, _, _, version, len @ ..] = prelude;
    let len = u32::from_le_bytes(len) as usize;
    if version > dbn::DBN_VERSION {
        let ours = dbn::DBN_VERSION;
        return Err(format!(
            "it is DBN version {version}, and this build reads up to {ours}: upgrade Tickwire"
        ));
    }
    if len > MAX_METADATA {
        return Err(format!(
            "its DBN metadata of {len} bytes is above the limit of {} MiB",
            MAX_METADATA >> 20
        ));
    }
    let mut bytes = vec![0; PRELUDE_LEN + len];
    bytes[..PRELUDE_LEN].copy_from_slice(&prelude);
    if fill(input, &mut bytes[PRELUDE_LEN..])? != Filled::Whole {
        return Err(CUT.into());
    }
    let builder = DbnFsm::builder().upgrade_policy(VersionUpgradePolicy::AsIs);
    let mut decoder = builder.build().map_err(|error| error.to_string())?;
    decoder.write_all(&bytes);
    let metadata = match decoder.process() {
        ProcessResult::Metadata(metadata) => metadata,
        ProcessResult::Err(error) => return Err(format!("its DBN metadata is damaged: {error}")),
        _ => return Err(CUT.into()),
    };
    match metadata.schema {
        // A live recording has no symbols here, and sends them as records.
        None | Some(Schema::Trades | Schema::Tbbo | Schema::Mbp1 | Schema::Mbp10) => {
            Ok((decoder, TsSymbolMap::from_metadata(&metadata).unwrap_or_default()))
        }
        Some(schema) => Err(no_ticks_in(schema.as_str())),
    }
}

impl Names {
    /// The tick in a record, or none for another kind of record.
    fn tick(&mut self, record: RecordRef<'_>) -> Result<Option<Tick>, String> {
        macro_rules! fields {
            ($type:ty, $message:ident => $levels:expr) => {{
                let $message =
                    record.try_get::<$type>().map_err(|_| "it is too short for its type")?;
                (
                    &$message.hd,
                    $message.action as u8,
                    $message.price,
                    $message.size,
                    $message.ts_recv,
                    $levels,
                )
            }};
        }
        let (header, action, price, size, received, levels): (_, _, _, _, _, &[BidAskPair]) =
            if record.has::<Mbp1Msg>() {
                fields!(Mbp1Msg, message => &message.levels)
            } else if record.has::<Mbp10Msg>() {
                fields!(Mbp10Msg, message => &message.levels)
            } else if record.has::<TradeMsg>() {
                fields!(TradeMsg, message => &[])
            } else {
                return self
                    .symbols
                    .on_record(record)
                    .map(|()| None)
                    .map_err(|error| error.to_string());
            };
        // Symbols are mapped by the receive time, and a snapshot's event time can be days older.
        let mut tick = Tick::new(self.instrument(header.instrument_id, received)?);
        tick.received_ns = received.try_into().unwrap_or(0);
        tick.time_ns =
            i64::try_from(header.ts_event).or(received.try_into()).map_err(|_| "it has no time")?;
        tick.exchange = exchange_of(header.publisher_id);
        tick.kind = if levels.is_empty() { TickKind::TRADE } else { TickKind::BOOK };
        if action == b'T' || tick.kind == TickKind::TRADE {
            (tick.last, tick.last_size) = (to_price(price), to_size(size));
        }
        for (level, pair) in tick.levels.iter_mut().zip(levels) {
            *level = Level::new(
                to_price(pair.bid_px),
                to_size(pair.bid_sz),
                to_price(pair.ask_px),
                to_size(pair.ask_sz),
            );
        }
        Ok(Some(tick))
    }

    fn instrument(&mut self, id: u32, time_ns: u64) -> Result<Instrument, String> {
        let symbol = self.symbols.get_for_ts(time_ns, id);
        if let Some(known) =
            self.cache.get(&id).filter(|known| symbol.is_none_or(|symbol| symbol == known.as_str()))
        {
            return Ok(*known);
        }
        self.unnamed |= symbol.is_none();
        let instrument = Instrument::new(&symbol.cloned().unwrap_or_else(|| id.to_string()))
            .map_err(|error| error.to_string())?;
        if self.cache.len() == MAX_CACHED {
            self.cache.clear();
        }
        self.cache.insert(id, instrument);
        Ok(instrument)
    }
}

fn to_price(nanos: i64) -> Price {
    if nanos == UNDEF_PRICE { Price::ABSENT } else { Price::from_nanos(nanos) }
}

pub(crate) fn to_size(size: u32) -> u32 {
    if size == UNDEF_ORDER_SIZE { 0 } else { size }
}
