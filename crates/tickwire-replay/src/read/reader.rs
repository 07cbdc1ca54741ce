//! The reader and its builder.

use std::fmt;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use itertools::Itertools;
use tickwire::clock::Timestamp;
use tickwire::feed::ArchiveReader;
use tickwire::market::{Instrument, Tick};

use super::options::{self, Options};
use super::source::{self, Records};
use crate::archive::{Member, in_file, in_stream};
use crate::error::Error;
use crate::input;
use crate::record::Record;
use crate::status::{Origin, Status};
use crate::table::DecimalMark;
use crate::time::{DateOrder, Subsecond, TimeFormat, Zone};

/// The records of one file, or of several merged by time, in constant memory.
///
/// Each file's records keep their order. The iterator ends after its first error. What the reader
/// had to assume is in its [`Status`], and should be shown to the user.
pub struct Reader {
    records: Records,
    status: Status,
}

impl Reader {
    /// Opens one file with the default options. The path `-` is standard input.
    ///
    /// # Errors
    ///
    /// If the file cannot be opened, or is in no known format.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        Self::builder().open(path)
    }

    /// Options for what a file does not say, and for which part of it to take.
    pub fn builder() -> ReaderBuilder {
        ReaderBuilder::default()
    }

    /// Its progress and notes, for any thread.
    pub fn status(&self) -> Status {
        self.status.clone()
    }

    /// Its ticks, without any other records.
    pub fn ticks(&mut self) -> impl Iterator<Item = Result<Tick, Error>> {
        self.filter_map(|record| record.map(|record| record.tick()).transpose())
    }
}

impl Iterator for Reader {
    type Item = Result<Record, Error>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        self.records.next()
    }
}

impl fmt::Debug for Reader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reader").field("status", &self.status).finish_non_exhaustive()
    }
}

/// Options for a [`Reader`]. A bad value is reported when a file is opened.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct ReaderBuilder {
    options: Options,
    /// The first option whose value cannot be used, and why.
    bad: Option<(&'static str, String)>,
    max_expansion: Option<u64>,
    skip_bad: bool,
}

impl ReaderBuilder {
    /// Takes only this instrument, or names the instrument of a file that does not name it.
    ///
    /// Call it again to take several.
    pub fn instrument(mut self, name: &str) -> Self {
        let name = self.checked("instrument", Instrument::new(name));
        self.options.table.instruments.extend(name);
        self
    }

    /// The calendar date of the first row that is not stale, as `2024-06-14`.
    ///
    /// It dates a table that has no dates, and settles the first night of one that has.
    pub fn date(mut self, date: &str) -> Self {
        self.options.table.date = self.checked("date", options::day(date));
        self
    }

    /// The zone of times that have no offset: `America/Chicago`, `UTC` or `+08:00`.
    ///
    /// Without it, a table's header must name the zone, unless its products are Chinese.
    pub fn tz(mut self, zone: &str) -> Self {
        self.options.table.zone = self.checked("tz", options::zone(zone));
        self
    }

    /// Reads `field`, such as `last` or `bid_size`, from the column with this header or number.
    ///
    /// An empty header says that no column holds the field.
    pub fn column(mut self, field: &str, header: &str) -> Self {
        let column = self.checked("columns", field.parse().map(|it| (it, header.into())));
        self.options.table.columns.extend(column);
        self
    }

    /// Says on which `evening` the night session of `trading_day` began.
    pub fn night(mut self, trading_day: &str, evening: &str) -> Self {
        let night = self.checked("night", options::night(trading_day, evening));
        self.options.table.nights.extend(night);
        self
    }

    /// Says what a time's `.5` is. By default the rows decide.
    pub fn subsecond(mut self, subsecond: Subsecond) -> Self {
        self.options.table.subsecond = Some(subsecond);
        self
    }

    /// Says what a time that is a bare number counts. By default the rows must prove it.
    pub fn time_format(mut self, format: TimeFormat) -> Self {
        self.options.table.time_format = Some(format);
        self
    }

    /// Says whether `1/2/2024` has the month or the day first. By default the rows must prove it.
    pub fn date_order(mut self, order: DateOrder) -> Self {
        self.options.table.date_order = Some(order);
        self
    }

    /// Takes only the rows of a table that have `value` in the column with this header or number.
    ///
    /// Call it again to take the rows with any of several values.
    pub fn rows(mut self, header: &str, value: &str) -> Self {
        self.options.table.rows.push((header.into(), value.into()));
        self
    }

    /// Says what the decimal mark is. By default the rows decide.
    pub fn decimal(mut self, mark: DecimalMark) -> Self {
        self.options.table.decimal = Some(mark);
        self
    }

    /// Leaves out records before this time: `2024-06-14 21:00:00`, in the file's zone or with an offset.
    pub fn from(mut self, time: &str) -> Self {
        self.options.from = self.checked("from", options::moment(time));
        self
    }

    /// Leaves out records at or after this time.
    pub fn until(mut self, time: &str) -> Self {
        self.options.until = self.checked("until", options::moment(time));
        self
    }

    /// Takes only the packets of a pcap to this address, or this address and port: `224.0.31.1:14310`.
    ///
    /// Call it again to take several.
    pub fn group(mut self, group: &str) -> Self {
        let group = self.checked("group", options::group(group));
        self.options.packets.groups.extend(group);
        self
    }

    /// Takes only the packets of a pcap to this UDP port. Call it again to take several.
    pub fn port(mut self, port: u16) -> Self {
        self.options.packets.ports.push(port);
        self
    }

    /// How many times its size a compressed file may expand to, once past 32 MiB. The default is 500.
    pub fn max_expansion(mut self, times: u64) -> Self {
        self.max_expansion = Some(times);
        self
    }

    /// Goes on past a bad row or packet, and counts it in the reader's [`Status`].
    pub fn skip_bad(mut self, skip: bool) -> Self {
        self.skip_bad = skip;
        self
    }

    /// Opens one file, or the folder of a feed's archive. The path `-` is standard input.
    ///
    /// # Errors
    ///
    /// If an option is bad, or the file cannot be opened or is in no known format.
    pub fn open(&self, path: impl AsRef<Path>) -> Result<Reader, Error> {
        self.open_all(&[path])
    }

    /// Opens several files, to be merged by time, as the files in a zip archive are.
    ///
    /// At equal times the earlier file goes first.
    ///
    /// # Errors
    ///
    /// As for [`Self::open`].
    pub fn open_all(&self, paths: &[impl AsRef<Path>]) -> Result<Reader, Error> {
        let (status, mut files) = (self.start()?, Vec::new());
        for path in paths.iter().map(AsRef::as_ref) {
            files.extend(match path.to_string_lossy().as_ref() {
                "-" => in_stream("standard input", Box::new(io::stdin()), u64::MAX, &status),
                name if path.is_dir() => {
                    let zone = self.options.table.zone.clone().or(Some(Zone::UTC));
                    let from = self.options.from.and_then(|it| it.instant(zone.as_ref()));
                    let folder = ArchiveReader::open(path, from.map(Timestamp::from_nanos))?;
                    let size = folder.stored_bytes();
                    in_stream(name, Box::new(folder), size, &status)
                }
                name => in_file(name, File::open(path), &status),
            }?);
        }
        self.merge(files, status)
    }

    /// Reads any stream as the file `name`, which may hold its instrument and date.
    ///
    /// # Errors
    ///
    /// As for [`Self::open`].
    pub fn read(&self, name: &str, stream: impl Read + Send + 'static) -> Result<Reader, Error> {
        let status = self.start()?;
        self.merge(in_stream(name, Box::new(stream), u64::MAX, &status)?, status)
    }

    fn checked<T>(&mut self, name: &'static str, value: Result<T, impl ToString>) -> Option<T> {
        value.map_err(|problem| self.bad.get_or_insert((name, problem.to_string()))).ok()
    }

    /// A new reader's status, unless an option is bad.
    fn start(&self) -> Result<Status, Error> {
        self.bad.clone().map_or(Ok(Status::new()), |(name, why)| Err(Error::option(name, why)))
    }

    fn merge(&self, files: Vec<Member>, status: Status) -> Result<Reader, Error> {
        let mut options = self.options.clone();
        options.table.merging = files.len() > 1;
        let max_ratio = self.max_expansion.unwrap_or(input::DEFAULT_MAX_EXPANSION);
        let open = |(name, size, stream): Member| {
            status.expect_bytes(size);
            let origin = Origin::new(&name, status.clone(), self.skip_bad);
            let input = input::open(stream, status.clone(), max_ratio)
                .map_err(|cause| origin.error(cause))?;
            source::open(input, Path::new(&name), &options, origin)
        };
        let mut sources: Vec<_> = files.into_iter().map(open).try_collect()?;
        let records = if sources.len() == 1 { sources.remove(0) } else { by_time(sources) };
        Ok(Reader { records, status })
    }
}

/// The records of all `sources`, up to the first error of any. At ties the earlier source is first.
fn by_time(sources: Vec<Records>) -> Records {
    let keyed = sources.into_iter().enumerate().map(|(index, source)| {
        source.map(move |item| ((item.as_ref().ok().map(|it| it.pace_ns), index), item))
    });
    let merged = keyed.kmerge_by(|one, other| one.0 < other.0);
    Box::new(merged.map(|(_, item)| item).take_while_inclusive(Result::is_ok))
}
