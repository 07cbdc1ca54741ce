//! The times that records are paced by, and choosing and merging records.

use std::time::Duration;

use tickwire::clock::Time;
use tickwire_replay::{Pace, Pacer, Reader};

use crate::cases::check;
use crate::{drain, read};

/// Each of `rows` is an instrument and a time on 14 June 2024, in UTC.
fn table(rows: &str) -> String {
    let row = |row: &str| format!("{}Z,1\n", row.trim().replace(' ', ",2024-06-14T"));
    format!("symbol,time,last\n{}", rows.split(';').map(row).collect::<String>())
}

#[test]
fn stale_first_rows_and_a_stray_time_stall_nothing_and_a_real_break_is_kept() {
    for (rows, seconds) in [
        ("a 07:00:00; b 06:40:00; a 13:00:00; b 13:00:01; a 13:00:02", &[0, 0, 0, 1, 2][..]),
        ("a 07:00:00; a 07:16:00; a 10:40:00; a 13:00:00; a 13:00:01", &[0, 0, 0, 0, 1]),
        ("a 15:00:00; b 01:00:00; b 01:00:03; b 01:00:04", &[0, 0, 3, 4]),
        ("a 01:00:00; a 01:00:01; b 09:00:00; a 01:00:02", &[0, 1, 1, 2]),
        ("a 01:00:00; a 01:00:02; b 01:00:01; a 01:00:03", &[0, 2, 2, 3]),
        ("a 01:00:00; a 01:00:01; a 02:00:00; a 02:00:01", &[0, 1, 3600, 3601]),
    ] {
        let records = read(table(rows)).records;
        let paces = records.iter().map(|it| (it.pace_ns - records[0].pace_ns) / 1_000_000_000);
        assert_eq!(paces.collect::<Vec<_>>(), seconds, "{rows}");
    }
}

#[test]
fn a_pacer_skips_a_step_back_shortens_a_break_and_never_drifts_or_stands_still() {
    let pacer = |pace| Pacer::new(pace, Time::from_nanos(7));
    let dues = |pace, gap, times: &[i64]| {
        let mut pacer = pacer(pace).unwrap().max_gap(Duration::from_nanos(gap));
        times.iter().map(|&time| pacer.due(time).as_nanos()).collect::<Vec<_>>()
    };
    assert_eq!(dues(Pace::Speed(2.0), u64::MAX, &[1000, 1100, 400, 1200]), [7, 57, 57, 107]);
    assert_eq!(dues(Pace::Speed(1.0), 100, &[i64::MIN, i64::MAX - 5, i64::MAX]), [7, 107, 112]);
    assert_eq!(dues(Pace::Rate(3.0), 0, &vec![0; 300_001])[300_000], 100_000_000_000_007);
    for pace in [Pace::Speed(0.0), Pace::Speed(f64::NAN), Pace::Rate(-1.0)] {
        assert!(pacer(pace).is_err());
    }
}

#[test]
fn a_window_and_instruments_choose_records() {
    let cases = "--from 2024-06-14 => ! --tz
        --tz +08:00 --from 2024-06-14T09:00:01 --until 2024-06-14T09:01 => b c
        --tz +08:00 --from 2024-06-14T01:00:02Z --until 2024-06-15 => c a
        --until 2024-06-14T01:01Z => a b c
        --until 2024-06-13T20:01-05:00 => a b c
        --instrument a --instrument c => a c a
        --instrument z =>  ~ none of its 4 records
        --from 09:00:00 => ! --from & date and time";
    let rows = table("a 01:00:00; b 01:00:01; c 01:00:02; a 01:01:00").replace('\n', "|");
    check("@", |tick| tick.instrument, &cases.replace(" =>", &format!(" : {rows} =>")));
}

#[test]
fn files_merge_by_time_in_their_order_at_ties_and_an_instrument_chooses_among_them() {
    let folder = tempfile::tempdir().unwrap();
    let paths = ["rb2410.csv", "hc2410.csv"].map(|name| folder.path().join(name));
    let merged = |builder: tickwire_replay::ReaderBuilder, texts: [String; 2]| {
        paths.iter().zip(texts).for_each(|(path, text)| std::fs::write(path, text).unwrap());
        drain(builder.open_all(&paths))
    };
    let files =
        ["s 15:00:00; a 01:00:00; b 01:00:00; a 01:00:02", "x 01:00:00; x 01:00:01; y 01:00:03"];
    assert_eq!(
        merged(Reader::builder(), files.map(table)).each(|it| it.instrument),
        "s a b x x a y"
    );
    merged(Reader::builder(), [files[0], "x 01:00:00; x 61:00:00"].map(table))
        .assert_refused(&["line 3"]);
    let unnamed = ["time,last\n2024-06-14 09:00:00,1\n"; 2].map(String::from);
    assert_eq!(
        merged(Reader::builder().instrument("SHFE.hc2410"), unnamed).each(|it| it.instrument),
        "hc2410"
    );
}
