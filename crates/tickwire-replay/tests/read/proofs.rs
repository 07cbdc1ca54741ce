//! The rule that a reading is proven by the rows, the header or a flag, or else refused.

use tickwire::market::{Exchange, Tick};
use tickwire_replay::{DateOrder, Reader, ReaderBuilder, Subsecond, TimeFormat, utc};

use crate::{Read, read, read_with};

/// Reads lines that are parted by `|`, in the zone `tz` unless that is empty.
fn table(builder: ReaderBuilder, tz: &str, lines: &str) -> Read {
    let builder = if tz.is_empty() { builder } else { builder.tz(tz) };
    read_with(builder.instrument("x"), "file", lines.replace('|', "\n") + "\n")
}

fn plain(lines: &str) -> Read {
    read(lines.replace('|', "\n") + "\n")
}

#[track_caller]
fn each<T: ToString>(read: &Read, show: impl Fn(&Tick) -> T) -> String {
    read.ticks().iter().map(|tick| show(tick).to_string()).collect::<Vec<_>>().join(" ")
}

/// Each tick's day and time in UTC, as `14T21:00:00`.
#[track_caller]
fn times(read: &Read) -> String {
    each(read, |tick| utc(tick.time_ns).to_string()[8..19].to_owned())
}

#[track_caller]
fn refused(read: &Read, words: &[&str]) {
    read.assert_refused(words);
    assert_eq!(read.records, []);
}

#[test]
fn digits_after_the_seconds_are_a_fraction_or_a_count_as_the_rows_prove() {
    let read = |builder, seconds: &str| {
        let rows: String =
            seconds.split(' ').map(|it| ["|2024-06-14 09:00:0", it, ",1"].concat()).collect();
        table(builder, "UTC", &format!("time,last{rows}"))
    };
    let micros = |read: Read| each(&read, |tick| tick.time_ns / 1000 % 1_000_000);
    for (seconds, right) in [
        ("0.0 0.5 1.0", "0 500000 0"),
        ("0.25 0.5", "250000 500000"),
        ("0.87 1.087", "870000 87000"),
        ("0.87 0.412 1.5", "87000 412000 5000"),
        ("0.87 1.500", "87000 500000"),
        ("0.5000 1.250000", "5000 250000"),
        ("0.7000Z 0.62000Z 0.418000Z", "7000 62000 418000"),
        ("0.120Z 1.5Z", "120000 500000"),
        ("0.9001 0.123456", "9001 123456"),
    ] {
        assert_eq!(micros(read(Reader::builder(), seconds)), right, "{seconds}");
    }
    refused(&read(Reader::builder(), "0.120 1.123456"), &["--subsecond"]);
    refused(&read(Reader::builder(), "0.500 1.5"), &["--subsecond fraction or millis"]);
    refused(&read(Reader::builder().skip_bad(true), "0.1234 1.12345"), &["fraction or micros"]);
    assert_eq!(micros(read(Reader::builder().subsecond(Subsecond::Micros), "0.5")), "5");
}

#[test]
fn a_bare_number_is_a_time_of_day_only_in_a_proven_or_given_format() {
    let builder = || Reader::builder().date("2024-06-14").skip_bad(true);
    assert_eq!(
        times(&table(builder(), "UTC", "time,last|85959500,1|93000000,1")),
        "14T08:59:59 14T09:30:00"
    );
    assert_eq!(times(&table(builder(), "UTC", "time,last|93000,1")), "14T09:30:00");
    for rows in [
        "34200000,1|34201500,1",
        "900,1|75300,1|3725010,1",
        "34200,1",
        "3420000000,1",
        "34200000000,1",
    ] {
        refused(&table(builder(), "UTC", &format!("time,last|{rows}")), &["--time-format"]);
    }
    let counted = table(builder().time_format(TimeFormat::Millis), "UTC", "time,last|34201500,1");
    assert_eq!(times(&counted), "14T09:30:01");
}

#[test]
fn a_column_of_microseconds_is_added_or_asked_about() {
    let read = |header, cells| {
        plain(&format!("symbol,time,last,{header}|rb2410,2024-06-14 09:00:00,1,{cells}"))
    };
    for (header, cells) in [("Microseconds", "15250"), ("ms,us", "15,250"), ("ms,us", "15,15250")] {
        assert_eq!(each(&read(header, cells), |tick| tick.time_ns % 1_000_000_000), "15250000");
    }
    refused(&read("ms,us", "15,16250"), &["disagrees"]);
    refused(&read("EventMicros", "15250"), &["--columns micros=4"]);
}

#[test]
fn a_zone_comes_from_the_header_the_flag_or_a_chinese_product() {
    let read = |tz, header: &str| {
        table(Reader::builder(), tz, &format!("{header},last|2024-06-14 09:00:00,1"))
    };
    for (header, hour) in [
        ("Time (UTC)", 9),
        ("Gmt time", 9),
        ("time_utc", 9),
        ("Time (UTC+2)", 7),
        ("Time ET", 13),
        ("Time (Berlin)", 7),
        ("Time [Asia/Tokyo]", 0),
    ] {
        assert_eq!(times(&read("", header)), format!("14T{hour:02}:00:00"), "{header}");
    }
    for (tz, header) in [("", "Time"), ("", "Time (CST)"), ("+08:00", "Time (UTC)")] {
        refused(&read(tz, header), &["--tz"]);
    }
    assert_eq!(
        times(&plain("symbol,time,tz,last|rb2410,2024-06-14 01:00:00,UTC,1")),
        "14T01:00:00"
    );
    refused(&plain("InstrumentID,UpdateTime,last|GC2412,2024-06-14 09:00:00,1"), &["--tz"]);
    for product in ["ag2412,XCEC", "FDAX,EUREX", "ESU4,", "SI2409,", "rb2410,CME"] {
        refused(
            &plain(&format!("symbol,exchange,time,last|{product},2024-06-14 09:00:00,1")),
            &["--tz"],
        );
    }
}

#[test]
fn a_product_gets_no_chinese_exchange_in_an_american_zone() {
    let text = "symbol,time,last\nSI2409,2024-06-14 09:00:00,1\nZC2412,2024-06-14 09:00:00,1\n";
    let exchange = |tz| read_with(Reader::builder().tz(tz), "file", text).ticks()[1].exchange;
    assert_eq!(
        ["America/Chicago", "UTC", "+08:00"].map(exchange),
        [Exchange::UNKNOWN, Exchange::UNKNOWN, Exchange::CZCE]
    );
}

#[test]
fn a_chinese_product_meets_the_night_rules_in_any_zone() {
    for (header, night, morning) in [
        ("time", "2024-06-17 14:00:00Z", "2024-06-17 01:00:00Z"),
        ("time", "2024-06-17 09:00:00-05:00", "2024-06-16 20:00:00-05:00"),
        ("Time (UTC)", "2024-06-17 14:00:00", "2024-06-17 01:00:00"),
        ("time", "1718632800", "1718586000"),
    ] {
        let read = plain(&format!("symbol,{header},last|m2409,{night},1|m2409,{morning},1"));
        assert_eq!(times(&read), "14T14:00:00 17T01:00:00", "{night}");
    }
    let read = |times: &str| {
        let rows: String =
            times.split('|').map(|it| ["|m2409,2024-06-", it, "+08:00,1"].concat()).collect();
        plain(&format!("symbol,datetime,last_price{rows}"))
    };
    assert_eq!(times(&read("17 22:00:00|17 09:00:00")), "14T14:00:00 17T01:00:00");
    assert_eq!(
        times(&read("12 23:59:59|12 00:00:00|13 00:00:01")),
        "12T15:59:59 12T16:00:00 12T16:00:01"
    );
    refused(&read("12 23:59:59|12 00:00:00"), &["--date"]);
}

#[test]
fn a_globex_evening_under_its_trade_date_is_the_day_before() {
    let read =
        |builder, rows| table(builder, "America/Chicago", &format!("Trade Date,Time,Price|{rows}"));
    let builder = Reader::builder;
    assert_eq!(
        times(&read(builder(), "20240617,17:00:00,1|20240617,08:30:00,1")),
        "16T22:00:00 17T13:30:00"
    );
    assert_eq!(
        times(&read(builder(), "20240617,15:00:00,1|20240617,17:00:00,1")),
        "17T20:00:00 17T22:00:00"
    );
    let in_one_cell = "time,price|2024-06-18 17:00:00,1|2024-06-18 08:30:00,1";
    assert_eq!(times(&table(builder(), "America/Chicago", in_one_cell)), "17T22:00:00 18T13:30:00");
    refused(&read(builder(), "20240617,17:00:00,1"), &["--date"]);
    assert_eq!(times(&read(builder().date("2024-06-16"), "20240617,17:00:00,1")), "16T22:00:00");
}

#[test]
fn a_later_row_or_a_flag_settles_the_order_of_day_and_month() {
    let text = format!("date,time,last{}", "|03/04/2024,10:00:00,1".repeat(15_000));
    let first = |read: Read| utc(read.ticks()[0].time_ns).to_string()[5..10].to_owned();
    assert_eq!(
        first(table(Reader::builder(), "UTC", &format!("{text}|03/13/2024,10:00:00,1"))),
        "03-04"
    );
    assert_eq!(
        first(table(Reader::builder().date_order(DateOrder::DayFirst), "UTC", &text)),
        "04-03"
    );
    refused(&table(Reader::builder().skip_bad(true), "UTC", &text), &["--date-order"]);
}

#[test]
fn a_price_is_neither_a_float32s_noise_nor_32nds_nor_a_placeholder() {
    let read = |cells: &str| {
        table(Reader::builder(), "UTC", &format!("time,bid,bid_size|2024-06-14 09:00:00,{cells}"))
    };
    for (cells, right) in [
        ("4391.39990234375,1", "4391.4"),
        ("65432.1015625,1", "65432.1"),
        ("0.10000000149011612,1", "0.1"),
        ("102.00390625,1", "102.00390625"),
        ("130.0078125,1", "130.0078125"),
        ("-1.00,0", "absent"),
        ("-1.00,3", "-1"),
    ] {
        assert_eq!(each(&read(cells), |tick| tick.levels[0].bid), right);
    }
    for price in ["110'165", "110'16.5", "110-16+"] {
        refused(&read(&format!("{price},1")), &[price, "32nds"]);
    }
}

#[test]
fn a_last_number_that_was_cut_is_left_out_and_a_whole_one_is_kept() {
    for (first, last, whole) in [
        ("3650.00", "3651.2", false),
        ("3650", "365", false),
        ("3650.5", "3651", true),
        ("1000", "999", true),
    ] {
        let read =
            read(format!("symbol,time,last\nrb2410,1718326800,{first}\nrb2410,1718326801,{last}"));
        assert_eq!(
            (read.ticks().len() == 2, read.notes.contains("cut short")),
            (whole, !whole),
            "{last}"
        );
    }
}

#[test]
fn quotes_in_the_price_column_are_never_trades() {
    let text = "time,Kind,price|1718326800,Bid,4|1718326801,Trade,5";
    refused(&table(Reader::builder(), "", text), &["Kind", "--rows"]);
    assert_eq!(
        each(&table(Reader::builder().rows("Kind", "trade"), "", text), |tick| tick.last),
        "5"
    );
    let late = format!("time,Type,price{}|1718326801,BID,4", "|1718326800,TRADE,5".repeat(15_000));
    table(Reader::builder(), "", &late).assert_refused(&["line 15002", "--rows"]);
    let sides = table(Reader::builder(), "", "time,side,price|1718326800,B,4|1718326801,A,5");
    assert_eq!(each(&sides, |tick| tick.last), "4 5");
}

#[test]
fn a_volume_is_the_days_or_the_trades_as_the_rows_prove() {
    let read = |builder, header, [one, two]: [&str; 2]| {
        table(builder, "", &format!("time,{header}|1718326800,{one}|1718326801,{two}"))
    };
    let sizes = |read: Read| {
        each(&read, |tick| {
            format!("{}/{}/{}", tick.last_size, tick.volume, tick.levels[0].bid_size)
        })
    };
    let builder = Reader::builder;
    assert_eq!(sizes(read(builder(), "price,volume", ["7,5", "7,2"])), "5/0/0 2/0/0");
    assert_eq!(sizes(read(builder(), "last,volume", ["7,2", "7,5"])), "0/2/0 0/5/0");
    refused(&read(builder(), "price,volume", ["7,2", "7,5"]), &["volume=3 or last_size=3"]);
    assert_eq!(
        sizes(read(builder().column("last_size", "3"), "price,volume", ["7,2", "7,5"])),
        "2/0/0 5/0/0"
    );
    assert_eq!(sizes(read(builder(), "last,bid,volume", ["7,7,1", "8,7,1"])), "1/0/0 1/0/0");
    let by_side = read(builder(), "last,volume,BidVolume,AskVolume", ["7,2,2,0", "8,3,0,3"]);
    refused(&by_side, &["last_size=3"]);
    let with_turnover = read(builder(), "last,volume,turnover", ["7,5,35", "7,2,14"]);
    assert_eq!(each(&with_turnover, |tick| tick.turnover), "absent absent");
    // What traded at the bid is not what is bid.
    assert_eq!(sizes(read(builder(), "last,size,BidVolume", ["7,5,4", "7,2,1"])), "5/0/0 2/0/0");
    let quoted = "last,volume,bid,ask,BidVolume,AskVolume";
    assert_eq!(sizes(read(builder(), quoted, ["7,5,7,8,5,0", "8,2,7,8,0,2"])), "5/0/0 2/0/0");
}
