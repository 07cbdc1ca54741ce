//! The memory that holds one endpoint's counters and histogram.
//!
//! It is a header word, the length of a description, the description, the counters and then the
//! histogram. The description is lines of tab-separated text, so a reader needs no list of names.

use std::path::Path;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use std::{fmt, io};

use tickwire_shm::segment::{self, Claim, FileId};
use tickwire_shm::{View, Words};

use super::{Cells, Counters, Definition};
use crate::latency::{self, Histogram, Recorder};
use crate::thread::Periodic;

/// The last byte is the layout's version.
pub(super) const HEADER: u64 = u64::from_le_bytes(*b"TKWSTAT\x01");
pub(super) const FILE_PREFIX: &str = "tickwire.stat.";
pub(super) const TEXT_START: usize = 2;
/// How often a board's file is checked, and brought up to date if it is a copy.
const CHECK_INTERVAL: Duration = Duration::from_millis(250);

/// The counters start on a cache line.
pub(super) fn counters_start(text_len: usize) -> usize {
    (TEXT_START + text_len.div_ceil(8)).next_multiple_of(8)
}

/// An endpoint is listed for as long as it keeps its board.
#[derive(Debug)]
pub(crate) struct Board<C> {
    monitor: Monitor<C>,
    _listing: Option<Periodic>,
}

impl<C> Board<C> {
    /// Returns the board, its live counters, and a recorder if `latency` names a histogram.
    ///
    /// With no `url`, or where shared memory cannot be had, the board is private.
    pub(crate) fn open<L: Cells<C>>(
        role: &str,
        url: Option<&str>,
        latency: Option<&str>,
    ) -> (Self, L, Option<Recorder>)
    where
        C: Counters,
    {
        let (board, cells, recorder, _) = Self::open_timed(role, url, latency, false);
        (board, cells, recorder)
    }

    /// Like [`open`](Self::open). With `card`, the second recorder is for `card_to_callback`.
    pub(crate) fn open_timed<L: Cells<C>>(
        role: &str,
        url: Option<&str>,
        latency: Option<&str>,
        card: bool,
    ) -> (Self, L, Option<Recorder>, Option<Recorder>)
    where
        C: Counters,
    {
        let names = [latency, card.then_some("card_to_callback")];
        let mut start = C::DEFINITIONS.len();
        let len = start + names.iter().flatten().count() * latency::WORDS;
        let listed = url.and_then(|url| {
            list(&describe::<C>(role, url, names), len)
                .inspect_err(|cause| tracing::warn!("`tickwire stat` cannot see {url}: {cause}"))
                .ok()
        });
        let (listing, words) = listed.unzip();
        let words = words.unwrap_or_else(|| Words::private(len));
        let [recorder, card] = names.map(|name| {
            start += name.map(|_| latency::WORDS)?;
            words.part(start - latency::WORDS..start).map(Recorder::on)
        });
        let [reader, card_reader] = [&recorder, &card].map(|it| it.as_ref().map(Recorder::reader));
        let (view, definitions) = (words.view(), C::DEFINITIONS);
        let monitor = Monitor { view, read: C::read, definitions, reader, card_reader };
        (Self { monitor, _listing: listing }, L::on(&words), recorder, card)
    }

    pub(crate) fn monitor(&self) -> Monitor<C> {
        self.monitor.clone()
    }
}

fn describe<C: Counters>(role: &str, url: &str, latencies: [Option<&str>; 2]) -> String {
    let url = url.replace(char::is_control, " ");
    let mut lines = vec![format!("{}\t{role}\t{url}", std::process::id())];
    for counter in C::DEFINITIONS {
        let kind = if counter.kind.is_empty() { "counter" } else { counter.kind };
        lines.push(format!("{kind}\t{}\t{}", counter.name, counter.help.trim()));
    }
    lines.extend(latencies.iter().flatten().map(|name| format!("latency\t{name}\t")));
    lines.join("\n")
}

/// Publishes a segment, and returns the `len` words that follow its description.
fn list(text: &str, len: usize) -> io::Result<(Periodic, Words)> {
    static BOARDS: AtomicU64 = AtomicU64::new(0);
    let serial = BOARDS.fetch_add(1, Relaxed);
    if serial == 0 {
        segment::sweep();
    }
    // The random part keeps apart containers that share the directory and reuse process ids.
    let name = format!("{FILE_PREFIX}{}.{serial}.{:x}", std::process::id(), fastrand::u32(..));
    let claim = Claim::take(&Path::new(segment::DIRECTORY).join(name), None)?;
    let claim = claim.ok_or(io::ErrorKind::AlreadyExists)?;
    let start = counters_start(text.len());
    let (live, file) = claim.publish(start + len, |words| {
        words[0].store(HEADER, Relaxed);
        words[1].store(text.len() as u64, Relaxed);
        for (word, piece) in words[TEXT_START..].iter().zip(text.as_bytes().chunks(8)) {
            let mut bytes = [0; 8];
            bytes[..piece.len()].copy_from_slice(piece);
            word.store(u64::from_le_bytes(bytes), Relaxed);
        }
    })?;
    let words = live.part(start..start + len).ok_or(io::ErrorKind::UnexpectedEof)?;
    let mut listing = Listing { live, copy: None, file, claim };
    let thread = Periodic::spawn("tickwire-board", CHECK_INTERVAL, move || listing.keep());
    Ok((thread.map_err(io::Error::other)?, words))
}

/// Keeps a board under its name.
struct Listing {
    live: Words,
    /// The endpoint cannot be moved to other memory, so a deleted file is replaced by a copy.
    copy: Option<Words>,
    file: FileId,
    claim: Claim,
}

impl Listing {
    fn keep(&mut self) {
        let fill = |copy: &Words| {
            copy.iter()
                .zip(&*self.live)
                .for_each(|(to, from)| to.store(from.load(Relaxed), Relaxed));
        };
        if FileId::at(self.claim.path()) == Some(self.file) {
            self.copy.iter().for_each(fill);
        } else if let Ok((copy, file)) = self.claim.publish(self.live.len(), fill) {
            (self.copy, self.file) = (Some(copy), file);
        }
    }
}

/// Reads one endpoint's counters and latency from any thread, also after the endpoint is gone.
pub struct Monitor<C> {
    view: View,
    read: fn(&View) -> C,
    definitions: &'static [Definition],
    reader: Option<latency::Reader>,
    card_reader: Option<latency::Reader>,
}

impl<C> Monitor<C> {
    /// The counters now. Each is exact, but they are not read at one instant.
    pub fn counters(&self) -> C {
        (self.read)(&self.view)
    }

    /// Each counter's name, which is that of its field, and its value now.
    pub fn named_counters(&self) -> impl Iterator<Item = (&'static str, u64)> {
        self.definitions.iter().map(|definition| definition.name).zip(self.view.iter())
    }

    /// Every latency sample so far, or none if the endpoint takes none. This allocates.
    pub fn latency(&self) -> Histogram {
        self.reader.as_ref().map(latency::Reader::snapshot).unwrap_or_default()
    }

    /// The times from the card's receipt of a message to its callback, or none if the link does
    /// not stamp what it receives. This allocates.
    pub fn card_to_callback(&self) -> Histogram {
        self.card_reader.as_ref().map(latency::Reader::snapshot).unwrap_or_default()
    }
}

impl<C> Clone for Monitor<C> {
    fn clone(&self) -> Self {
        let (reader, card_reader) = (self.reader.clone(), self.card_reader.clone());
        Self { view: self.view.clone(), reader, card_reader, ..*self }
    }
}

impl<C: fmt::Debug> fmt::Debug for Monitor<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Monitor").field(&self.counters()).finish()
    }
}
