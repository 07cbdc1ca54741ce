//! The times that records are paced by, and choosing and merging records.

use tickwire_replay::{Reader, ReaderBuilder};

use crate::{Read, drain, read, read_with};

/// Each of `rows` is an instrument and a time on 14 June 2024, in UTC.
fn table(rows: &str) -> String {
    let row = |row: &str| format!("{}Z,1\n", row.trim().replace(' ', ",2024-06-14T"));
    format!("symbol,time,last\n{}", rows.split(';').map(row).collect::<String>())
}

/// Each record's pace time, in seconds after the first's.
fn paces(rows: &str) -> Vec<i64> {
    let records = read(table(rows)).records;
    records.iter().map(|record| (record.pace_ns - records[0].pace_ns) / 1_000_000_000).collect()
}

fn names(read: &Read) -> String {
    read.ticks().iter().map(|tick| tick.instrument.to_string()).collect()
}

#[test]
fn stale_first_rows_are_sent_at_once() {
    assert_eq!(
        paces("a 07:00:00; b 06:40:00; a 13:00:00; b 13:00:01; a 13:00:02"),
        [0, 0, 0, 1, 2]
    );
    assert_eq!(
        paces("a 07:00:00; a 07:16:00; a 10:40:00; a 13:00:00; a 13:00:01"),
        [0, 0, 0, 0, 1]
    );
    assert_eq!(paces("a 15:00:00; b 01:00:00; b 01:00:03; b 01:00:04"), [0, 0, 3, 4]);
}

#[test]
fn a_stray_time_stalls_nothing_and_a_real_break_is_kept() {
    assert_eq!(paces("a 01:00:00; a 01:00:01; b 09:00:00; a 01:00:02"), [0, 1, 1, 2]);
    assert_eq!(paces("a 01:00:00; a 01:00:02; b 01:00:01; a 01:00:03"), [0, 2, 2, 3]);
    assert_eq!(paces("a 01:00:00; a 01:00:01; a 02:00:00; a 02:00:01"), [0, 1, 3600, 3601]);
}

#[test]
fn a_window_and_instruments_choose_records() {
    let text = table("a 01:00:00; b 01:00:01; c 01:00:02; a 01:01:00");
    read_with(Reader::builder().from("2024-06-14"), "file", &text).assert_refused(&["--tz"]);
    let chosen = |builder: ReaderBuilder| read_with(builder.tz("+08:00"), "file", &text);
    assert_eq!(
        names(&chosen(Reader::builder().from("2024-06-14 09:00:01").until("2024-06-14T09:01"))),
        "bc"
    );
    assert_eq!(
        names(&chosen(Reader::builder().from("2024-06-14T01:00:02Z").until("2024-06-15"))),
        "ca"
    );
    for minute in ["2024-06-14T01:01Z", "2024-06-13 20:01-05:00"] {
        assert_eq!(names(&chosen(Reader::builder().until(minute))), "abc");
    }
    assert_eq!(names(&chosen(Reader::builder().instrument("a").instrument("c"))), "aca");
    chosen(Reader::builder().instrument("z")).assert_noted(&["none of its 4 records"]);
    chosen(Reader::builder().from("09:00:00")).assert_refused(&["--from", "date and time"]);
}

#[test]
fn files_merge_by_time_and_equal_times_keep_their_order() {
    let folder = tempfile::tempdir().unwrap();
    let files =
        ["s 15:00:00; a 01:00:00; b 01:00:00; a 01:00:02", "x 01:00:00; x 01:00:01; y 01:00:03"];
    let paths = [0, 1].map(|index| {
        let path = folder.path().join(index.to_string());
        std::fs::write(&path, table(files[index])).unwrap();
        path
    });
    assert_eq!(names(&drain(Reader::builder().open_all(&paths))), "sabxxay");
}

#[test]
fn among_files_that_are_named_for_their_instruments_an_instrument_chooses() {
    let folder = tempfile::tempdir().unwrap();
    let paths = ["rb2410.csv", "hc2410.csv"].map(|name| folder.path().join(name));
    paths
        .iter()
        .for_each(|path| std::fs::write(path, "time,last\n2024-06-14 09:00:00,1\n").unwrap());
    assert_eq!(
        names(&drain(Reader::builder().instrument("SHFE.hc2410").open_all(&paths))),
        "hc2410"
    );
}
