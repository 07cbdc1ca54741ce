//! One writer that never waits, and any number of readers that it may lap.
//!
//! Each cell is a sequence lock. Readers may map the ring read-only, so they use `Relaxed` loads
//! alone, and fences do the ordering.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::cells::{BUSY, CONTINUED, Cells, PAYLOAD_BYTES, Payload, STEP, span};
use super::{Shape, ShapeError};
use crate::cpu::prefetch;
use crate::words::{View, Words, fence};

/// The writing end.
#[derive(Debug)]
pub struct Writer {
    cells: Cells,
    /// The next cell to write. The cursor holds a copy, for readers that join or were lapped.
    position: u64,
    scratch: Box<[Payload]>,
}

impl Writer {
    /// Starts a ring in zeroed memory.
    ///
    /// # Errors
    /// The memory is too small for the shape.
    pub fn new(words: Words, shape: Shape) -> Result<Self, ShapeError> {
        let cells = Cells::new(words, shape)?;
        Ok(Self { position: cells.cursor().load(Relaxed), cells, scratch: shape.buffer() })
    }

    /// The longest message in bytes.
    #[inline]
    pub fn max_len(&self) -> usize {
        self.cells.max_len
    }

    /// Writes one message. It returns false, and writes nothing, unless `len` is from 1 to
    /// [`max_len`](Self::max_len).
    #[inline(always)]
    #[must_use]
    pub fn write(&mut self, len: usize, fill: impl FnOnce(&mut [u8])) -> bool {
        let mut position = self.position;
        if (1..=PAYLOAD_BYTES).contains(&len) {
            // On the stack, so that the message can go from registers straight to its cell.
            let mut bytes = [0; PAYLOAD_BYTES];
            fill(&mut bytes[..len]);
            position = self.put(position, len as u64, &bytes);
        } else if (1..=self.cells.max_len).contains(&len) {
            fill(&mut self.scratch.as_flattened_mut()[..len]);
            let mut tag = len as u64;
            for bytes in &self.scratch[..len.div_ceil(PAYLOAD_BYTES)] {
                position = self.put(position, tag, bytes);
                tag = CONTINUED;
            }
        } else {
            return false;
        }
        self.cells.cursor().store(position, Relaxed);
        self.position = position;
        true
    }

    /// Returns the position after the cell.
    #[inline(always)]
    fn put(&self, position: u64, tag: u64, bytes: &Payload) -> u64 {
        let cell = self.cells.at(position);
        cell.stamp.store(position | BUSY, Relaxed);
        fence(Release);
        cell.store(bytes);
        cell.stamp.store(position | tag, Release);
        position.wrapping_add(STEP)
    }
}

/// One reading end. It never writes to the ring, and trusts nothing in it.
#[derive(Debug)]
pub struct Reader {
    cells: Cells,
    /// The next cell to read.
    position: u64,
    lapped: u64,
    copy: Box<[Payload]>,
}

impl Reader {
    /// A reader that starts with the next message to be written.
    ///
    /// # Errors
    /// The memory is too small for the shape.
    pub fn from_now(view: View, shape: Shape) -> Result<Self, ShapeError> {
        let mut reader = Self::from_start(view, shape)?;
        reader.position = reader.head();
        Ok(reader)
    }

    /// A reader that starts with the ring's first message, and is lapped at once if that is gone.
    ///
    /// # Errors
    /// The memory is too small for the shape.
    pub fn from_start(view: View, shape: Shape) -> Result<Self, ShapeError> {
        Ok(Self { cells: Cells::new(view.0, shape)?, position: 0, lapped: 0, copy: shape.buffer() })
    }

    /// How many times the writer has lapped this reader.
    pub fn lapped(&self) -> u64 {
        self.lapped
    }

    /// Where the writer is. It changes with each message.
    pub fn head(&self) -> u64 {
        self.cells.cursor().load(Relaxed) & !(STEP - 1)
    }

    /// Whether every whole message has been read.
    pub fn is_drained(&self) -> bool {
        self.head().wrapping_sub(self.position) as i64 <= 0
    }

    /// Lends a private copy of the next message, if there is one.
    #[inline(always)]
    pub fn read(&mut self) -> Option<&[u8]> {
        let position = self.position;
        let cell = self.cells.at(position);
        let stamp = cell.stamp.load(Relaxed);
        let tag = stamp.wrapping_sub(position);
        if tag as i64 <= 0 {
            // A message of two cells then arrives in one transfer time, and not in two.
            prefetch(self.cells.at(position.wrapping_add(STEP)));
            return None;
        }
        fence(Acquire);
        if let (true, Some(copy)) = (tag <= PAYLOAD_BYTES as u64, self.copy.first_mut()) {
            cell.load(copy);
            fence(Acquire);
            if cell.stamp.load(Relaxed) == stamp {
                self.position = position.wrapping_add(STEP);
                return Some(&self.copy[0][..tag as usize]);
            }
        }
        let len = self.read_any()?;
        self.copy.as_flattened().get(..len)
    }

    /// Copies a message of any length, and gets back in step after a lap.
    #[inline(never)]
    fn read_any(&mut self) -> Option<usize> {
        // Enough to step over the rest of one longest message after a lap.
        for _ in 0..self.copy.len() + 2 {
            let first = self.cells.at(self.position);
            let stamp = first.stamp.load(Relaxed);
            let tag = stamp.wrapping_sub(self.position);
            if tag as i64 <= 0 {
                return None;
            } else if tag >= STEP {
                self.catch_up();
                continue;
            } else if tag > self.cells.max_len as u64 {
                self.position = self.position.wrapping_add(STEP);
                continue;
            }
            let len = tag as usize;
            let last = self.position.wrapping_add(span(len) - STEP);
            if self.cells.at(last).stamp.load(Relaxed).wrapping_sub(last) as i64 <= 0 {
                return None;
            }
            fence(Acquire);
            let mut position = self.position;
            for copy in &mut self.copy[..len.div_ceil(PAYLOAD_BYTES)] {
                self.cells.at(position).load(copy);
                position = position.wrapping_add(STEP);
            }
            // The writer comes round to the first cell before any other, so one check covers all.
            fence(Acquire);
            if first.stamp.load(Relaxed) == stamp {
                self.position = position;
                return Some(len);
            }
        }
        None
    }

    /// Resumes half a lap behind the writer: that saves what can be saved, with room to catch up.
    #[cold]
    fn catch_up(&mut self) {
        self.lapped += 1;
        let resume = self.head().wrapping_sub(self.cells.lap() / 2);
        let next = self.position.wrapping_add(STEP);
        // The cursor may lag the stamp that was just seen. Going back would repeat messages.
        self.position = if resume.wrapping_sub(next) as i64 > 0 { resume } else { next };
    }
}
