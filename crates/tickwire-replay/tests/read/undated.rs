//! Tables whose date, instrument or time is missing.

use tickwire_replay::{Reader, ReaderBuilder};

use crate::{Read, read, read_with};

/// Each of `rows` is an instrument and a time.
fn undated(builder: ReaderBuilder, name: &str, rows: &str) -> Read {
    let rows: String = rows.split(';').map(|row| row.trim().replace(' ', ",") + ",1\n").collect();
    read_with(builder, name, format!("symbol,time,last\n{rows}"))
}

fn days(read: &Read) -> String {
    read.china_times().iter().map(|time| &time[3..5]).collect::<Vec<_>>().join(" ")
}

#[test]
fn a_given_date_is_the_first_rows_and_rolls_over_midnight_and_the_weekend() {
    let rows =
        "ag2412 23:59:59; ag2412 00:00:00; au2412 23:59:59; ag2412 02:30:00; ag2412 09:00:00;
        ag2412 13:30:00; ag2412 15:00:00; ag2412 21:00:00; ag2412 09:00:00";
    let read = undated(Reader::builder().date("2024-06-14"), "20200101.csv", rows);
    assert_eq!((days(&read).as_str(), read.notes.as_str()), ("14 15 14 15 17 17 17 17 18", ""));
}

#[test]
fn a_date_in_the_name_is_that_of_the_day_session() {
    let rows = "rb2410 21:00:00; rb2410 21:00:01; rb2410 09:00:00";
    let read = undated(Reader::builder(), "rb2410_20240617.csv", rows);
    assert_eq!(days(&read), "14 14 17");
    read.assert_noted(&["trading day", "--date"]);
    assert_eq!(
        days(&undated(Reader::builder(), "20240617.csv", "ag2412 00:30:00; ag2412 09:00:00")),
        "15 17"
    );
    let newest_first = "rb2410 14:59:59; rb2410 13:30:00; rb2410 09:00:00; rb2410 22:59:59";
    assert_eq!(days(&undated(Reader::builder(), "20240617.csv", newest_first)), "17 17 17 14");
    undated(Reader::builder().tz("America/Chicago"), "20240617.csv", "ESU4 17:00:00")
        .assert_refused(&["trade date", "--date"]);
    for (tz, night_alone) in [("+08:00", "rb2410 21:00:00"), ("UTC", "rb2410 13:00:00")] {
        undated(Reader::builder().tz(tz), "20240617.csv", night_alone).assert_refused(&["--date"]);
    }
    undated(Reader::builder(), "ticks.csv", rows).assert_refused(&["line 2", "no date", "--date"]);
}

#[test]
fn stale_rows_do_not_turn_the_date() {
    let dated = |rows| days(&undated(Reader::builder().date("2024-06-17"), "file", rows));
    assert_eq!(
        dated("rb2410 23:00:00; IF2409 15:00:00; rb2410 09:00:00; rb2410 09:00:01"),
        "14 14 17 17"
    );
    assert_eq!(
        dated("rb2410 21:00:00; rb2410 21:00:01; jd2409 15:00:00; rb2410 21:00:02"),
        "17 17 17 17"
    );
}

#[test]
fn one_instruments_day_can_follow_anothers() {
    let rows =
        "rb2410 09:00:00; rb2410 11:00:00; rb2410 14:00:00; hc2410 09:00:00; hc2410 11:00:00";
    assert_eq!(
        days(&undated(Reader::builder().date("2024-06-13"), "file", rows)),
        "13 13 13 13 13"
    );
}

#[test]
fn a_row_with_no_time_is_left_out_and_counted() {
    let read = |rows| undated(Reader::builder().date("2024-06-14"), "file", rows);
    let some = read("rb2410 N/A; rb2410 09:00:00; rb2410 N/A; rb2410 09:00:05");
    assert_eq!(some.china_times(), ["06-14 09:00:00", "06-14 09:00:05"]);
    assert_eq!(some.skipped, 2);
    some.assert_noted(&["line 2: the row has no time", "line 4"]);
    read("rb2410 N/A").assert_refused(&["no row has a time", "--columns"]);
}

#[test]
fn an_undated_row_follows_the_dated_one_before_it() {
    let read = read("symbol,date,time,last\nrb2410,20240614,09:00:05,1\nrb2410,,09:00:06,1\n");
    assert_eq!(days(&read), "14 14");
}

#[test]
fn the_instrument_comes_from_the_flag_or_the_name() {
    let text = "datetime,last\n2024-06-14 09:00:00Z,1\n";
    let named = |builder, name| read_with(builder, name, text).ticks()[0].instrument.to_string();
    assert_eq!(named(Reader::builder(), "data/SHFE.rb2410.csv"), "rb2410");
    assert_eq!(named(Reader::builder().instrument("SP a&b"), "rb2410.csv"), "SP a&b");
    read(text).assert_refused(&["--instrument"]);
}

#[test]
fn a_named_zone_follows_summer_time() {
    let utc_hours = |times: &str| {
        let rows: String = times.split(';').map(|time| format!("ESZ4,{time}:00,1\n")).collect();
        read_with(
            Reader::builder().tz("America/Chicago"),
            "file",
            format!("symbol,time,last\n{rows}"),
        )
    };
    let read = utc_hours("2024-11-03 00:30;2024-11-03 01:50;2024-11-03 01:10;2024-11-03 19:00");
    assert_eq!(
        read.ticks().iter().map(|tick| tick.time_ns / 3_600_000_000_000 % 24).collect::<Vec<_>>(),
        [5, 6, 7, 1]
    );
    utc_hours("2024-11-03 01:10").assert_refused(&["twice", "--tz"]);
    utc_hours("2024-03-10 02:30").assert_refused(&["line 2", "never showed", "--tz"]);
}
