//! Tests of reading and recording files, through the public API.

mod captures;
mod cases;
mod databento;
mod limits;
mod nights;
mod pacing;
mod packets;
mod properties;
mod tables;
mod times;
mod undated;
mod values;

use std::io::Cursor;

use tickwire::market::Tick;
use tickwire_replay::{Reader, ReaderBuilder, Record};

/// All that a reader gave.
#[derive(Debug, Default)]
struct Read {
    records: Vec<Record>,
    notes: String,
    error: Option<String>,
    skipped: u64,
}

fn read(bytes: impl AsRef<[u8]>) -> Read {
    read_with(Reader::builder(), "file", bytes)
}

fn read_with(builder: ReaderBuilder, name: &str, bytes: impl AsRef<[u8]>) -> Read {
    drain(builder.read(name, Cursor::new(bytes.as_ref().to_vec())))
}

fn drain(reader: Result<Reader, tickwire_replay::Error>) -> Read {
    let mut read = Read::default();
    let reader = match reader {
        Ok(reader) => reader,
        Err(error) => return Read { error: Some(error.to_string()), ..read },
    };
    let status = reader.status();
    for record in reader {
        assert_eq!(read.error, None, "a reader ends at its first error");
        match record {
            Ok(record) => read.records.push(record),
            Err(error) => read.error = Some(error.to_string()),
        }
    }
    Read { notes: status.take_notes().join("\n"), skipped: status.skipped(), ..read }
}

impl Read {
    #[track_caller]
    fn ticks(&self) -> Vec<Tick> {
        assert_eq!(self.error, None);
        self.records.iter().filter_map(Record::tick).collect()
    }

    #[track_caller]
    fn each<T: ToString>(&self, show: impl Fn(&Tick) -> T) -> String {
        self.ticks().iter().map(|tick| show(tick).to_string()).collect::<Vec<_>>().join(" ")
    }

    #[track_caller]
    fn assert_refused(&self, words: &[&str]) {
        let error = self.error.as_deref().expect("the file is refused");
        assert!(words.iter().all(|word| error.contains(word)), "no {words:?} in {error:?}");
    }

    #[track_caller]
    fn assert_noted(&self, words: &[&str]) {
        assert!(words.iter().all(|it| self.notes.contains(it)), "no {words:?} in {:?}", self.notes);
    }
}
