//! Reads any bytes as a file, in whichever format they look like. The last byte picks the options.

#![no_main]

use std::io::Cursor;

use libfuzzer_sys::fuzz_target;
use tickwire::market::Tick;
use tickwire_replay::{CsvWriter, DateOrder, Reader, ReaderBuilder, TimeFormat};

fn options(bits: u8) -> ReaderBuilder {
    let builder = Reader::builder().skip_bad(bits & 1 == 0);
    match bits >> 1 & 7 {
        0 => builder.date("2024-06-14"),
        1 => builder.tz("America/Chicago"),
        2 => builder.column("time", "1").column("last", "2"),
        3 => builder.instrument("m2409").night("2024-06-17", "2024-06-14"),
        4 => builder.tz("UTC").time_format(TimeFormat::Millis).date_order(DateOrder::MonthFirst),
        _ => builder,
    }
}

fuzz_target!(|bytes: &[u8]| {
    let builder = options(bytes.last().copied().unwrap_or(0));
    let Ok(reader) = builder.read("m2409_20240617", Cursor::new(bytes.to_vec())) else { return };
    let status = reader.status();
    let records: Vec<_> = reader.map_while(Result::ok).collect();
    assert!(records.is_sorted_by_key(|record| record.pace_ns));
    assert!(status.take_notes().iter().all(|note| !note.contains(char::is_control)));

    // Whatever is read can be sent, and exported without a panic.
    let mut table = CsvWriter::new(Vec::new()).unwrap();
    for tick in records.iter().filter_map(|record| record.tick()) {
        assert_eq!(Tick::decode(tick.encode()), Ok(tick));
        table.write(&tick).unwrap();
    }
});
