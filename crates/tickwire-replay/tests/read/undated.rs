//! Tables whose date, instrument or time is missing.

use tickwire::market::Tick;

use crate::cases::{check, china_day};

const ROWS: &str = "symbol,time,last|@:00,1";

#[test]
fn a_given_date_is_the_first_live_rows_and_rolls_over_midnight_and_the_weekend() {
    let cases = "ag2412,23:59|ag2412,00:00|au2412,23:59|ag2412,02:30|ag2412,09:00 => 0614 0615 0614 0615 0617
        ag2412,09:00|ag2412,13:30|ag2412,15:00|ag2412,21:00|ag2412,09:00 => 0614 0614 0614 0614 0617
        rb2410,23:00|IF2409,15:00|rb2410,09:00|rb2410,09:01 => 0613 0613 0614 0614
        rb2410,21:00|rb2410,21:01|jd2409,15:00|rb2410,21:02 => 0614 0614 0614 0614
        rb2410,09:00|rb2410,11:00|rb2410,14:00|hc2410,09:00|hc2410,11:00 => 0614 0614 0614 0614 0614
        rb2410,14:00|rb2410,11:00 => 0614 0614";
    check(&format!("20200101.csv --date 2024-06-14 : {ROWS}"), china_day, cases);
    let after_a_dated_row = "20240614,09:00:05|,09:00:06 => 0614 0614";
    check("symbol,date,time,last|rb2410,@,1", china_day, after_a_dated_row);
}

#[test]
fn a_date_in_the_name_is_that_of_the_day_session() {
    let cases = "rb2410,21:00|rb2410,21:01|rb2410,09:00 => 0614 0614 0617 ~ trading day & --date
        ag2412,00:30|ag2412,09:00 => 0615 0617 ~ trading day
        rb2410,14:59|rb2410,13:30|rb2410,09:00|rb2410,22:59 => 0617 0617 0617 0614 ~ trading day
        rb2410,14:59|rb2410,09:00 => ! --date
        --tz America/Chicago : ESU4,17:00 => ! trade date & --date
        --tz +08:00 : rb2410,21:00 => ! --date
        --tz UTC : rb2410,13:00 => ! --date
        ticks_12345678.csv : rb2410,09:00 => ! line 2 & no date & --date";
    check(&format!("rb2410_20240617.csv : {ROWS}"), china_day, cases);
}

#[test]
fn a_row_with_no_time_is_left_out_and_counted() {
    let cases = "N/A|09:00:00|N/A|09:00:05 => 0614 0614 ~ skipped file, line 2: the row has no time & line 4
        N/A => ! no row has a time & --columns";
    check("--date 2024-06-14 : symbol,time,last|rb2410,@,1", china_day, cases);
}

#[test]
fn the_instrument_comes_from_the_flag_or_the_name() {
    let cases = "RM705-2017-03-20.csv.gz : 09:00 => RM705/0320 ~ from its name
        data/SHFE.rb2010_20200601.csv : 09:00 => rb2010/0601 ~ from its name
        record/20240617/m2409-C-3000.csv : 09:00 => m2409-C-3000/0617 ~ from its name
        m2409&m2501_2024_06_17.csv : 09:00 => m2409&m2501/0617 ~ from its name
        ESU4.csv --tz UTC : 2024-06-14 09:00 => ESU4/0614 ~ from its name
        rb2410.csv --instrument hc2410 : 2024-06-14 09:00 => hc2410/0614
        rb2410_rb2501.csv : 2024-06-14 09:00 => ! --instrument";
    let show = |tick: &Tick| format!("{}/{}", tick.instrument, china_day(tick));
    check("time,last|@:00,1", show, cases);
}
