//! A bounded queue from any number of threads to the one that polls the publisher.
//!
//! A producer claims a slot with one compare-and-swap. The reader never waits for a producer: a
//! slot that is claimed and not yet written only looks empty.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU8, AtomicU64};
use std::time::Duration;

use crossbeam_utils::CachePadded;

use crate::SendError;
use crate::clock::Time;
use crate::feed::{Source, Tag, words};

/// A slot starts with its turn, the key, the due time, and the payload type with the length.
const HEAD: usize = 4;
/// Set in `tail` once the publisher has ended or gone.
const CLOSED: u64 = 1 << 63;
const NO_SOURCE: u8 = u8::MAX;

#[derive(Debug)]
struct Queue {
    /// A slot is free for position `p` when its turn is `p`, and holds that message at `p + 1`.
    words: Box<[AtomicU64]>,
    /// A power of two, and at least 2.
    slots: u64,
    slot_words: usize,
    max_len: usize,
    tail: CachePadded<AtomicU64>,
    refused: CachePadded<AtomicU64>,
    /// A state that the publisher has yet to pass on.
    source: AtomicU8,
}

impl Queue {
    #[inline]
    fn slot(&self, position: u64) -> &[AtomicU64] {
        &self.words[(position & (self.slots - 1)) as usize * self.slot_words..][..self.slot_words]
    }
}

/// Lets other threads publish, with no lock, allocation or system call. The publisher's next
/// [`poll`](super::Publisher::poll) sends what they put in, each thread's messages in order.
///
/// ```
/// use tickwire::feed::{Publisher, Tag};
///
/// # let url = &format!("shm://doc-inbox-{}", std::process::id());
/// let mut publisher = Publisher::open(url)?;
/// let inbox = publisher.inbox();
/// let broker = std::thread::spawn(move || inbox.try_publish(Tag::new(256, 7), b"a tick"));
/// while !broker.is_finished() {
///     publisher.poll(8, |event| eprintln!("{event:?}"))?;
/// }
/// publisher.close()?;
/// # Ok::<(), tickwire::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Inbox(Arc<Queue>);

impl Inbox {
    /// Queues one message. Give the tag a due time to have latency include the wait.
    ///
    /// # Errors
    /// Any [`SendError`]. After `Full` or `TooLarge` the message counts as lost: the publisher gets
    /// [`InboxOverflow`](super::PublisherEvent::InboxOverflow), and every subscriber gets
    /// [`Refused`](crate::feed::SubscriberEvent::Refused) and a fault in its health.
    #[inline]
    pub fn try_publish(&self, tag: Tag, payload: &[u8]) -> Result<(), SendError> {
        self.try_offer(tag, payload).inspect_err(|&cause| {
            self.0.refused.fetch_add((cause != SendError::Closed).into(), Relaxed);
        })
    }

    /// Like [`try_publish`](Self::try_publish), for a caller that keeps a refused message and
    /// offers it again.
    ///
    /// # Errors
    /// Any [`SendError`]. Nobody else is told.
    #[inline]
    pub fn try_offer(&self, tag: Tag, payload: &[u8]) -> Result<(), SendError> {
        let (queue, len) = (&*self.0, payload.len());
        if len > queue.max_len {
            return Err(SendError::TooLarge { len, max: queue.max_len });
        }
        let position = self.claim()?;
        let (head, rest) = queue.slot(position).split_at(HEAD);
        head[1].store(tag.key, Relaxed);
        head[2].store(tag.due.unwrap_or(Time::NEVER).as_nanos(), Relaxed);
        head[3].store((len as u64) << 16 | u64::from(tag.payload_type), Relaxed);
        words::store(rest, payload);
        head[0].store(position + 1, Release);
        Ok(())
    }

    #[inline]
    fn claim(&self) -> Result<u64, SendError> {
        let queue = &*self.0;
        loop {
            let tail = queue.tail.load(Relaxed);
            if tail & CLOSED != 0 {
                return Err(SendError::Closed);
            }
            if queue.slot(tail)[0].load(Acquire) < tail {
                return Err(SendError::Full);
            }
            if queue.tail.compare_exchange_weak(tail, tail + 1, Relaxed, Relaxed).is_ok() {
                return Ok(tail);
            }
        }
    }

    /// Like [`Publisher::set_source`](super::Publisher::set_source). It takes effect within a
    /// millisecond, if the publisher is being polled.
    pub fn set_source(&self, source: Source) {
        self.0.source.store(source.code(), Relaxed);
    }
}

/// How many slots a queue has, and how many words each takes.
pub(super) fn shape(messages: usize, max_len: usize) -> (usize, usize) {
    // Whole cache lines, so that two producers share as few as can be.
    (messages.next_power_of_two().max(2), (HEAD + max_len.div_ceil(8)).next_multiple_of(8))
}

/// The publisher's end. Dropping it closes the queue.
#[derive(Debug)]
pub(super) struct Reader {
    queue: Arc<Queue>,
    head: u64,
    /// Every message that was queued before this time has been popped.
    popped_until: Time,
    /// A later time, and the position that the queue's tail had then.
    checkpoint: (Time, u64),
}

impl Reader {
    pub(super) fn new((messages, max_len): (usize, usize), now: Time) -> Self {
        let (slots, slot_words) = shape(messages, max_len);
        let queue = Queue {
            words: words::touched(slots * slot_words),
            slots: slots as u64,
            slot_words,
            max_len,
            tail: CachePadded::default(),
            refused: CachePadded::default(),
            source: NO_SOURCE.into(),
        };
        (0..queue.slots).for_each(|position| queue.slot(position)[0].store(position, Relaxed));
        Self { queue: Arc::new(queue), head: 0, popped_until: now, checkpoint: (now, 0) }
    }

    pub(super) fn inbox(&self) -> Inbox {
        Inbox(self.queue.clone())
    }

    /// The next message's tag and length.
    #[inline]
    pub(super) fn peek(&self) -> Option<(Tag, usize)> {
        let slot = self.queue.slot(self.head);
        if slot[0].load(Acquire) != self.head + 1 {
            return None;
        }
        let [key, due, label] = [1, 2, 3].map(|at| slot[at].load(Relaxed));
        let due = Some(Time::from_nanos(due)).filter(|&due| due != Time::NEVER);
        Some((Tag { payload_type: label as u16, key, due }, (label >> 16) as usize))
    }

    /// Copies out the payload that `peek` found.
    #[inline]
    pub(super) fn copy(&self, payload: &mut [u8]) {
        words::load(&self.queue.slot(self.head)[HEAD..], payload);
    }

    #[inline]
    pub(super) fn pop(&mut self) {
        self.queue.slot(self.head)[0].store(self.head + self.queue.slots, Release);
        self.head += 1;
    }

    pub(super) fn take_source(&self) -> Option<Source> {
        let code = self.queue.source.swap(NO_SOURCE, Relaxed);
        (code != NO_SOURCE).then(|| Source::from_code(code))
    }

    /// No queued message has waited longer than this.
    pub(super) fn backlog(&mut self, now: Time) -> Duration {
        let tail = self.queue.tail.load(Relaxed) & !CLOSED;
        if self.head >= self.checkpoint.1 {
            self.popped_until = if self.head == tail { now } else { self.checkpoint.0 };
            self.checkpoint = (now, tail);
        }
        now.since(self.popped_until)
    }

    /// How many messages have ever been refused and lost.
    pub(super) fn refused(&self) -> u64 {
        self.queue.refused.load(Relaxed)
    }

    pub(super) fn close(&self) {
        self.queue.tail.fetch_or(CLOSED, Relaxed);
    }

    /// Whether it is closed, and every message that it took has been popped.
    pub(super) fn is_drained(&self) -> bool {
        self.queue.tail.load(Relaxed) == self.head | CLOSED
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.close();
    }
}
