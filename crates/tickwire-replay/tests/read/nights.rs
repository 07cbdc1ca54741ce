//! The true date of night rows, under each exchange's way of writing days.
//!
//! 14 June 2024 was a Friday. Each row is `instrument trading-day action-day time > true date`,
//! with days as `MMDD` and `-` for an empty cell.

use crate::cases::{check, china_day};

const CTP: &str = "InstrumentID,TradingDay,ActionDay,UpdateTime";

/// Checks each file of `files`, which are parted by `/`, under `flags : header`.
#[track_caller]
fn check_nights(header: &str, files: &str) {
    let cell =
        |cell: &str| cell.parse::<u32>().map_or(cell.replace('-', ""), |_| format!("2024{cell}"));
    for file in files.split('/') {
        let (rows, dates): (Vec<_>, Vec<_>) =
            file.split(';').map(|row| row.split_once(" > ").unwrap()).unzip();
        let row = |row: &&str| row.split_whitespace().map(cell).collect::<Vec<_>>().join(",");
        let rows: Vec<_> = rows.iter().map(row).collect();
        let case = format!("{} => {}", rows.join("|"), dates.join(" ").trim());
        check(&format!("{header},LastPrice|@,1"), china_day, &case);
    }
}

/// The dates that each exchange's own way of writing gives are a property, in `properties.rs`.
#[test]
fn a_czce_night_is_booked_to_the_next_weekday() {
    let czce = "20240613,20240613,21|20240614,20240614,09|20240614,20240614,21 => 20240614 20240614 20240617";
    check(&format!("{CTP},LastPrice|SR409,@:00:00,1"), |tick| tick.trading_day.yyyymmdd(), czce);
}

#[test]
fn three_exchanges_in_one_night_agree_whichever_comes_first() {
    let rows = "m2409 0617 0617 21:00:01 > 0614; SR409 0614 0614 21:00:00 > 0614;
        rb2410 0617 0614 21:00:02 > 0614; new1 0617 0617 21:00:02 > 0614";
    let rows: Vec<_> = rows.split(';').collect();
    for first in 0..rows.len() {
        check_nights(CTP, &[&rows[first..], &rows[..first]].concat().join(";"));
    }
}

#[test]
fn an_unknown_product_is_dated_by_the_rows_around_it() {
    let files = "new1 0617 0617 23:00:00 > 0614; new1 0617 0617 09:00:00 > 0617
      / new1 0614 0614 23:00:00 > 0614; new1 0617 0617 09:00:00 > 0617
      / new1 0613 0613 23:59:59 > 0613; new1 0614 0614 00:00:00 > 0614
      / new1 0614 0614 14:59:59 > 0614; new1 0614 0614 21:00:00 > 0614";
    check_nights(CTP, files);
}

#[test]
fn a_trading_day_alone_is_enough_and_a_missed_recording_day_is_no_holiday() {
    let rows =
        "ag2412 0617 21:00:00 > 0614; ag2412 0617 02:29:00 > 0615; ag2412 0617 09:00:00 > 0617";
    check_nights("InstrumentID,TradingDay,UpdateTime", rows);
    let files = "ag2412 0617 - 01:00:00 > 0615; ag2412 0617 - 09:00:00 > 0617
      / m2501 0910 0910 14:59:59 > 0910; m2501 0912 0912 21:00:00 > 0911
      / m2405 0205 0205 14:59:59 > 0205; m2405 0208 0208 21:00:00 > 0207";
    check_nights(CTP, files);
}

#[test]
fn a_flag_or_the_recorders_own_clock_settles_what_the_days_cannot_tell() {
    let cases = "rb2410, => ! --date & --night 2024-06-17=2024-06-14
        --date 2024-06-14 : rb2410, => 0614
        --night 2024-06-17=2024-06-14 : SR409, => 0614
        --date 2024-06-17 : m2409, => 0617
        SR409,2024-06-14 21:00:00.02 => 0614";
    let form = "InstrumentID,LocalTime,TradingDay,ActionDay,UpdateTime,LastPrice|@,20240617,20240617,21:00:00,1";
    check(form, china_day, cases);
}

/// Friday's close on Friday evening under Monday's date; Friday's night and close on Monday morning;
/// an instrument with no night session among the night's rows; and rows of an older night.
#[test]
fn stale_rows_misdate_nothing_and_are_no_witnesses() {
    let files = "m2409 0617 0617 15:00:00 > 0614; rb2410 0617 0614 15:00:00 > 0614;
        SR409 0614 0614 14:59:59 > 0614; m2409 0617 0617 21:00:00 > 0614;
        SR409 0614 0614 21:00:00 > 0614; m2409 0617 0617 21:00:01 > 0614 ~ stale
      / SR409 0617 0617 22:59:59 > 0614; IF2409 0617 0617 15:00:00 > 0614;
        SR409 0617 0617 09:00:00 > 0617; IF2409 0617 0617 09:29:00 > 0617 ~ stale
      / SR409 0614 0614 21:00:00 > 0614; AP410 0614 0614 14:59:59 > 0614; SR409 0614 0614 21:00:01 > 0614
      / wr2405 0312 0308 22:10:00 > 0308; m2405 0312 0312 21:00:00 > 0311
      / wr2410 0618 0614 22:10:00 > 0614; m2409 0618 0618 21:00:00 > 0617; rb2410 0618 0617 21:00:00 > 0617";
    check_nights(CTP, files);
}

/// The second file has one instrument's whole trading day, and then the next instrument's.
#[test]
fn a_night_that_follows_its_own_days_trading_has_the_calendar_date() {
    let files = "m2409 0614 0614 14:00:00 > 0614; m2409 0614 0614 14:00:01 > 0614; m2409 0614 0614 21:00:00 > 0614
      / SR409 0614 0614 09:00:00 > 0614; SR409 0614 0614 09:00:01 > 0614;
        TA409 0614 0614 21:00:00 > 0613; TA409 0614 0614 09:00:00 > 0614";
    check_nights(CTP, files);
}

/// The fourth file is newest first. In the last, the recorder's own date turned a moment early.
#[test]
fn old_vnpy_dates_are_the_calendars_unless_the_rows_show_otherwise() {
    let files = "ag2412 0614 23:59:59 > 0614; ag2412 0615 00:00:00 > 0615; ag2412 0617 09:00:00 > 0617
      / ag2412 0617 23:59:59 > 0614; ag2412 0617 00:00:00 > 0615; ag2412 0617 09:00:00 > 0617
      / ag2412 0612 23:59:59 > 0612; ag2412 0612 01:00:00 > 0613; ag2412 0613 09:00:00 > 0613
      / m2409 0617 09:00:01 > 0617; m2409 0617 09:00:00 > 0617; m2409 0617 22:00:00 > 0614; m2409 0617 21:00:00 > 0614
      / ag2412 0612 23:59:58 > 0612; ag2412 0613 23:59:59 > 0612; ag2412 0613 00:00:00 > 0613";
    check_nights("symbol,date,time", files);
}
