//! What a number, a column or a name means is proven by the rows, the header or a flag, or refused.

use tickwire::market::Tick;

use crate::cases::{check, read_as};
use crate::read;

const BID: &str = "symbol\ttime\tbid\tbid_size|x\t1718326800\t@\t1";

fn bid(tick: &Tick) -> String {
    tick.levels[0].bid.to_string()
}

#[test]
fn each_spelling_gives_the_exact_decimal_and_the_largest_double_is_absent() {
    let same = "3667.3999999999996|3667.4000000000001|+3667.400000000000000|3.6674e+003|36674E-1|\
        3,667.4|3667,4|3.667,4|3\u{a0}667,40|3 667.4|3'667.4|3667.39990234375|3667.399902";
    let absent = format!(
        "1.7976931348623157e+308|1.79769e308|1.80E+308|2e+308|-1.8e308|{:.6}|3.4028235e38|\
         9223372036854775807|N/A|#N/A|-nan",
        f64::MAX
    );
    for (cells, right) in [(same, "3667.4"), (&absent, "absent")] {
        cells.split('|').for_each(|cell| check(BID, bid, &format!("{cell} => {right}")));
    }
    for cell in "3667,4|36 67|1.2.3|.|e5|1e|$5|#VALUE!|0x10|1e10|1.+5".split('|') {
        check(BID, bid, &format!("--decimal point : {cell} => ! {cell}"));
    }
    for size in ["-1", "1.5", "5e9"] {
        check("symbol,time,bid,bid_size|x,1718326800,1,@", bid, &format!("{size} => ! {size}"));
    }
    check(BID, bid, "12345678.123456789 => 12345678.123456789");
    check(BID, bid, "12345678.100000001 => 12345678.1");
    let noisy = "38548903100.099998 => 38548903100.1";
    check("symbol,time,last,turnover|x,1718326800,1,@", |tick| tick.turnover, noisy);
}

#[test]
fn a_price_is_neither_a_float32s_noise_nor_32nds_nor_thousands_unproven() {
    let cases = "\u{2212}0.00390625|1234567.123456789|-0.05 => -0.00390625 1234567.123456789 -0.05
        65432.1015625|0.10000000149011612 => 65432.1 0.1
        102.00390625|130.0078125|102.003906 => 102.00390625 130.0078125 102.003906
        5391.200195|65432.101562|78.349998|0.006543 => 5391.2 65432.1 78.35 0.006543
        78.349998|78.123456 => 78.349998 78.123456
        110'165 => ! 110'165 & 32nds
        110'16.5 => ! 32nds
        110-16+ => ! 32nds
        109 085|109 090 => ! 109 085 & 32nds & --decimal
        109 085|109 500 => 109085 109500
        --decimal comma : 109 085|3,667|65432,1016 => 109085 3.667 65432.1016
        --decimal point : 3,667 => 3667
        3,667 => ! line 2 & column 3 & --decimal";
    check(BID, bid, cases);
}

#[test]
fn zero_and_minus_one_are_prices_only_with_a_size() {
    let cases = "x,1,5,-1.00,0,2,1|x,1,5,-1.00,3,2,1 => 1/absent/2 1/-1/2
        SP m2409&m2501,0,5,-2.5,1,0,3|SP m2409&m2501,0,0,0,0,0.0,0 => 0/-2.5/0 absent/absent/absent";
    let show = |tick: &Tick| format!("{}/{}/{}", tick.last, bid(tick), tick.levels[0].ask);
    check("time,symbol,last,volume,bid,bid_size,ask,ask_size|1718326800,@", show, cases);
}

#[test]
fn a_last_number_that_was_cut_is_left_out_and_a_whole_one_is_kept() {
    for (first, last, kept) in
        [("3650.00", "3651.2", 1), ("3650", "365", 1), ("3650.5", "3651", 2), ("1000", "999", 2)]
    {
        let read = read(format!("symbol,time,last\nx,1718326800,{first}\nx,1718326801,{last}"));
        assert_eq!((read.ticks().len(), read.notes.contains("cut short")), (kept, kept == 1));
    }
}

#[test]
fn quotes_in_the_price_column_are_never_trades() {
    let cases = "time,Kind,price|1718326800,Bid,4|1718326801,Trade,5 => ! Kind & --rows
        --rows Kind=trade : time,Kind,price|1718326800,Bid,4|1718326801,Trade,5 => 5
        time,side,price|1718326800,B,4|1718326801,A,5 => 4 5";
    check("--instrument x : @", |tick| tick.last, cases);
    let late =
        format!("time,Type,price\n{}1718326801,BID,4\n", "1718326800,TRADE,5\n".repeat(15_000));
    read_as("--instrument x", late).assert_refused(&["line 15002", "--rows"]);
}

/// Each tick shows its last size, volume and bid size. What traded at the bid is not what is bid.
#[test]
fn a_volume_is_the_days_or_the_trades_as_the_rows_prove() {
    let cases = "time,price,volume|90000,7,5|90001,7,2 => 5/0/0 2/0/0
        time,last,volume|90000,7,2|90001,7,5 => 0/2/0 0/5/0
        time,last,volume|90001,7,5|90000,7,2 => 0/5/0 0/2/0
        time,ms,last,volume|90000,500,7,5|90000,0,7,2 => 0/5/0 0/2/0
        time,price,volume|90000,7,2|90001,7,5 => ! volume=3 or last_size=3
        --columns last_size=3 : time,price,volume|90000,7,2|90001,7,5 => 2/0/0 5/0/0
        time,last,bid,volume|90000,7,7,1|90001,8,7,1 => 1/0/0 1/0/0
        time,last,volume,BidVolume,AskVolume|90000,7,2,2,0|90001,8,3,0,3 => ! last_size=3
        time,last,size,BidVolume|90000,7,5,4|90001,7,2,1 => 5/0/0 2/0/0
        time,last,volume,bid,ask,BidVolume,AskVolume|90000,7,5,7,8,5,0|90001,8,2,7,8,0,2 => 5/0/0 2/0/0";
    let form = "--instrument rb2410 --date 2024-06-14 : @";
    check(form, |it| format!("{}/{}/{}", it.last_size, it.volume, it.levels[0].bid_size), cases);
    let falling = "time,last,volume,turnover|90000,7,5,35|90001,7,2,14 => absent absent";
    check(form, |tick| tick.turnover, falling);
}

#[test]
fn a_name_gives_its_exchange_unless_the_zone_leaves_a_doubt() {
    let cases = "--tz America/Chicago : SI2409,|ZC2412, => SI2409/unknown ZC2412/unknown
        --tz UTC : ZC2412, => ZC2412/unknown
        --tz +08:00 : ZC2412,|SR3Z4, => ZC2412/CZCE SR3Z4/unknown
        SPD CF901&CF905,|m2409-C-3000,|rb2410.SHFE, => SPD CF901&CF905/CZCE m2409-C-3000/DCE rb2410/SHFE
        KQ.m@SHFE.rb,|ZN,Exchange.CBOT => KQ.m@SHFE.rb/unknown ZN/CBOT";
    let show = |tick: &Tick| format!("{}/{}", tick.instrument, tick.exchange);
    check("symbol,exchange,time,last|@,1718326800,1", show, cases);
}

#[test]
fn a_column_is_found_in_each_recorders_spelling_or_by_the_flag() {
    for header in "BidVolume2|bid_volume_2|Bid Volume 2|申买量二|买二量|bid_sz_02|b2_v".split('|')
    {
        let case =
            format!("time,bid,bid2,{header},BidPrice6,BidPrice10,a|1718326800,9,8,7,x,x,x => 7");
        check("--instrument x : @", |tick| tick.levels[1].bid_size, &case);
    }
    let cases =
        "time,bid_0,bid_1,TheAsk|1718326800,5,4,6 => 5 ~ 4 (TheAsk) is not read & --columns ask=4
        --columns time=When --columns bid=px : When;Px|1718326800;5 => 5
        --columns time=2 --columns bid=1 : 5,1718326800 => 5
        --columns time=2 --columns bid=1 : 4,oops|5,1718326800 => 5 ~ line 1 is left out
        --columns time=2 --columns bid=1 : Px,When|4,oops|5,1718326800 => ! line 2 & not a time
        --columns time=2 --columns bid=1 --skip-bad : Px,When|4,oops|5,1718326800 => 5 ~ skipped
        When,Px|1718326800,5 => ! --columns & \"When\"
        --columns bid=Buy : time,last => ! no column \"Buy\"
        --columns bit=Buy : time,last => ! not a field & open_interest
        time,last,symbol,Last => ! 2 (last) and 4 (Last) & --columns last=2
        datetime,open,high,low,close => ! bars are not ticks";
    check("--instrument x : @", bid, cases);
}
