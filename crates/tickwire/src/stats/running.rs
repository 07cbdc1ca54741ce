//! Finds and reads the boards of other processes.

use std::path::{Path, PathBuf};
use std::{fs, io};

use tickwire_shm::View;
use tickwire_shm::segment::{self, Claim};

use super::board::{FILE_PREFIX, HEADER, TEXT_START, counters_start};
use crate::Error;
use crate::latency::{self, Histogram};

const MAX_BOARD_BYTES: u64 = 16 << 20;

/// A running endpoint, at the moment that it was read.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Endpoint {
    /// The id of its process.
    pub process: u32,
    /// Tells apart the endpoints of one process.
    pub serial: u64,
    /// What it is, such as `publisher`.
    pub role: String,
    /// The URL that it was opened with.
    pub url: String,
    /// Its counters.
    pub counters: Vec<Reading>,
    /// Its histograms, by name.
    pub latencies: Vec<(String, Histogram)>,
}

/// One counter of a running endpoint.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Reading {
    /// The name of its field in the endpoint's counters.
    pub name: String,
    /// What it counts.
    pub help: String,
    /// Whether it can fall as well as rise.
    pub is_gauge: bool,
    /// Its value.
    pub value: u64,
}

/// Reads every endpoint on this host that this user may see, in order of process.
///
/// # Errors
/// The shared-memory directory cannot be listed.
pub fn running() -> Result<Vec<Endpoint>, Error> {
    let boards =
        boards().map_err(|cause| Error::io(format!("list {}", segment::DIRECTORY), cause))?;
    let live = boards.filter(|path| segment::is_claimed(path));
    let mut endpoints: Vec<_> = live.filter_map(|path| read(&path)).collect();
    endpoints.sort_by_key(|endpoint| (endpoint.process, endpoint.serial));
    Ok(endpoints)
}

/// Removes the boards of processes that were killed.
pub(super) fn sweep() {
    for path in boards().into_iter().flatten() {
        drop(Claim::take(&path, None));
    }
}

fn boards() -> io::Result<impl Iterator<Item = PathBuf>> {
    let is_board = |name: &str| name.starts_with(FILE_PREFIX) && !name.contains('~');
    let entries = fs::read_dir(segment::DIRECTORY)?.flatten();
    Ok(entries.filter(move |it| it.file_name().to_str().is_some_and(is_board)).map(|it| it.path()))
}

fn read(path: &Path) -> Option<Endpoint> {
    let file = segment::open(path, false).ok()?;
    (file.metadata().ok()?.len() <= MAX_BOARD_BYTES).then_some(())?;
    let view = View::map(&file).ok()?;
    if view.load(0)? != HEADER {
        tracing::warn!("{} is from another version of Tickwire, and is left out", path.display());
        return None;
    }
    let text_len = view.load(1).filter(|&len| len <= MAX_BOARD_BYTES)? as usize;
    let text = view.iter().skip(TEXT_START).flat_map(u64::to_le_bytes).take(text_len).collect();
    let text = String::from_utf8(text).ok()?;
    let mut lines = text.lines().map(|line| line.splitn(3, '\t').collect::<Vec<_>>());
    let [process, role, url] = lines.next()?[..] else { return None };
    let mut endpoint = Endpoint {
        process: process.parse().ok()?,
        serial: path.to_str()?.rsplit('.').nth(1)?.parse().ok()?,
        role: role.to_owned(),
        url: url.to_owned(),
        counters: vec![],
        latencies: vec![],
    };
    let mut at = counters_start(text_len);
    for line in lines {
        let [kind, name, help] = line[..] else { return None };
        let (name, help) = (name.to_owned(), help.to_owned());
        if kind == "latency" {
            endpoint.latencies.push((name, latency::Reader::on(view.tail(at)?).snapshot()));
            at += latency::WORDS;
        } else {
            let (is_gauge, value) = (kind == "gauge", view.load(at)?);
            endpoint.counters.push(Reading { name, help, is_gauge, value });
            at += 1;
        }
    }
    Some(endpoint)
}
