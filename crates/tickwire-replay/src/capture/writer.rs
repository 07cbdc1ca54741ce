//! Records a feed's events. The polling thread copies each into a spool, and another thread writes.

use std::fs::{File, OpenOptions};
use std::io::{self, ErrorKind, Write};
use std::path::Path;
use std::sync::{Arc, OnceLock};

use tickwire::clock::Timestamp;
use tickwire::feed::SubscriberEvent;
use tickwire::feed::capture::format::{HEAD_LEN, HEADER, Head, kind};
use tickwire::feed::capture::spool::{SPOOL_LEN, Spool};
use zerocopy::IntoBytes;

use crate::error::{Error, printable};

/// A capture that is being recorded.
///
/// [`Capture::record`] never blocks, allocates or makes a system call. If the disk falls 64 MiB
/// behind, the messages that do not fit are recorded as lost, and [`Capture::finish`] counts them.
#[derive(Debug)]
pub struct Capture {
    name: String,
    spool: Spool,
    /// Room that messages leave free, so that a full spool still takes the news of a run or a loss.
    reserve: usize,
    /// `None` once the capture is finished.
    file: Option<Arc<File>>,
    failure: Arc<OnceLock<io::Error>>,
    /// Sequences that did not fit, and are not yet recorded as such.
    overflow: Option<Head>,
    recorded: Recorded,
}

/// What a [`Capture`] holds.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Recorded {
    /// Messages recorded.
    pub messages: u64,
    /// Messages that were delivered and are not in the capture, because the disk fell behind.
    pub overflowed: u64,
}

impl Capture {
    /// Starts a capture in a new file.
    ///
    /// # Errors
    ///
    /// If the file exists, or cannot be made.
    pub fn create(path: impl AsRef<Path>) -> Result<Self, Error> {
        Self::open(path.as_ref(), OpenOptions::new().write(true).create_new(true))
    }

    /// Like [`Self::create`], but replaces a file that exists.
    ///
    /// # Errors
    ///
    /// If the file cannot be made.
    pub fn overwrite(path: impl AsRef<Path>) -> Result<Self, Error> {
        Self::open(path.as_ref(), OpenOptions::new().write(true).create(true).truncate(true))
    }

    fn open(path: &Path, options: &OpenOptions) -> Result<Self, Error> {
        let file = printable(&path.to_string_lossy());
        let start = |disk: File| Self::start(file.clone(), disk, SPOOL_LEN);
        options.open(path).and_then(start).map_err(|cause| {
            let problem = match cause.kind() {
                ErrorKind::AlreadyExists => {
                    "it exists: choose another name, or use --overwrite".into()
                }
                _ => format!("cannot record to it: {cause}"),
            };
            Error::File { file, problem }
        })
    }

    fn start(name: String, mut file: File, spool_len: usize) -> io::Result<Self> {
        file.write_all(HEADER.as_bytes())?;
        let (file, failure) = (Arc::new(file), Arc::new(OnceLock::new()));
        let (mut sink, failed) = (Arc::clone(&file), Arc::clone(&failure));
        let mut spool = Spool::new(spool_len, move |frames| {
            if failed.get().is_none()
                && let Err(cause) = sink.write_all(frames)
            {
                failed.get_or_init(|| cause);
            }
            frames.len()
        });
        spool.spawn("tickwire-record").map_err(io::Error::other)?;
        let (reserve, recorded) = (spool_len / 16, Recorded { messages: 0, overflowed: 0 });
        Ok(Self { name, spool, reserve, file: Some(file), failure, overflow: None, recorded })
    }

    /// Records a message, a loss of any kind or the start or end of a run, and ignores any other event.
    #[inline]
    pub fn record(&mut self, event: &SubscriberEvent<'_>, received: Timestamp) {
        let Some((head, payload)) = Head::of(event, received.as_nanos()) else { return };
        let is_message = head.kind == kind::MESSAGE;
        let is_taken = self.push(head, payload, if is_message { self.reserve } else { 0 });
        self.recorded.messages += u64::from(is_message && is_taken);
        if !is_taken {
            self.recorded.overflowed += u64::from(is_message);
            let is_count = matches!(head.kind.get(), kind::GAP | kind::REFUSED);
            let count = if is_count { head.key.get() } else { is_message.into() };
            let first = Head::new(kind::OVERFLOW, received.as_nanos(), head.sequence.get(), 0);
            let overflow = self.overflow.get_or_insert(first);
            overflow.key = overflow.key.get().saturating_add(count).into();
        }
    }

    /// Adds a frame, after any overflow that came before it, if both fit with room to `spare`.
    #[inline]
    fn push(&mut self, head: Head, payload: &[u8], spare: usize) -> bool {
        self.spool.room() >= 2 * HEAD_LEN + payload.len() + spare
            && self.overflow.take().is_none_or(|overflow| self.spool.push(overflow, &[]))
            && self.spool.push(head, payload)
    }

    /// Whether writing has failed, as on a full disk. [`Self::finish`] then gives the cause.
    #[inline]
    pub fn has_failed(&self) -> bool {
        self.failure.get().is_some()
    }

    /// Writes what is left, marks the capture as whole, and waits until it is on the disk.
    ///
    /// Dropping a capture does the same, and ignores errors.
    ///
    /// # Errors
    ///
    /// If a write failed. The capture holds the frames before that.
    pub fn finish(mut self) -> Result<Recorded, Error> {
        self.close().map(|()| self.recorded).map_err(|cause| Error::File {
            file: self.name.clone(),
            problem: format!("cannot write to it, so the recording ends early: {cause}"),
        })
    }

    fn close(&mut self) -> io::Result<()> {
        let Some(file) = self.file.take() else { return Ok(()) };
        self.spool.flush();
        self.push(Head::new(kind::END, 0, 0, 0), &[], 0);
        self.spool.flush();
        match self.failure.get() {
            Some(cause) => Err(io::Error::other(cause.to_string())),
            // A pipe or a terminal cannot be synchronised, and need not be.
            None if file.metadata()?.is_file() => file.sync_all(),
            None => Ok(()),
        }
    }
}

impl Drop for Capture {
    fn drop(&mut self) {
        self.close().ok();
    }
}

#[cfg(test)]
mod tests {
    use std::os::fd::OwnedFd;

    use tickwire::feed::{Publisher, Start, Subscriber, Tag};
    use tickwire_tests::{shm_url, wait_until};

    use super::*;
    use crate::{Body, Reader};

    /// A capture on a pipe, which stalls until it is read, and fails once it is closed.
    fn piped() -> (Capture, io::PipeReader) {
        let (reader, writer) = io::pipe().unwrap();
        (Capture::start("pipe".into(), OwnedFd::from(writer).into(), 10_000).unwrap(), reader)
    }

    /// Records a run of `count` messages of 1,000 bytes, each filled with its sequence.
    fn record(capture: &mut Capture, count: u64) {
        let feed = shm_url();
        let mut publisher = Publisher::open(&feed).unwrap();
        let mut subscriber = Subscriber::builder().start(Start::Beginning).open(&feed).unwrap();
        let before = capture.recorded.messages + capture.recorded.overflowed;
        for sequence in 1..=count {
            publisher.try_publish(Tag::RAW, &[sequence as u8; 1000]).unwrap();
            wait_until("the message", || {
                publisher.poll(8, |_| {}).unwrap();
                subscriber.poll(8, |event| capture.record(&event, Timestamp::default())).unwrap();
                capture.recorded.messages + capture.recorded.overflowed == before + sequence
            });
        }
    }

    #[test]
    fn a_stalled_disk_blocks_nothing_and_what_it_costs_is_recorded_as_lost() {
        let (mut capture, pipe) = piped();
        record(&mut capture, 400);
        record(&mut capture, 1);
        let finishing = std::thread::spawn(|| capture.finish().unwrap());
        let reader = Reader::builder().read("pipe", pipe).unwrap();
        let (mut next, mut lost, status) = (1, 0, reader.status());
        for record in reader {
            next = if next == 401 { 1 } else { next };
            match record.unwrap().body {
                Body::Lost { first, count } => {
                    assert_eq!(first, next);
                    (next, lost) = (next + count, lost + count);
                }
                body => {
                    assert_eq!(
                        body,
                        Body::Message { payload_type: 0, key: 0, payload: vec![next as u8; 1000] }
                    );
                    next += 1;
                }
            }
        }
        assert_eq!((next, lost), (2, finishing.join().unwrap().overflowed));
        assert!(lost > 100 && status.take_notes()[0].contains("the publisher restarted"));
    }

    #[test]
    fn a_failed_write_fails_the_capture() {
        let (mut capture, _) = piped();
        record(&mut capture, 1);
        wait_until("the failure", || capture.has_failed());
        assert!(capture.finish().unwrap_err().to_string().starts_with("pipe: cannot write"));
    }
}
