//! Tables of cases, each of which is a small file with what it must give.
//!
//! A case is one line: `flags : rows => values ~ words of a note`, or `=> ! words of a refusal`. The
//! flags and the note may be left out. Rows are parted by `|`, and lists of words by `&`.

use tickwire::market::Tick;
use tickwire_replay::{DateOrder, DecimalMark, Reader, ReaderBuilder, Subsecond, TimeFormat, utc};

use crate::{Read, read_with};

/// Reads `bytes` under flags as the program takes them. A word with no dashes names the file.
pub(crate) fn read_as(flags: &str, bytes: impl AsRef<[u8]>) -> Read {
    let (mut builder, mut name, mut words) = (Reader::builder(), "file", flags.split_whitespace());
    while let Some(word) = words.next() {
        match word.strip_prefix("--") {
            Some("skip-bad") => builder = builder.skip_bad(true),
            Some(flag) => builder = with(builder, flag, words.next().unwrap()),
            None => name = word,
        }
    }
    read_with(builder, name, bytes)
}

fn with(builder: ReaderBuilder, flag: &str, value: &str) -> ReaderBuilder {
    let (left, right) = value.split_once('=').unwrap_or_default();
    match (flag, value) {
        ("instrument", _) => builder.instrument(value),
        ("tz", _) => builder.tz(value),
        ("date", _) => builder.date(value),
        ("from", _) => builder.from(value),
        ("until", _) => builder.until(value),
        ("group", _) => builder.group(value),
        ("port", _) => builder.port(value.parse().unwrap()),
        ("night", _) => builder.night(left, right),
        ("columns", _) => builder.column(left, right),
        ("rows", _) => builder.rows(left, right),
        ("subsecond", "micros") => builder.subsecond(Subsecond::Micros),
        ("time-format", "millis") => builder.time_format(TimeFormat::Millis),
        ("date-order", "dmy") => builder.date_order(DateOrder::DayFirst),
        ("decimal", "point") => builder.decimal(DecimalMark::Point),
        ("decimal", "comma") => builder.decimal(DecimalMark::Comma),
        _ => panic!("--{flag} {value} is not known"),
    }
}

/// Checks each of `cases`. `form` is `flags : header|row`, and each of a case's rows fills its `@`.
/// A form with no header takes the case's first row for one.
#[track_caller]
pub(crate) fn check<T: ToString>(form: &str, show: impl Fn(&Tick) -> T, cases: &str) {
    let (common, form) = form.split_once(" : ").unwrap_or(("", form));
    let (header, row) = form.split_once('|').unwrap_or(("", form));
    for case in cases.lines().map(str::trim) {
        let (input, right) = case.split_once(" => ").unwrap();
        let (flags, rows) = input.split_once(" : ").unwrap_or(("", input));
        let rows: String = rows.split('|').map(|it| row.replace('@', it) + "\n").collect();
        let read = read_as(&format!("{common} {flags}"), format!("{header}\n{rows}").trim_start());
        let (right, note) = right.split_once(" ~ ").unwrap_or((right, ""));
        let has = |text: &str, words: &str| words.split(" & ").all(|word| text.contains(word));
        if let Some(words) = right.strip_prefix("! ") {
            let error = read.error.unwrap_or_default();
            assert!(has(&error, words) && read.records.is_empty(), "{case}: {error:?}");
        } else {
            assert_eq!(read.error, None, "{case}");
            assert_eq!(read.each(&show), right, "{case}");
            let notes = read.notes;
            assert!(has(&notes, note) && notes.is_empty() == note.is_empty(), "{case}: {notes}");
        }
    }
}

/// A tick's day and time in UTC, as `14T21:00:00`.
pub(crate) fn time(tick: &Tick) -> String {
    utc(tick.time_ns).to_string()[8..19].into()
}

/// A tick's month and day in China, as `0614`.
pub(crate) fn china_day(tick: &Tick) -> String {
    utc(tick.time_ns + 8 * 3_600_000_000_000).to_string()[5..10].replace('-', "")
}
