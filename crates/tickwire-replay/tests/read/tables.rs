//! Each recorder's columns, the ways in which people save a table, and tables that are broken.

use tickwire::market::{Exchange, Instrument, Level, Price, Tick, TradingDay};
use tickwire_replay::CsvWriter;

use crate::cases::{check, read_as};
use crate::read;

pub(crate) const CLEAN: &str = "\
TradingDay,InstrumentID,LastPrice,Volume,UpdateTime,UpdateMillisec,BidPrice1,BidVolume1,AskPrice1,AskVolume1
20240614,rb2410,3667.4,1200,09:00:00,500,3667.2,14,3667.6,9
20240614,rb2410,3667.6,1210,09:00:01,0,3667.4,3,3667.8,25
";

fn price(text: &str) -> Price {
    text.parse().unwrap()
}

pub(crate) fn exported(ticks: &[Tick]) -> String {
    let mut table = CsvWriter::new(Vec::new()).unwrap();
    ticks.iter().for_each(|tick| table.write(tick).unwrap());
    String::from_utf8(table.finish().unwrap()).unwrap()
}

/// The first row of `CLEAN`.
fn first_tick() -> Tick {
    let mut tick = Tick::new(Instrument::new("rb2410").unwrap());
    (tick.time_ns, tick.last, tick.volume) = (1_718_326_800_500_000_000, price("3667.4"), 1200);
    (tick.exchange, tick.trading_day) = (Exchange::SHFE, TradingDay::new(2024, 6, 14).unwrap());
    tick.levels[0] = Level::new(price("3667.2"), 14, price("3667.6"), 9);
    tick
}

#[test]
fn each_recorders_columns_give_the_same_tick() {
    let empty_levels = "1.7976931348623157e+308,0,".repeat(8);
    let in_struct_order = |name: &str, more: &str| {
        format!(
            "20240614,{name},,,3667.4,0,0,0,0,0,0,1200,,0,0,0,0,0,0,0,09:00:00,500,\
             3667.2,14,3667.6,9,{empty_levels}36674,20240614{more}\n"
        )
    };
    let chinese = "交易日,合约代码,最新价,数量,最后修改时间,最后修改毫秒,申买价一,申买量一,申卖价一,申卖量一\n\
        20240614,rb2410,3667.4,1200,09:00:00,500,3667.2,14,3667.6,9\n";
    let old_vnpy = "vtSymbol,date,time,lastPrice,volume,bidPrice1,askPrice1,bidVolume1,askVolume1,bidPrice2\n\
        rb2410,20240614,09:00:00.5,3667.3999999999996,1200.0,3667.2,3667.6,14.0,9.0,0.0\n";
    let new_vnpy = ",symbol,exchange,datetime,volume,last_price,limit_up,bid_price_1,ask_price_1,bid_volume_1,ask_volume_1\n\
        0,rb2410,Exchange.SHFE,2024-06-14 09:00:00.500000+08:00,1200,3667.4,0,3667.2,3667.6,14,9\n";
    let tqsdk = "datetime,datetime_nano,@last_price,@volume,@bid_price1,@bid_volume1,@ask_price1,@ask_volume1,@bid_price2\n\
        2024-06-14 09:00:00.500000000,1718326800500000000,3667.4,1200,3667.2,14,3667.6,9,nan\n";
    let tables: [Vec<u8>; 8] = [
        CLEAN.into(),
        in_struct_order("rb2410", "").into(),
        in_struct_order("", ",rb2410,rb2410,0,0").into(),
        chinese.into(),
        encoding_rs::GBK.encode(chinese).0.into(),
        old_vnpy.into(),
        new_vnpy.into(),
        tqsdk.replace('@', "SHFE.rb2410.").into(),
    ];
    for (index, read) in tables.map(read).iter().enumerate() {
        assert_eq!((read.ticks()[0], read.notes.as_str()), (first_tick(), ""), "table {index}");
    }
}

#[test]
fn ticks_above_the_header_and_a_later_header_that_lacks_a_field_are_noted() {
    let cases = "09:00:00,4|time,last|09:00:01,5 => 5 ~ line 1 is left out & start at line 3
        time,last|09:00:00,4|time,bid|09:00:01,5 => 4 absent ~ line 3 was taken for a new & no `last`";
    check("--instrument rb2410 --date 2024-06-14 : @", |tick| tick.last, cases);
}

#[test]
fn half_a_number_at_the_end_of_the_first_rows_does_not_settle_the_decimal_mark() {
    let row = "2024-06-14 09:00:00;ru1901;12,295\n";
    for padding in 0..row.len() {
        let text = format!("time;symbol;last{}\n{}", " ".repeat(padding), row.repeat(10_000));
        read(text).assert_refused(&["line 2", "--decimal"]);
    }
}

#[test]
fn a_table_as_people_save_it_gives_the_same_ticks() {
    let (header, rows) = CLEAN.split_once('\n').unwrap();
    let (first, second) = rows.split_once('\n').unwrap();
    let reversed = |line: &str| line.trim().rsplit(',').collect::<Vec<_>>().join(",");
    let semicolons = CLEAN.replace(',', ";");
    let texts = [
        format!("\u{feff}{}", CLEAN.replace('\n', "\r\n")),
        CLEAN.replace('\n', "\r"),
        CLEAN.trim_end().into(),
        CLEAN.replace(',', "\t"),
        CLEAN.replace(',', " , "),
        CLEAN.replace(',', "|"),
        CLEAN.replace("rb2410", "=\"rb2410\""),
        CLEAN.replace('\n', ",\n"),
        format!("sep=;\n{}", semicolons.replace('.', ",")),
        semicolons.replace("3667.", "3.667,").replace(";12", ";1.2"),
        CLEAN.replace("3667.4", "\"3,667.4\""),
        format!("{}\n{rows}", header.to_uppercase()),
        format!("Ticks, June\n\n{header}\n{first}\n,,,\n  \n{second}\n\n"),
        format!("Ticks\n{header}\n{first}\nTicks\n\u{feff}{header}\n{second}"),
        format!("{header}\n{first}\n{}\n{}\n", reversed(header), reversed(second)),
    ];
    let utf16 = format!("\u{feff}{CLEAN}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in texts.map(String::into_bytes).into_iter().chain([utf16]) {
        let (saved, shown) = (read(&bytes), bytes.escape_ascii());
        assert_eq!((saved.ticks(), saved.notes.as_str()), (read(CLEAN).ticks(), ""), "{shown}");
    }
}

#[test]
fn quotes_hold_separators_and_line_ends_which_count_as_lines() {
    let text = "time,symbol,last,note\r\n1718326800,\"b,\"\"c\" ,1,\"d\ne\"\r\r1718326801,f,x,\n";
    read(text).assert_refused(&["line 5, column 3"]);
    assert_eq!(read_as("--skip-bad", text).each(|tick| tick.instrument), "b,\"c");
}

#[test]
fn a_broken_row_is_named_and_can_be_skipped() {
    for (right, wrong, words) in [
        ("3667.2,", "3667.2x,", &["column 7 (BidPrice1)", "\"3667.2x\" is not a number"][..]),
        ("3667.2,", "3667,2,", &["11 cells", "separator"]),
        ("3667.2,14,3667.6,9", "3667.2", &["7 cells", "cut short"]),
        (",9\n", ",\"9\n", &["quote"]),
        (",500,", ",1500,", &["UpdateMillisec", "0 to 999"]),
        ("09:00:00", "09:61:00", &["UpdateTime", "not a time"]),
        ("20240614", "20240631", &["TradingDay", "not a date"]),
        (",14,", ",-14,", &["BidVolume1", "whole number"]),
        ("20240614,rb2410,3667.4,1200,09:00:00", "Total,,3667.4,1200,", &["totals"]),
    ] {
        let text = CLEAN.replacen(right, wrong, 1);
        read(&text).assert_refused(&[&["file, line 2", "--skip-bad"], words].concat());
        let skipping = read_as("--skip-bad", text);
        assert_eq!((skipping.skipped, skipping.ticks()), (1, read(CLEAN).ticks()[1..].to_vec()));
    }
}

#[test]
fn a_last_line_cut_anywhere_is_reported_and_the_rest_kept() {
    let last_line = CLEAN.trim_end().rfind('\n').unwrap() + 1;
    // A size that has lost a digit cannot be told from a missing line end.
    for len in last_line + 1..=CLEAN.len() - "25\n".len() {
        let read = read(&CLEAN[..len]);
        assert_eq!(read.ticks(), [first_tick()], "{len}");
        read.assert_noted(&["cut short at line 3"]);
    }
}

#[test]
fn the_stored_table_has_its_values_and_a_newer_one_is_refused() {
    let stored = include_str!("../stored/table-v1.csv");
    assert_eq!(read(stored).ticks(), [first_tick()]);
    assert_eq!(exported(&[first_tick()]), stored);
    read(stored.replace("tickwire_v1", "tickwire_v2")).assert_refused(&["version 2", "upgrade"]);
}

#[test]
fn an_exported_name_is_never_a_formula() {
    for name in
        ["=1+1", "+SUM(A1)", "-2", "@cmd", "=HYPERLINK(\"x\",\"y\")", "1E5", "SEP24", "'a'", " a "]
    {
        let tick = Tick::new(Instrument::new(name).unwrap());
        let text = exported(&[tick]);
        assert!(text.lines().nth(1).unwrap().trim_start_matches('"').starts_with('\''), "{text}");
        assert_eq!(read(text).ticks(), [tick]);
    }
}
