//! The true date of night rows, under each exchange's way of writing days.
//!
//! 14 June 2024 was a Friday. Each row is `instrument trading-day action-day time > true date`,
//! with days as `MMDD` and `-` for an empty cell.

use tickwire_replay::{Reader, ReaderBuilder};

use crate::{Read, read_with};

const CTP: &str = "InstrumentID,TradingDay,ActionDay,UpdateTime";

#[track_caller]
fn check_with(builder: ReaderBuilder, header: &str, rows: &str) -> Read {
    let (mut text, mut expected) = (format!("{header},LastPrice\n"), Vec::new());
    for row in rows.split(';') {
        let (cells, date) = row.split_once('>').unwrap();
        let cell = |cell: &str| match cell.parse::<u32>() {
            Ok(_) => format!("2024{cell},"),
            Err(_) => format!("{},", cell.trim_matches('-')),
        };
        text += &(cells.split_whitespace().map(cell).collect::<String>() + "1\n");
        let (date, time) = (date.trim(), cells.split_whitespace().last().unwrap());
        expected.push(format!("{}-{} {time}", &date[..2], &date[2..]));
    }
    let read = read_with(builder, "file", text);
    assert_eq!(read.china_times(), expected);
    read
}

#[track_caller]
fn check(rows: &str) -> Read {
    check_with(Reader::builder(), CTP, rows)
}

#[test]
fn shfe_writes_the_calendar_day_as_the_action_day() {
    let read = check(
        "au2412 0614 0614 14:59:59 > 0614; au2412 0617 0614 21:00:00 > 0614;
         au2412 0617 0615 00:00:01 > 0615; au2412 0617 0617 09:00:00 > 0617",
    );
    assert_eq!(read.notes, "");
}

#[test]
fn dce_writes_the_trading_day_in_both() {
    let read = check(
        "m2409 0614 0614 14:59:59 > 0614; m2409 0617 0617 21:00:00 > 0614;
         m2409 0617 0617 00:30:00 > 0615; m2409 0617 0617 09:00:00 > 0617;
         m2409 0618 0618 21:00:00 > 0617; m2409 0618 0618 00:30:00 > 0618",
    );
    assert_eq!(read.notes, "");
}

#[test]
fn czce_writes_the_calendar_day_in_both() {
    let read = check(
        "SR409 0613 0613 21:00:00 > 0613; SR409 0614 0614 09:00:00 > 0614;
         SR409 0614 0614 14:59:59 > 0614; SR409 0614 0614 21:00:00 > 0614",
    );
    let days: Vec<_> = read.ticks().iter().map(|tick| tick.trading_day.yyyymmdd()).collect();
    assert_eq!((days, read.notes), (vec![20240614, 20240614, 20240614, 20240617], String::new()));
}

#[test]
fn three_exchanges_in_one_night_agree_whichever_comes_first() {
    let rows = [
        "m2409 0617 0617 21:00:01 > 0614",
        "SR409 0614 0614 21:00:00 > 0614",
        "rb2410 0617 0614 21:00:02 > 0614",
        "new1 0617 0617 21:00:02 > 0614",
    ];
    for first in 0..rows.len() {
        let read = check(&[&rows[first..], &rows[..first]].concat().join(";"));
        assert!(!read.notes.contains("night"), "{}", read.notes);
    }
}

#[test]
fn an_unknown_product_is_dated_by_the_rows_around_it() {
    check("new1 0617 0617 23:00:00 > 0614; new1 0617 0617 09:00:00 > 0617");
    check("new1 0614 0614 23:00:00 > 0614; new1 0617 0617 09:00:00 > 0617");
    check("new1 0613 0613 23:59:59 > 0613; new1 0614 0614 00:00:00 > 0614");
    check("new1 0614 0614 14:59:59 > 0614; new1 0614 0614 21:00:00 > 0614");
}

#[test]
fn a_trading_day_alone_is_enough() {
    let header = "InstrumentID,TradingDay,UpdateTime";
    let rows =
        "ag2412 0617 21:00:00 > 0614; ag2412 0617 02:29:00 > 0615; ag2412 0617 09:00:00 > 0617";
    check_with(Reader::builder(), header, rows);
    check("ag2412 0617 - 01:00:00 > 0615; ag2412 0617 - 09:00:00 > 0617");
}

#[test]
fn a_missed_recording_day_is_no_holiday() {
    check("m2501 0910 0910 14:59:59 > 0910; m2501 0912 0912 21:00:00 > 0911");
    check("m2405 0205 0205 14:59:59 > 0205; m2405 0208 0208 21:00:00 > 0207");
}

#[test]
fn a_flag_settles_what_the_file_cannot_tell() {
    let settled = |builder, rows| assert_eq!(check_with(builder, CTP, rows).notes, "");
    let builder = Reader::builder;
    crate::read(format!("{CTP},LastPrice\nrb2410,20240617,20240617,21:00:00,1\n"))
        .assert_refused(&["--date", "--night 2024-06-17=2024-06-14"]);
    settled(builder().date("2024-06-14"), "rb2410 0617 0617 21:00:00 > 0614");
    settled(builder().night("2024-06-17", "2024-06-14"), "SR409 0617 0617 21:00:00 > 0614");
    settled(builder().date("2024-06-17"), "m2409 0617 0617 21:00:00 > 0617");
}

#[test]
fn stale_first_rows_misdate_nothing() {
    // Friday's close, handed over on Friday evening under Monday's date.
    check(
        "m2409 0617 0617 15:00:00 > 0614; rb2410 0617 0614 15:00:00 > 0614;
         SR409 0614 0614 14:59:59 > 0614; m2409 0617 0617 21:00:00 > 0614;
         SR409 0614 0614 21:00:00 > 0614; m2409 0617 0617 21:00:01 > 0614",
    );
    // Friday's night and Friday's close, handed over on Monday morning.
    check(
        "SR409 0617 0617 22:59:59 > 0614; IF2409 0617 0617 15:00:00 > 0614;
         SR409 0617 0617 09:00:00 > 0617; IF2409 0617 0617 09:29:00 > 0617",
    );
    // An instrument that does not trade at night, in the middle of the night's rows.
    check(
        "SR409 0614 0614 21:00:00 > 0614; AP410 0614 0614 14:59:59 > 0614;
         SR409 0614 0614 21:00:01 > 0614",
    );
}

#[test]
fn a_stale_row_of_an_older_night_is_no_witness() {
    check("wr2405 0312 0308 22:10:00 > 0308; m2405 0312 0312 21:00:00 > 0311");
    check(
        "wr2410 0618 0614 22:10:00 > 0614; m2409 0618 0618 21:00:00 > 0617;
         rb2410 0618 0617 21:00:00 > 0617",
    );
}

#[test]
fn a_night_that_follows_its_own_days_trading_has_the_calendar_date() {
    check(
        "m2409 0614 0614 14:00:00 > 0614; m2409 0614 0614 14:00:01 > 0614; m2409 0614 0614 21:00:00 > 0614",
    );
    // One instrument's whole trading day, and then the next instrument's.
    check(
        "SR409 0614 0614 09:00:00 > 0614; SR409 0614 0614 09:00:01 > 0614;
         TA409 0614 0614 21:00:00 > 0613; TA409 0614 0614 09:00:00 > 0614",
    );
}

#[test]
fn old_vnpy_dates_are_the_calendars_unless_the_rows_show_otherwise() {
    let check = |rows| check_with(Reader::builder(), "symbol,date,time", rows);
    check("ag2412 0614 23:59:59 > 0614; ag2412 0615 00:00:00 > 0615; ag2412 0617 09:00:00 > 0617");
    check("ag2412 0617 23:59:59 > 0614; ag2412 0617 00:00:00 > 0615; ag2412 0617 09:00:00 > 0617");
    check("ag2412 0612 23:59:59 > 0612; ag2412 0612 01:00:00 > 0613; ag2412 0613 09:00:00 > 0613");
    // The rows are newest first.
    check(
        "m2409 0617 09:00:01 > 0617; m2409 0617 09:00:00 > 0617; m2409 0617 22:00:00 > 0614; m2409 0617 21:00:00 > 0614",
    );
    // The recorder's own date turned a moment before the exchange's clock did.
    check("ag2412 0612 23:59:58 > 0612; ag2412 0613 23:59:59 > 0612; ag2412 0613 00:00:00 > 0613");
}

#[test]
fn the_recorders_own_clock_settles_a_night() {
    let text = "TradingDay,InstrumentID,UpdateTime,LastPrice,LocalTime\n\
        20240617,SR409,21:00:00,1,2024-06-14 21:00:00.02\n";
    let read = crate::read(text);
    assert_eq!((read.china_times(), read.notes), (vec!["06-14 21:00:00".into()], String::new()));
}
