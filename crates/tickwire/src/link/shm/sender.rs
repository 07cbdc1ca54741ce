//! The writer of a feed's broadcast ring.

use std::sync::atomic::Ordering::{Relaxed, Release};

use tickwire_shm::Words;
use tickwire_shm::ring::Writer;
use tickwire_shm::segment::{self, Claim};

use super::{FEED, feed_place, header};
use crate::clock::Time;
use crate::link::url::Url;
use crate::link::{LinkEvent, Sender};
use crate::{Error, SendError};

/// Each run makes a new segment. Readers of an earlier one finish it, then move over.
#[derive(Debug)]
pub(crate) struct ShmSender {
    writer: Writer,
    segment: Words,
    _claim: Claim,
}

impl ShmSender {
    pub(crate) fn open(url: Url) -> Result<Self, Error> {
        let place = feed_place(url)?;
        let (claim, shape) = (place.claim()?, place.shape);
        let left_behind = segment::open(&place.path, true).and_then(|file| Words::map(&file));
        let len = header::WORDS + shape.words();
        let published = claim.publish(len, |words| {
            words[header::PREAMBLE].store(u64::from_le_bytes(FEED.bytes()), Relaxed);
            words[header::CELLS].store(shape.cells() as u64, Relaxed);
            words[header::MAX_LEN].store(shape.max_len() as u64, Relaxed);
        });
        let segment = published.map_err(|cause| place.fault("create", cause))?;
        left_behind.iter().for_each(retire);
        let writer = segment.part(header::WORDS..len).and_then(|it| Writer::new(it, shape).ok());
        let writer = writer.ok_or_else(|| place.fault("map", std::io::ErrorKind::UnexpectedEof))?;
        Ok(Self { writer, segment, _claim: claim })
    }
}

fn retire(segment: &Words) {
    if let Some(retired) = segment.get(header::RETIRED) {
        retired.store(1, Release);
    }
}

impl Drop for ShmSender {
    fn drop(&mut self) {
        retire(&self.segment);
    }
}

impl Sender for ShmSender {
    #[inline]
    fn max_len(&self) -> usize {
        self.writer.max_len()
    }

    #[inline(always)]
    fn try_send(&mut self, len: usize, fill: impl FnOnce(&mut [u8])) -> Result<(), SendError> {
        if self.writer.write(len, fill) || len == 0 {
            Ok(())
        } else {
            Err(SendError::TooLarge { len, max: self.max_len() })
        }
    }

    fn maintain(&mut self, _now: Time) -> Option<LinkEvent> {
        None
    }
}
