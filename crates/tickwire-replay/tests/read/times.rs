//! A time's form, fraction and zone are proven by the rows, the header or a flag, or else refused.

use crate::cases::{check, china_day, read_as, time};

#[test]
fn each_spelling_gives_the_same_time_and_a_doubtful_or_destroyed_one_is_refused() {
    let form = "--tz UTC --date 2024-06-14 : symbol;last;time|x;1;@";
    let spellings = "21:05:09.5|21:05:09,500|21:05:09:500|9:05:09.5 PM|20240614 210509.5|\
        2024-06-14 21:05:09.500000|2024/6/14 21:05:09.5|20240614 21:05:09.5|14.06.2024 21:05:09.5|\
        6/14/2024 21:05:09.5|14 Jun 2024 21:05:09.5|2024-06-15 05:05:09.5 UTC+8|\
        20240614210509500|20240614210509.5|2024-06-15T02:35:09.5+05:30|\
        2024-06-14 17:05:09.5-0400|2024-06-14T21:05:09.5Z|1718399109.5|1718399109500|\
        1718399109500000|1718399109500000000|1.7183991095e+18|2024-06-15 05:05:09.5+08:06";
    for cell in spellings.split('|') {
        check(form, |tick| tick.time_ns, &format!("{cell} => 1718399109500000000"));
    }
    for cell in ["24:00:00", "0.875", "45457.875", "20240614", "21:05:60", "21:05:09x"] {
        check(form, time, &format!("{cell} => ! {cell}"));
    }
    let cases = "08:42.5 => ! no hour & spreadsheet
        2024/6/14 21:05 => ! lost its seconds
        1.7184E+18 => ! rounded
        2.02406E+13 => ! rounded";
    check(form, time, cases);
}

#[test]
fn digits_after_the_seconds_are_a_fraction_or_a_count_as_the_rows_prove() {
    let cases = "0.0|0.5|1.0 => 0 500000 0
        0.25|0.5 => 250000 500000
        0.87|1.087 => 870000 87000
        0.87|0.412|1.5 => 87000 412000 5000
        0.87|1.500 => 87000 500000
        0.5000|1.250000 => 5000 250000
        0.7000Z|0.62000Z|0.418000Z => 7000 62000 418000
        0.120Z|1.5Z => 120000 500000
        0.9001|0.123456 => 9001 123456
        0.120|1.123456 => ! --subsecond
        0.500|1.5 => ! --subsecond fraction or millis
        --skip-bad : 0.1234|1.12345 => ! fraction or micros
        --subsecond micros : 0.5 => 5";
    let form = "--tz UTC : symbol,time,last|x,2024-06-14 09:00:0@,1";
    check(form, |tick| tick.time_ns / 1000 % 1_000_000, cases);
}

#[test]
fn a_bare_number_is_a_time_of_day_only_in_a_proven_or_given_format() {
    let cases = "85959500|93000000 => 14T08:59:59 14T09:30:00
        93000 => 14T09:30:00
        34200000|34201500 => ! --time-format
        900|75300|3725010 => ! --time-format
        34200 => ! --time-format
        3420000000 => ! --time-format
        34200000000 => ! --time-format
        --time-format millis : 34201500 => 14T09:30:01";
    check("--tz UTC --date 2024-06-14 --skip-bad : symbol,time,last|x,@,1", time, cases);
}

#[test]
fn a_column_of_microseconds_is_added_or_asked_about() {
    let cases = "time,last,Microseconds|1718326800,1,15250 => 15250000
        time,last,ms,us|1718326800,1,15,250|1718326801,1,15,15250 => 15250000 15250000
        time,last,ms,us|1718326800,1,15,16250 => ! disagrees
        time,last,EventMicros|1718326800,1,15250 => ! --columns micros=3";
    check("--instrument x : @", |tick| tick.time_ns % 1_000_000_000, cases);
}

#[test]
fn a_zone_comes_from_the_header_the_flag_or_a_chinese_product() {
    let cases = "Time (UTC),last|09:00:00,1 => 14T09:00:00
        Gmt time,last|09:00:00,1 => 14T09:00:00
        time_utc,last|09:00:00,1 => 14T09:00:00
        Time (UTC+2),last|09:00:00,1 => 14T07:00:00
        Time ET,last|09:00:00,1 => 14T13:00:00
        Time (Berlin),last|09:00:00,1 => 14T07:00:00
        Time [Asia/Tokyo],last|09:00:00,1 => 14T00:00:00
        time,tz,last|01:00:00,UTC,1 => 14T01:00:00
        Time (CST),last|09:00:00,1 => ! --tz
        --tz +08:00 : Time (UTC),last|09:00:00,1 => ! --tz
        All times are UTC|time,last|01:00:00,1 => ! All times are UTC & --tz
        Time zone: Asia/Kolkata|time,last|01:00:00,1 => ! Kolkata & --tz
        --tz UTC : All times are UTC|time,last|01:00:00,1 => 14T01:00:00
        Shanghai rebar|time,last|09:00:00,1 => 14T01:00:00";
    check("--instrument rb2410 --date 2024-06-14 : @", time, cases);
    let form = "symbol,exchange,time,last|@,2024-06-14 09:00:00,1";
    for product in ["x,", "ag2412,XCEC", "FDAX,EUREX", "ESU4,", "SI2409,", "rb2410,CME"] {
        check(form, time, &format!("{product} => ! --tz"));
    }
    check("InstrumentID,UpdateTime,last|@,2024-06-14 09:00:00,1", time, "GC2412 => ! --tz");
}

#[test]
fn a_named_zone_follows_summer_time_where_the_rows_prove_the_repeated_hour() {
    let cases = "11-03 00:30|11-03 01:50|11-03 01:10|11-03 19:00 => 5 6 7 1
        11-03 01:50|11-03 01:10|11-03 01:20 => 6 7 7
        11-03 01:10|11-03 01:50|11-03 02:10 => ! twice & --tz
        03-10 02:30 => ! line 2 & never showed & --tz";
    let form = "--tz America/Chicago : symbol,time,last|ESZ4,2024-@:00,1";
    check(form, |tick| tick.time_ns / 3_600_000_000_000 % 24, cases);
    let one_pass = "symbol,time,last\nx,2024-11-03 00:30:00,1\nx,2024-11-03 01:10:00,1\n";
    read_as("--tz America/Chicago", one_pass).assert_refused(&["line 3", "twice"]);
}

#[test]
fn a_chinese_product_meets_the_night_rules_in_any_zone() {
    let cases = "2024-06-17 14:00:00Z|2024-06-17 01:00:00Z => 14T14:00:00 17T01:00:00
        2024-06-17 09:00:00-05:00|2024-06-16 20:00:00-05:00 => 14T14:00:00 17T01:00:00
        --tz UTC : 2024-06-17 14:00:00|2024-06-17 01:00:00 => 14T14:00:00 17T01:00:00
        1718632800|1718586000 => 14T14:00:00 17T01:00:00";
    check("symbol,time,last|m2409,@,1", time, cases);
    let cases = "17 22:00:00|17 09:00:00 => 14T14:00:00 17T01:00:00
        12 23:59:59|12 00:00:00|13 00:00:01 => 12T15:59:59 12T16:00:00 12T16:00:01
        12 23:59:59|12 00:00:00 => ! --date";
    check("symbol,datetime,last_price|m2409,2024-06-@+08:00,1", time, cases);
}

#[test]
fn a_globex_evening_under_its_trade_date_is_the_day_before() {
    let cases = "17,17:00:00|17,08:30:00 => 16T22:00:00 17T13:30:00
        17,15:00:00|17,17:00:00 => 17T20:00:00 17T22:00:00
        17,17:00:00 => ! --date
        --date 2024-06-16 : 17,17:00:00 => 16T22:00:00";
    check("--tz America/Chicago : Symbol,Trade Date,Time,Price|x,202406@,1", time, cases);
    let in_one_cell = "17:00:00|08:30:00 => 17T22:00:00 18T13:30:00";
    check("--tz America/Chicago : symbol,time,price|x,2024-06-18 @,1", time, in_one_cell);
}

#[test]
fn a_later_row_or_a_flag_settles_the_order_of_day_and_month() {
    let rows = ["03/04"; 15_000].join("|");
    let cases = format!(
        "--from 2024-03-05 : {rows}|03/13 => 0313
        --date-order dmy : 03/04 => 0403
        --skip-bad : {rows} => ! line 2, & --date-order"
    );
    check("--tz UTC : symbol,date,time,last|x,@/2024,10:00:00,1", china_day, &cases);
}
