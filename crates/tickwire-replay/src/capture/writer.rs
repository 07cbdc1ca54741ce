//! Records a feed's events. The polling thread copies each into a ring, and another thread writes.

use std::fs::{File, OpenOptions};
use std::io::{self, BufWriter, ErrorKind, Read, Write};
use std::path::Path;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use rtrb::{Consumer, Producer, RingBuffer};
use tickwire::clock::Timestamp;
use tickwire::feed::SubscriberEvent;
use tickwire::feed::capture::format::{HEAD_LEN, HEADER, Head, kind};
use zerocopy::IntoBytes;

use super::MAX_PAYLOAD;
use crate::error::{Error, printable};

/// How far the disk can fall behind before messages are left out, in bytes.
const RING_LEN: usize = 64 << 20;
/// How long the writer sleeps when it has caught up, which is about what `kill -9` can lose.
const NAP: Duration = Duration::from_millis(1);

/// A capture that is being recorded.
///
/// [`Capture::record`] never blocks, allocates or makes a system call. If the disk falls 64 MiB
/// behind, the messages that do not fit are recorded as lost, and [`Capture::finish`] counts them.
#[derive(Debug)]
pub struct Capture {
    name: String,
    /// `None` once the capture is finished.
    ring: Option<(Producer<u8>, JoinHandle<io::Result<()>>)>,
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
        let start = |disk: File| Self::start(file.clone(), disk, RING_LEN);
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

    fn start(name: String, mut sink: impl Sink, ring_len: usize) -> io::Result<Self> {
        sink.write_all(HEADER.as_bytes())?;
        let (mut producer, consumer) = RingBuffer::new(ring_len);
        // Filling the ring once, with nothing committed, takes its page faults now.
        if let Ok(mut chunk) = producer.write_chunk(ring_len) {
            chunk.as_mut_slices().0.fill(1);
        }
        let writer = thread::Builder::new()
            .name("tickwire-record".into())
            .spawn(move || write(consumer, sink))?;
        Ok(Self {
            name,
            ring: Some((producer, writer)),
            overflow: None,
            recorded: Recorded { messages: 0, overflowed: 0 },
        })
    }

    /// Records a message, a loss of any kind or the start of a run, and ignores any other event.
    #[inline]
    pub fn record(&mut self, event: &SubscriberEvent<'_>, received: Timestamp) {
        let head = |kind, sequence, key| Head::new(kind, received.as_nanos(), sequence, key);
        match *event {
            SubscriberEvent::Message(message) => {
                let mut head = head(kind::MESSAGE, message.sequence, message.key);
                (head.payload_type, head.len) =
                    (message.payload_type.into(), (message.payload.len() as u32).into());
                if message.payload.len() <= MAX_PAYLOAD && self.push(head, message.payload) {
                    self.recorded.messages += 1;
                } else {
                    self.recorded.overflowed += 1;
                    self.leave_out(received, message.sequence, 1);
                }
            }
            SubscriberEvent::Gap { first, count, .. }
                if !self.push(head(kind::GAP, first, count), &[]) =>
            {
                self.leave_out(received, first, count);
            }
            SubscriberEvent::Started { epoch, first, .. }
            | SubscriberEvent::Restarted { epoch, first, .. } => {
                _ = self.push(head(kind::RUN, first, epoch), &[]);
            }
            SubscriberEvent::Refused { count, .. }
                if !self.push(head(kind::REFUSED, 0, count), &[]) =>
            {
                self.leave_out(received, 0, count);
            }
            SubscriberEvent::RunMissed { epoch, .. } => {
                _ = self.push(Head::run_missed(received.as_nanos(), 0, epoch), &[]);
            }
            _ => {}
        }
    }

    /// Puts a frame in the ring, after any overflow that came before it, if both fit.
    #[inline]
    fn push(&mut self, head: Head, payload: &[u8]) -> bool {
        let Some((ring, _)) = &mut self.ring else { return false };
        let overflow = self.overflow.as_ref().map_or(&[][..], Head::as_bytes);
        let parts = [overflow, head.as_bytes(), payload];
        let Ok(mut chunk) = ring.write_chunk(parts.iter().map(|part| part.len()).sum()) else {
            return false;
        };
        let (first, second) = chunk.as_mut_slices();
        let mut room = [first, second];
        for mut part in parts {
            for room in &mut room {
                part = &part[room.write(part).unwrap_or(0)..];
            }
        }
        chunk.commit_all();
        self.overflow = None;
        true
    }

    #[cold]
    fn leave_out(&mut self, received: Timestamp, first: u64, count: u64) {
        let overflow =
            self.overflow.get_or_insert(Head::new(kind::OVERFLOW, received.as_nanos(), first, 0));
        overflow.key = overflow.key.get().saturating_add(count).into();
    }

    /// Whether writing has failed, as on a full disk. [`Self::finish`] then gives the cause.
    #[inline]
    pub fn has_failed(&self) -> bool {
        self.ring.as_ref().is_some_and(|(ring, _)| ring.is_abandoned())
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
        while self.ring.is_some()
            && !self.has_failed()
            && !self.push(Head::new(kind::END, 0, 0, 0), &[])
        {
            thread::sleep(NAP);
        }
        let Some((ring, writer)) = self.ring.take() else { return Ok(()) };
        drop(ring);
        writer.join().unwrap_or_else(|_| Err(io::Error::other("the writing thread panicked")))
    }
}

impl Drop for Capture {
    fn drop(&mut self) {
        self.close().ok();
    }
}

/// Where frames go.
trait Sink: Write + Send + 'static {
    fn sync(&mut self) -> io::Result<()>;
}

impl Sink for File {
    fn sync(&mut self) -> io::Result<()> {
        // A pipe or a terminal cannot be synchronised, and need not be.
        if self.metadata()?.is_file() { self.sync_all() } else { Ok(()) }
    }
}

/// Adds the checksums and writes each frame, up to the one that ends the capture.
fn write(mut ring: Consumer<u8>, sink: impl Sink) -> io::Result<()> {
    tickwire::thread::unpin();
    let mut out = BufWriter::with_capacity(1 << 18, sink);
    let (mut head, mut payload) = (Head::default(), Vec::new());
    while head.kind != kind::END {
        if ring.slots() < HEAD_LEN {
            out.flush()?;
            thread::sleep(NAP);
            continue;
        }
        // A frame is committed whole, so its payload is there with its head.
        ring.read_exact(head.as_mut_bytes())?;
        payload.resize(head.len.get() as usize, 0);
        ring.read_exact(&mut payload)?;
        out.write_all(head.sealed(&payload).as_bytes())?;
        out.write_all(&payload)?;
    }
    out.flush()?;
    out.get_mut().sync()
}

#[cfg(test)]
mod tests {
    use std::sync::{Arc, Mutex};

    use tickwire::feed::{Publisher, Start, Subscriber, Tag};
    use tickwire_tests::{shm_url, wait_until};

    use super::*;
    use crate::{Body, Reader};

    /// A disk that stalls while the test holds its lock, and has room for `.1` bytes.
    struct SlowDisk(Arc<Mutex<Vec<u8>>>, usize);

    impl Write for SlowDisk {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            let mut written = self.0.lock().unwrap();
            if written.len() + bytes.len() > self.1 {
                return Err(ErrorKind::StorageFull.into());
            }
            written.write(bytes)
        }

        fn flush(&mut self) -> io::Result<()> {
            self.write(&[]).map(drop)
        }
    }

    impl Sink for SlowDisk {
        fn sync(&mut self) -> io::Result<()> {
            Ok(())
        }
    }

    /// Records `count` messages of 1,000 bytes, each filled with its sequence.
    fn record(capture: &mut Capture, count: u64) {
        let feed = shm_url();
        let mut publisher = Publisher::open(&feed).unwrap();
        let mut subscriber = Subscriber::builder().start(Start::Beginning).open(&feed).unwrap();
        for sequence in 1..=count {
            publisher.try_publish(Tag::RAW, &[sequence as u8; 1000]).unwrap();
            wait_until("the message", || {
                publisher.poll(8, |_| {}).unwrap();
                subscriber.poll(8, |event| capture.record(&event, Timestamp::default())).unwrap();
                capture.recorded.messages + capture.recorded.overflowed == sequence
            });
        }
    }

    #[test]
    fn a_stalled_disk_blocks_nothing_and_what_it_costs_is_recorded_as_lost() {
        let disk = Arc::default();
        let mut capture =
            Capture::start("slow".into(), SlowDisk(Arc::clone(&disk), usize::MAX), 10_000).unwrap();
        let stall = disk.lock().unwrap();
        record(&mut capture, 400);
        drop(stall);
        let recorded = capture.finish().unwrap();
        let (mut next, mut lost) = (1, 0);
        let bytes = io::Cursor::new(disk.lock().unwrap().clone());
        for record in Reader::builder().read("slow", bytes).unwrap() {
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
        assert_eq!((next, lost), (401, recorded.overflowed));
        assert!(lost > 100);
    }

    #[test]
    fn a_full_disk_fails_the_capture() {
        let mut capture =
            Capture::start("full".into(), SlowDisk(Arc::default(), 500), 10_000).unwrap();
        record(&mut capture, 1);
        wait_until("the failure", || capture.has_failed());
        assert!(capture.finish().unwrap_err().to_string().starts_with("full: cannot write"));
    }
}
