//! DBN and Databento's CSV, as the `dbn` crate's own encoders write them.

use dbn::encode::{CsvEncoder, DbnEncoder, EncodeRecord, EncodeRecordTextExt};
use dbn::{
    BidAskPair, FlagSet, Mbp1Msg, Mbp10Msg, Metadata, RecordHeader, SType, Schema,
    SymbolMappingMsg, TradeMsg, UNDEF_TIMESTAMP, rtype,
};
use tickwire::market::{Exchange, Instrument, Level, Price, Tick, TickKind};

use crate::cases::read_as;
use crate::read;

const TIME_NS: u64 = 1_719_878_281_218_218_853;
const GLOBEX: u16 = 1;

/// A trade at -0.25 with a bid and no ask, then a change of the book.
fn messages() -> [Mbp1Msg; 2] {
    [b'T', b'A'].map(|action| Mbp1Msg {
        hd: RecordHeader::new::<Mbp1Msg>(rtype::MBP_1, GLOBEX, 118, TIME_NS),
        price: -250_000_000,
        size: 2,
        action: action as _,
        flags: FlagSet::empty(),
        ts_recv: TIME_NS + 7,
        levels: [BidAskPair { bid_px: 0, bid_sz: 29, bid_ct: 3, ..BidAskPair::default() }],
        ..Mbp1Msg::default()
    })
}

fn expected(name: &str) -> [Tick; 2] {
    let mut book = Tick::new(Instrument::new(name).unwrap());
    (book.time_ns, book.received_ns, book.exchange) =
        (TIME_NS as i64, TIME_NS as i64 + 7, Exchange::CME);
    book.levels[0] = Level::new(Price::ZERO, 29, Price::ABSENT, 0);
    let mut trade = book;
    (trade.last, trade.last_size) = ("-0.25".parse().unwrap(), 2);
    [trade, book]
}

fn encoder(version: u8, schema: Option<Schema>) -> DbnEncoder<Vec<u8>> {
    let start_date = messages()[0].hd.ts_event().unwrap().date();
    let end_date = start_date.next_day().unwrap();
    let interval = dbn::MappingInterval { start_date, end_date, symbol: "118".into() };
    let mapping = dbn::SymbolMapping { raw_symbol: "ESU4-ESZ4".into(), intervals: vec![interval] };
    let metadata =
        Metadata::builder().version(version).dataset("GLBX.MDP3").schema(schema).start(0);
    let metadata = metadata.stype_in(Some(SType::RawSymbol)).stype_out(SType::InstrumentId);
    let metadata = metadata.mappings(schema.map_or(vec![], |_| vec![mapping]));
    DbnEncoder::new(Vec::new(), &metadata.build()).unwrap()
}

pub(crate) fn file(version: u8) -> Vec<u8> {
    let mut encoder = encoder(version, Some(Schema::Mbp1));
    encoder.encode_records(&messages()).unwrap();
    encoder.get_ref().clone()
}

fn csv(messages: &[Mbp1Msg], pretty: bool, symbol: Option<&str>) -> Vec<u8> {
    let mut text = Vec::new();
    let builder = CsvEncoder::builder(&mut text).use_pretty_px(pretty).use_pretty_ts(pretty);
    let mut encoder =
        builder.schema(Some(Schema::Mbp1)).with_symbol(symbol.is_some()).build().unwrap();
    for message in messages {
        match symbol {
            Some(_) => encoder.encode_record_with_sym(message, symbol).unwrap(),
            None => encoder.encode_record(message).unwrap(),
        }
    }
    drop(encoder);
    text
}

#[test]
fn every_version_gives_the_ticks_under_their_symbols_also_in_joined_files() {
    assert_eq!(read([1, 3, 2].map(file).concat()).ticks(), expected("ESU4-ESZ4").repeat(3));
    read([file(3), encoder(3, Some(Schema::Mbo)).get_ref().clone()].concat())
        .assert_refused(&["mbo"]);
    let mut newer = file(dbn::DBN_VERSION);
    newer[3] += 1;
    read(newer).assert_refused(&["DBN version 4", "upgrade"]);
}

#[test]
fn csv_gives_the_same_ticks_with_plain_or_pretty_values_and_with_order_ids() {
    for pretty in [false, true] {
        assert_eq!(
            read(csv(&messages(), pretty, Some("ESU4-ESZ4"))).ticks(),
            expected("ESU4-ESZ4")
        );
        let unnamed = String::from_utf8(csv(&messages(), pretty, None)).unwrap();
        assert_eq!(read(&unnamed).ticks(), expected("118"));
        assert_eq!(read_as("--instrument ES", &unnamed).ticks(), expected("ES"));
        let with_ids = unnamed.replace('\n', ",7\n").replacen(",7\n", ",order_id\n", 1);
        assert_eq!(read(with_ids).ticks(), expected("118"));
    }
}

#[test]
fn an_undefined_time_or_size_is_the_same_in_csv_as_in_dbn() {
    let mut message = messages()[0].clone();
    (message.hd.ts_event, message.size) = (UNDEF_TIMESTAMP, dbn::UNDEF_ORDER_SIZE);
    message.levels[0].ask_sz = dbn::UNDEF_ORDER_SIZE;
    let mut tick = expected("118")[0];
    (tick.time_ns, tick.last_size) = (tick.received_ns, 0);
    let mut binary = encoder(3, None);
    binary.encode_record(&message).unwrap();
    assert_eq!(read(binary.get_ref()).ticks(), [tick]);
    for pretty in [false, true] {
        assert_eq!(read(csv(std::slice::from_ref(&message), pretty, None)).ticks(), [tick]);
    }
}

#[test]
fn a_live_recording_has_its_symbols_among_its_records() {
    let mut encoder = encoder(3, None);
    let (raw, never) = (SType::RawSymbol, UNDEF_TIMESTAMP);
    let mapping = SymbolMappingMsg::new(118, 0, SType::Parent, "ES.FUT", raw, "ESU4", never, never);
    encoder.encode_record(&mapping.unwrap()).unwrap();
    let hd = RecordHeader::new::<TradeMsg>(rtype::MBP_0, GLOBEX, 118, TIME_NS);
    let trade = TradeMsg { hd, price: 5, ts_recv: TIME_NS, ..TradeMsg::default() };
    let hd = RecordHeader::new::<Mbp10Msg>(rtype::MBP_10, GLOBEX, 118, TIME_NS);
    let mut book = Mbp10Msg { hd, ts_recv: TIME_NS, ..Mbp10Msg::default() };
    book.levels[4].ask_px = 9;
    encoder.encode_record(&trade).unwrap();
    encoder.encode_record(&book).unwrap();
    let live = read(encoder.get_ref());
    let [trade, book] = live.ticks()[..] else { panic!("there are two ticks") };
    assert_eq!((trade.instrument.as_str(), live.notes.as_str()), ("ESU4", ""));
    assert_eq!((trade.kind, trade.last.nanos()), (TickKind::TRADE, Some(5)));
    assert_eq!((book.kind, book.levels[4].ask.nanos()), (TickKind::BOOK, Some(9)));
}

#[test]
fn a_schema_without_ticks_is_refused_with_those_that_have_them() {
    for (schema, name) in
        [(Schema::Mbo, "mbo"), (Schema::Ohlcv1M, "ohlcv"), (Schema::Definition, "definition")]
    {
        let words = [name, "holds no ticks", "trades, tbbo, mbp-1 or mbp-10"];
        read(encoder(3, Some(schema)).get_ref()).assert_refused(&words);
        let mut text = Vec::new();
        CsvEncoder::builder(&mut text).schema(Some(schema)).build().unwrap();
        read(text).assert_refused(&words);
    }
}

#[test]
fn a_cut_record_is_reported_and_a_damaged_one_refused() {
    let mut bytes = file(3);
    let cut = read(&bytes[..bytes.len() - 1]);
    assert_eq!(cut.ticks(), expected("ESU4-ESZ4")[..1]);
    cut.assert_noted(&["cut short at record 2"]);
    let second = bytes.len() - size_of::<Mbp1Msg>();
    for length in [0, 5, 6] {
        bytes[second] = length;
        read(&bytes).assert_refused(&["record 2 is damaged"]);
    }
    bytes[4..8].fill(0xff);
    read(bytes).assert_refused(&["limit of 256 MiB"]);
}
