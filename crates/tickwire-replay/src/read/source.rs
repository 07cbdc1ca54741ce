//! One file's records: its format is found, then its records are chosen and scheduled.

use std::collections::HashSet;
use std::iter::from_fn;
use std::path::Path;

use tickwire::market::Instrument;

use super::options::Options;
use super::schedule::Schedule;
use crate::capture::Frames;
use crate::databento::{self, Dbn};
use crate::error::Error;
use crate::input::Input;
use crate::packets::{self, Packets};
use crate::record::{Body, Record};
use crate::status::Origin;
use crate::table;
use crate::time::{Moment, Zone};

pub(super) type Records = Box<dyn Iterator<Item = Result<Record, Error>> + Send>;

/// The records in the time window and of the instruments that were asked for.
pub(super) fn open(
    input: Input,
    path: &Path,
    options: &Options,
    mut origin: Origin,
) -> Result<Records, Error> {
    if input.magic().is_empty() {
        let empty = "it is empty: check the export or the recorder that wrote it";
        return Err(origin.error(input.failure().map_or(empty.into(), ToString::to_string)));
    }
    let (mut records, zone) = open_format(input, path, options, origin.clone())?;
    let edge = |option, moment: Option<Moment>, otherwise| {
        let problem = "the file's zone is not known, or skipped that time: add an offset, or --tz";
        let time_ns = moment.map_or(Some(otherwise), |moment| moment.instant(zone.as_ref()));
        time_ns.ok_or_else(|| Error::option(option, problem))
    };
    let window = edge("from", options.from, i64::MIN)?..edge("until", options.until, i64::MAX)?;
    if window.is_empty() {
        return Err(Error::option("until", "it is not after --from"));
    }
    // A table's `SHFE.rb2410` is read as `rb2410`, and either name chooses it.
    let bare = |name: &Instrument| Instrument::new(table::split_symbol(name.as_str()).0).ok();
    let named = &options.table.instruments;
    let instruments: HashSet<_> = named.iter().filter_map(bare).chain(named.clone()).collect();
    let (mut read, mut taken, mut last_ns) = (0_u64, false, i64::MIN);
    let chosen = from_fn(move || {
        for item in &mut records {
            let Ok(record) = &item else { return Some(item) };
            read += 1;
            let before_ns = std::mem::replace(&mut last_ns, record.time_ns);
            let is_named = || record.tick().is_some_and(|it| instruments.contains(&it.instrument));
            let is_chosen = match record.body {
                // What was lost may be of any instrument, and of any time since the record before.
                Body::Lost { .. } => before_ns < window.end && record.time_ns >= window.start,
                _ => window.contains(&record.time_ns) && (instruments.is_empty() || is_named()),
            };
            if is_chosen {
                taken = true;
                return Some(item);
            }
        }
        if read == 0 {
            origin.note_once("none", "it holds no ticks or messages");
        } else if !taken {
            let note =
                format!("none of its {read} records matches --instrument, --from and --until");
            origin.note_once("none", note);
        }
        None
    });
    let mut schedule = Schedule::new(chosen);
    Ok(Box::new(from_fn(move || schedule.next())))
}

type ReadNext<F> = fn(&mut F) -> Result<Option<Record>, Error>;

fn records<F: Send + 'static>(mut format: F, read: ReadNext<F>) -> Records {
    Box::new(from_fn(move || read(&mut format).transpose()))
}

/// A file's records, and the zone of its times if that is known.
type Opened = Result<(Records, Option<Zone>), Error>;

fn open_format(input: Input, path: &Path, options: &Options, mut origin: Origin) -> Opened {
    let is_packets = packets::is_packets(input.magic());
    if !(is_packets || options.packets.groups.is_empty() && options.packets.ports.is_empty()) {
        origin.note_once("packets", "it is no pcap, so --group and --port do not apply to it");
    }
    let records = if is_packets {
        records(Packets::new(input, options.packets.clone(), origin), Packets::read)
    } else if databento::is_dbn(input.magic()) {
        records(Dbn::open(input, origin)?, Dbn::read)
    } else if input.magic().starts_with(&tickwire::feed::capture::format::MAGIC) {
        records(Frames::open(input, origin)?, Frames::read)
    } else {
        let (table, zone) = table::open(input, path, &options.table, origin)?;
        return Ok((Box::new(table), zone));
    };
    Ok((records, options.table.zone.clone().or(Some(Zone::UTC))))
}
