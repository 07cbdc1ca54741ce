//! One file's records: its format is found, then its records are chosen and scheduled.

use std::collections::HashSet;
use std::ops::Range;
use std::path::Path;

use tickwire::market::Instrument;

use super::options::Options;
use super::schedule::Schedule;
use crate::error::Error;
use crate::input::Input;
use crate::record::{Body, Record};
use crate::status::Origin;
use crate::time::{Moment, Zone};
use crate::{capture, databento, packets, table};

type Records = Box<dyn Iterator<Item = Result<Record, Error>> + Send>;

pub(super) struct Source(Schedule<Chosen>);

impl Source {
    pub(super) fn open(
        input: Input,
        path: &Path,
        options: &Options,
        origin: Origin,
    ) -> Result<Self, Error> {
        if input.magic().is_empty() {
            let empty = "it is empty: check the export or the recorder that wrote it";
            return Err(input
                .failure()
                .map_or_else(|| origin.error(empty), |cause| origin.error(cause)));
        }
        let (records, zone) = open_format(input, path, options, origin.clone())?;
        let window = edge("from", options.from, zone.as_ref())?.unwrap_or(i64::MIN)
            ..edge("until", options.until, zone.as_ref())?.unwrap_or(i64::MAX);
        if window.is_empty() {
            return Err(Error::option("until", "it is not after --from"));
        }
        // A table's `SHFE.rb2410` is read as `rb2410`, and either name chooses it.
        let bare = |name: &Instrument| Instrument::new(table::split_symbol(name.as_str()).0).ok();
        let named = &options.table.instruments;
        let instruments = named.iter().filter_map(bare).chain(named.clone()).collect();
        Ok(Self(Schedule::new(Chosen { records, window, instruments, origin, read: 0, taken: 0 })))
    }

    #[inline]
    pub(super) fn next(&mut self) -> Option<Result<Record, Error>> {
        self.0.next()
    }
}

/// The records of whichever format `input` is in, and the zone of its times if that is known.
fn open_format(
    input: Input,
    path: &Path,
    options: &Options,
    mut origin: Origin,
) -> Result<(Records, Option<Zone>), Error> {
    let is_packets = packets::is_packets(input.magic());
    if !(is_packets || options.packets.groups.is_empty() && options.packets.ports.is_empty()) {
        origin.note_once("packets", "it is no pcap, so --group and --port do not apply to it");
    }
    let records: Records = if is_packets {
        Box::new(packets::Packets::open(input, options.packets.clone(), origin)?)
    } else if databento::is_dbn(input.magic()) {
        Box::new(databento::Dbn::open(input, origin)?)
    } else if capture::is_capture(input.magic()) {
        Box::new(capture::Frames::open(input, origin)?)
    } else {
        let (table, zone) = table::open(input, path, &options.table, origin)?;
        return Ok((Box::new(table), zone));
    };
    Ok((records, options.table.zone.clone().or(Some(Zone::UTC))))
}

fn edge(
    option: &'static str,
    moment: Option<Moment>,
    zone: Option<&Zone>,
) -> Result<Option<i64>, Error> {
    match moment {
        Some(Moment::Instant(time_ns)) => Ok(Some(time_ns)),
        Some(Moment::Local { day: Some(day), second, suffix, offset }) => {
            let unknown =
                || Error::option(option, "the file's zone is not known: add an offset, or --tz");
            let zone = offset.map(Zone::Fixed).or(zone.cloned()).ok_or_else(unknown)?;
            let skipped = || Error::option(option, "the clocks skipped that time: add an offset");
            Ok(Some(zone.instants(day.at(second), suffix.nanos).ok_or_else(skipped)?.0))
        }
        _ => Ok(None),
    }
}

/// The records in the time window and of the instruments that were asked for.
struct Chosen {
    records: Records,
    window: Range<i64>,
    /// Empty for every instrument.
    instruments: HashSet<Instrument>,
    origin: Origin,
    read: u64,
    taken: u64,
}

impl Iterator for Chosen {
    type Item = Result<Record, Error>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        for item in &mut self.records {
            let Ok(record) = &item else { return Some(item) };
            self.read += 1;
            // Any instrument's ticks may have been among those lost.
            let named = || {
                matches!(record.body, Body::Lost { .. })
                    || record.tick().is_some_and(|tick| self.instruments.contains(&tick.instrument))
            };
            if self.window.contains(&record.time_ns) && (self.instruments.is_empty() || named()) {
                self.taken += 1;
                return Some(item);
            }
        }
        match (self.read, self.taken) {
            (0, _) => self.origin.note_once("none", "it holds no ticks or messages"),
            (read, 0) => self.origin.note_once(
                "none",
                format_args!("none of its {read} records matches --instrument, --from and --until"),
            ),
            _ => {}
        }
        None
    }
}
