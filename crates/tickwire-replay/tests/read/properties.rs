//! Seeded properties: no input makes a reader panic, and what is written is read back.

use proptest::prelude::*;
use proptest::sample::{Index, select, subsequence};
use proptest::test_runner::RngSeed;
use tickwire::market::{
    Amount, Exchange, Instrument, Level, Price, Tick, TradingDay, TradingStatus,
};
use tickwire_replay::{Reader, utc};

use crate::{captures, databento, packets, read, read_with, tables};

const SECOND_NS: i64 = 1_000_000_000;
const HOUR: i64 = 3600;
/// 00:00 on Monday 4 March 2024, on China's clock. That month has no holiday.
const MONDAY: i64 = 1_709_510_400;

fn valid_files() -> Vec<Vec<u8>> {
    let undated = "symbol;time;last\nm2409;23:59:59.5;1,5\nSR409;00:00:00.87;2e3\n";
    let own = include_str!("../stored/table-v1.csv");
    let binary = [databento::file(1), databento::file(3), packets::pcapng(), packets::fragmented()];
    [tables::CLEAN.into(), undated.into(), own.into(), captures::STORED.into()]
        .into_iter()
        .chain(binary)
        .collect()
}

fn price() -> impl Strategy<Value = Price> {
    prop_oneof![Just(Price::ABSENT), Just(Price::ZERO), any::<i64>().prop_map(Price::from_nanos)]
}

prop_compose! {
    fn tick()(
        name in prop::collection::vec(select("aZ09 ,;\"'=+-@&.#\\é价".chars().collect::<Vec<_>>()), 1..12),
        times in prop::array::uniform2(0..7_000_000_000 * SECOND_NS),
        prices in prop::array::uniform14(price()),
        sizes in any::<[u32; 11]>(),
        totals in any::<(u64, u64, i128)>(),
        codes in any::<(u8, u8)>(),
    ) -> Tick {
        let mut tick = Tick::new(Instrument::new(&String::from_iter(name)).unwrap());
        [tick.time_ns, tick.received_ns] = times;
        [tick.last, tick.previous_settlement, tick.upper_limit, tick.lower_limit] = [10, 11, 12, 13].map(|at| prices[at]);
        tick.levels = [0, 2, 4, 6, 8].map(|at| Level::new(prices[at], sizes[at], prices[at + 1], sizes[at + 1]));
        (tick.volume, tick.open_interest, tick.last_size) = (totals.0, totals.1, sizes[10]);
        tick.turnover = Amount::from_nanos(totals.2 / 2);
        (tick.exchange, tick.status) = (Exchange::from_code(codes.0), TradingStatus::from_code(codes.1));
        tick.trading_day = TradingDay::new(2024, codes.0 % 13, 1).unwrap_or_default();
        tick
    }
}

/// A row as its exchange writes it, for a time in a session that begins `day` days after Monday.
fn written(instrument: &str, day: i64, second: i64) -> String {
    let date = |local: i64| utc(local * SECOND_NS).to_string()[..10].replace('-', "");
    let local = MONDAY + day * 24 * HOUR + second;
    let ahead = i64::from(second >= 18 * HOUR) * if day % 7 == 4 { 3 } else { 1 };
    let (calendar, trading) = (date(local), date(MONDAY + (day + ahead) * 24 * HOUR));
    let (trading, action) = match instrument {
        "m2405" => (&trading, &trading),
        "SR405" => (&calendar, &calendar),
        _ => (&trading, &calendar),
    };
    format!("{instrument},{trading},{action},{},1\n", &utc(local * SECOND_NS).to_string()[11..19])
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_damaged_file_never_panics_and_its_pace_never_falls(
        mut file in select(valid_files()),
        edits in prop::collection::vec((any::<Index>(), prop_oneof![any::<u8>(), select(&b"\0\n\",;.:-09e"[..])], 0..4), 1..6),
        skip_bad: bool,
    ) {
        for (place, byte, edit) in edits {
            let at = place.index(file.len());
            match edit {
                0 => file.insert(at, byte),
                1 if file.len() > 1 => drop(file.remove(at)),
                _ => file[at] = byte,
            }
        }
        let read = read_with(Reader::builder().skip_bad(skip_bad), "20240614.csv", file);
        prop_assert!(read.records.is_sorted_by_key(|record| record.pace_ns));
        prop_assert!(!read.error.unwrap_or_default().contains(char::is_control));
    }

    #[test]
    fn an_exported_table_reads_back_the_same(ticks in prop::collection::vec(tick(), 0..4)) {
        prop_assert_eq!(read(tables::exported(&ticks)).ticks(), ticks);
    }

    #[test]
    fn a_double_of_any_price_reads_as_that_price(digits in -999_999_999_i64..999_999_999, places in 0..=9_u32) {
        // A recorder's arithmetic leaves the double a step away from the nearest one.
        let double = (digits as f64 / 10_f64.powi(places as i32)).next_up();
        let exact = Price::from_nanos(digits * 10_i64.pow(9 - places));
        for cell in [format!("{double:.16e}"), format!("{double:.20}")] {
            let text = format!("symbol,time,last,volume\nx,2024-06-14T01:00:00Z,{cell},1\n");
            prop_assert_eq!(read(text).ticks()[0].last, exact, "{}", cell);
        }
    }

    #[test]
    fn any_sessions_of_two_weeks_on_three_exchanges_get_their_true_times(
        sessions in prop::collection::btree_set(
            (select(vec![0, 1, 2, 3, 4, 7, 8, 9, 10, 11]), select(vec![9, 14, 21, 22, 25])),
            1..12,
        ),
        instruments in subsequence(vec!["ag2406", "m2405", "SR405"], 1..=3).prop_shuffle(),
        lags in any::<[u8; 3]>(),
    ) {
        let mut rows = Vec::new();
        for (day, hour) in sessions {
            for step in 0..3 {
                // Each exchange's clock lags differently, and Zhengzhou closes before midnight.
                let open = instruments.iter().zip(lags).filter(|(name, _)| hour < 24 || **name != "SR405");
                rows.extend(open.map(|(&name, lag)| (day, hour * HOUR + step + i64::from(lag), name)));
            }
        }
        let text: String = rows.iter().map(|&(day, second, name)| written(name, day, second)).collect();
        let ticks = read(format!("InstrumentID,TradingDay,ActionDay,UpdateTime,LastPrice\n{text}")).ticks();
        let times: Vec<_> = ticks.iter().map(|tick| tick.time_ns / SECOND_NS + 8 * HOUR - MONDAY).collect();
        let truth: Vec<_> = rows.iter().map(|(day, second, _)| day * 24 * HOUR + second).collect();
        prop_assert_eq!(times, truth, "{}", text);
    }
}
