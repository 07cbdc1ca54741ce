//! A reader of a feed's broadcast ring, which waits for the ring and follows it across restarts.

use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::sync::atomic::Ordering::Acquire;
use std::sync::atomic::fence;
use std::time::Duration;

use tickwire_shm::ring::{Reader, Shape};
use tickwire_shm::{View, segment};

use super::{FEED, Place, feed_place, header};
use crate::Error;
use crate::clock::Time;
use crate::link::url::Url;
use crate::link::{LinkEvent, Losses, Receiver};

/// How often to look for a segment while there is none.
const SEARCH_INTERVAL: Duration = Duration::from_millis(1);
/// After this much silence, check that the name still leads to this segment. It does not if a
/// killed publisher's file was removed by hand before the next one started.
const SILENCE_LIMIT: Duration = Duration::from_secs(2);

#[derive(Debug)]
pub(crate) struct ShmReceiver {
    ring: Option<Ring>,
    place: Place,
    /// The segment last taken or refused, by inode, and held so that the number is not reused.
    known: Option<(u64, std::fs::File)>,
    /// When to look at the name again.
    look_at: Time,
    is_down: bool,
    earlier_laps: u64,
}

#[derive(Debug)]
struct Ring {
    reader: Reader,
    segment: View,
    /// Where the writer was at the last check for silence.
    head: u64,
}

impl ShmReceiver {
    pub(crate) fn open(url: Url) -> Result<Self, Error> {
        let place = feed_place(url)?;
        let mut receiver = Self {
            ring: None,
            place,
            known: None,
            look_at: Time::ZERO,
            is_down: false,
            earlier_laps: 0,
        };
        receiver.attach(false)?;
        Ok(receiver)
    }

    /// Takes the segment under the name, if there is one and it is new. A segment that appeared
    /// while this reader waited is read `from_start`, so the wait loses nothing.
    fn attach(&mut self, from_start: bool) -> Result<(), Error> {
        let place = &self.place;
        let file = match segment::open(&place.path, false) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(()),
            other => other.map_err(|cause| place.fault("open", cause))?,
        };
        let inode = file.metadata().map_err(|cause| place.fault("open", cause))?.ino();
        if self.known.as_ref().is_some_and(|&(known, _)| known == inode) {
            return Ok(());
        }
        let segment = View::map(&file);
        self.known = Some((inode, file));
        let segment = segment.map_err(|cause| place.fault("map", cause))?;
        let word = |index| segment.load(index).unwrap_or(0);
        FEED.check(&word(header::PREAMBLE).to_le_bytes(), &place.url)?;
        let shape = Shape::new(word(header::CELLS) as usize, word(header::MAX_LEN) as usize).ok();
        let start = if from_start { Reader::from_start } else { Reader::from_now };
        let reader = shape.zip(segment.tail(header::WORDS)).and_then(|(s, it)| start(it, s).ok());
        let reader = reader
            .ok_or_else(|| Error::NotTickwire { peer: place.url.clone(), expected: FEED.name })?;
        self.detach();
        self.ring = Some(Ring { head: reader.head(), reader, segment });
        Ok(())
    }

    fn detach(&mut self) {
        self.earlier_laps = self.losses().lapped;
        self.ring = None;
    }

    #[cold]
    fn look(&mut self, now: Time) -> Option<LinkEvent> {
        let attached = self.attach(true);
        let pause = if self.ring.is_some() { SILENCE_LIMIT } else { SEARCH_INTERVAL };
        self.look_at = now + pause;
        match attached {
            Err(fault) if !self.is_down => {
                tracing::warn!("{fault}");
                self.is_down = true;
                Some(LinkEvent::Down(match fault {
                    Error::WireVersion { .. } => "the segment has another wire version",
                    Error::NotTickwire { .. } => "the segment is not a Tickwire feed",
                    _ => "the segment cannot be opened: check its owner and `group`",
                }))
            }
            Ok(()) if self.is_down && self.ring.is_some() => {
                self.is_down = false;
                Some(LinkEvent::Up)
            }
            _ => None,
        }
    }
}

impl Receiver for ShmReceiver {
    #[inline(always)]
    fn try_recv(&mut self) -> Option<&[u8]> {
        self.ring.as_mut()?.reader.read()
    }

    fn maintain(&mut self, now: Time) -> Option<LinkEvent> {
        if let Some(ring) = &mut self.ring {
            let is_retired = ring.segment.load(header::RETIRED) != Some(0);
            fence(Acquire);
            if is_retired && ring.reader.is_drained() {
                self.detach();
                self.look_at = now;
            } else if now >= self.look_at {
                let head = std::mem::replace(&mut ring.head, ring.reader.head());
                if head != ring.head || !ring.reader.is_drained() {
                    self.look_at = now + SILENCE_LIMIT;
                }
            }
        }
        if now >= self.look_at { self.look(now) } else { None }
    }

    fn losses(&self) -> Losses {
        let laps = self.ring.as_ref().map_or(0, |ring| ring.reader.lapped());
        Losses { lapped: self.earlier_laps + laps, ..Losses::default() }
    }
}
