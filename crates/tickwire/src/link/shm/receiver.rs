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
    inode: u64,
    /// Where the writer was at the last check for silence, if there has been one.
    head: Option<u64>,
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
    ///
    /// Returns whether the name leads to the ring that is being read.
    fn attach(&mut self, from_start: bool) -> Result<bool, Error> {
        let place = &self.place;
        let opened = segment::open(&place.path, false)
            .and_then(|file| segment::check_owner(&file.metadata()?, place.group).map(|()| file));
        let file = match opened {
            Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(false),
            other => other.map_err(|cause| place.fault("open", cause))?,
        };
        let inode = file.metadata().map_err(|cause| place.fault("open", cause))?.ino();
        if self.known.as_ref().is_some_and(|&(known, _)| known == inode) {
            return Ok(self.ring.as_ref().is_some_and(|ring| ring.inode == inode));
        }
        // A map that fails, as for lack of memory, is tried again.
        let segment = View::map(&file).map_err(|cause| place.fault("map", cause))?;
        self.known = Some((inode, file));
        let word = |index| segment.load(index).unwrap_or(0);
        FEED.check(&word(header::PREAMBLE).to_le_bytes(), &place.url)?;
        let shape = Shape::new(word(header::CELLS) as usize, word(header::MAX_LEN) as usize).ok();
        let start = if from_start { Reader::from_start } else { Reader::from_now };
        let reader = shape.zip(segment.tail(header::WORDS)).and_then(|(s, it)| start(it, s).ok());
        let reader = reader
            .ok_or_else(|| Error::NotTickwire { peer: place.url.clone(), expected: FEED.name })?;
        self.detach();
        self.ring = Some(Ring { reader, segment, inode, head: None });
        Ok(true)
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
            Ok(true) if self.is_down => {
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
                let head = ring.head.replace(ring.reader.head());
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

#[cfg(test)]
mod tests {
    use std::fs::{self, File};
    use std::os::unix::fs::OpenOptionsExt;

    use super::*;
    use crate::link::Sender;
    use crate::link::shm::ShmSender;

    #[test]
    fn the_name_is_checked_only_after_silence_and_a_refused_segment_stays_down() {
        let text = format!("shm://replaced-{}?ring=32k", std::process::id());
        let url = || Url::parse(&text).unwrap();
        let sender = ShmSender::open(url()).unwrap();
        let mut receiver = ShmReceiver::open(url()).unwrap();
        let path = receiver.place.path.clone();
        fs::remove_file(&path).unwrap();
        File::options().write(true).create_new(true).mode(0o600).open(&path).unwrap();

        let at = |silences| Time::ZERO + SILENCE_LIMIT * silences;
        let down = LinkEvent::Down("the segment is not a Tickwire feed");
        assert_eq!([0, 1, 2].map(|step| receiver.maintain(at(step))), [None, Some(down), None]);

        drop(sender);
        let mut sender = ShmSender::open(url()).unwrap();
        sender.try_send(2, |bytes| bytes.fill(7)).unwrap();
        assert_eq!(receiver.maintain(at(3)), Some(LinkEvent::Up));
        assert_eq!(receiver.try_recv(), Some(&[7, 7][..]));
    }
}
