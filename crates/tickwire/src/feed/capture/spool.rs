//! Takes frames from a polling thread to a disk, so that a slow write delays no poll.
//!
//! An archive and the `Capture` of `tickwire-replay` share it. It is no part of the stable API.

use std::io::Write;
use std::sync::{Arc, Mutex, PoisonError};

use rtrb::{Consumer, Producer, RingBuffer};
use zerocopy::IntoBytes;

use super::format::{HEAD_LEN, Head};
use crate::Error;
use crate::feed::{TICK, opaque_debug};
use crate::thread::Periodic;

/// How far a disk can fall behind, in bytes.
pub const SPOOL_LEN: usize = 64 << 20;

type Store = Box<dyn FnMut(&[u8]) -> usize + Send>;

/// The side that writes.
struct Drain {
    ring: Consumer<u8>,
    /// A copy of the ring's oldest frames, with checksums. They leave both once they are stored.
    frames: Vec<u8>,
    store: Store,
}

impl Drain {
    fn turn(&mut self) {
        let mut at = self.frames.len();
        if at == 0
            && let Ok(chunk) = self.ring.read_chunk(self.ring.slots())
        {
            let (first, second) = chunk.as_slices();
            self.frames.extend_from_slice(first);
            self.frames.extend_from_slice(second);
        }
        while let Some(head) = Head::first_of(&self.frames[at..]) {
            let (front, payload) = self.frames[at..][..head.frame_len()].split_at_mut(HEAD_LEN);
            front.copy_from_slice(head.sealed(payload).as_bytes());
            at += head.frame_len();
        }
        let stored = (self.store)(&self.frames);
        self.frames.drain(..stored);
        if let Ok(chunk) = self.ring.read_chunk(stored) {
            chunk.commit_all();
        }
    }
}

fn turn(drain: &Mutex<Drain>) {
    drain.lock().unwrap_or_else(PoisonError::into_inner).turn();
}

/// A ring of frames that are waiting to be stored.
pub struct Spool {
    ring: Producer<u8>,
    drain: Arc<Mutex<Drain>>,
    thread: Option<Periodic>,
}

opaque_debug!(Spool);

impl Spool {
    /// `store` is given whole frames, or none, and returns how many bytes of them it is done with.
    /// The rest come again.
    pub fn new(len: usize, store: impl FnMut(&[u8]) -> usize + Send + 'static) -> Self {
        let (producer, ring) = RingBuffer::new(len);
        let drain = Drain { ring, frames: Vec::new(), store: Box::new(store) };
        Self { ring: producer, drain: Arc::new(drain.into()), thread: None }
    }

    /// Starts a thread that stores every millisecond, which is about what `kill -9` can lose.
    ///
    /// # Errors
    /// The thread cannot be started.
    pub fn spawn(&mut self, name: &str) -> Result<(), Error> {
        // Writing to each page, with nothing committed, takes its fault now.
        if let Ok(mut chunk) = self.ring.write_chunk_uninit(self.ring.slots()) {
            chunk.as_mut_slices().0.chunks_mut(4096).for_each(|page| _ = page[0].write(1));
        }
        let drain = self.drain.clone();
        self.thread = Some(Periodic::spawn(name, TICK, move || turn(&drain))?);
        Ok(())
    }

    /// Stores what is waiting, unless a thread does that.
    pub(in crate::feed) fn tend(&mut self) {
        if self.thread.is_none() {
            turn(&self.drain);
        }
    }

    /// How many more bytes fit.
    #[inline]
    pub fn room(&self) -> usize {
        self.ring.slots()
    }

    /// Adds a frame if it fits. It never blocks, allocates or makes a system call.
    #[inline]
    pub fn push(&mut self, head: Head, payload: &[u8]) -> bool {
        let head = Head { len: (payload.len() as u32).into(), ..head };
        let Ok(mut chunk) = self.ring.write_chunk(head.frame_len()) else { return false };
        let (first, second) = chunk.as_mut_slices();
        let mut room = [first, second];
        for mut part in [head.as_bytes(), payload] {
            for room in &mut room {
                part = &part[room.write(part).unwrap_or(0)..];
            }
        }
        chunk.commit_all();
        true
    }

    /// Stops the thread, and offers all that is left for storing.
    pub fn flush(&mut self) {
        self.thread = None;
        // The first turn may only finish what was copied earlier.
        turn(&self.drain);
        turn(&self.drain);
    }
}
