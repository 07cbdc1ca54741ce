//! Sends a reader's records on a feed, each at its due time.
//!
//! A thread of its own parses ahead, so the sending thread only takes records from a queue.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use crossbeam_queue::ArrayQueue;
use tickwire::SendError;
use tickwire::clock::{Clock, Time};
use tickwire::feed::{Publisher, Tag};
use tickwire::latency::{Histogram, Recorder};
use tickwire::link::Sender;
use tickwire::market::Tick;
use tickwire::thread::Idle;

use crate::error::Error;
use crate::pace::{Pace, Pacer};
use crate::read::Reader;
use crate::record::{Body, Record};
use crate::status::Status;

/// How many records are parsed ahead, and how many bytes of payload they may hold.
const AHEAD: usize = 16_384;
const AHEAD_BYTES: usize = 32 << 20;
/// How long a slow stream may take to fill the queue before sending starts without that.
const FILL_TIME: Duration = Duration::from_secs(1);
/// How long the link may refuse one message before the replay fails.
const STUCK_TIME: Duration = Duration::from_secs(60);
/// A longer wait for the next message is noted, so that it is not taken for a hang.
const LONG_WAIT: Duration = Duration::from_secs(120);
/// Messages sent in a row before the publisher is polled, when all are already due.
const BURST: u64 = 64;

/// What the parsing thread hands over.
#[derive(Debug)]
struct Queue {
    /// The last item is `None` or an error.
    records: ArrayQueue<Result<Option<Record>, Error>>,
    /// The parser has filled the queue once, or has finished.
    primed: AtomicBool,
}

/// A replay that is ready to run.
///
/// ```no_run
/// use std::sync::atomic::AtomicBool;
/// use tickwire::feed::Publisher;
/// use tickwire_replay::{Pace, Reader, Replay};
///
/// let replay = Replay::new(Reader::open("rb2410.csv.gz")?, Pace::Speed(10.0))?;
/// let mut publisher = Publisher::open("shm://ticks")?;
/// let report = replay.run(&mut publisher, &AtomicBool::new(false))?;
/// publisher.close()?;
/// println!("sent {}", report.sent);
/// # Ok::<(), tickwire_replay::Error>(())
/// ```
#[derive(Debug)]
#[must_use]
pub struct Replay {
    queue: Arc<Queue>,
    status: Status,
    pace: Pace,
    max_gap: Duration,
    start_after: Duration,
    idle: Idle,
    clock: Clock,
}

/// What a [`Replay`] did.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Report {
    /// Messages sent.
    pub sent: u64,
    /// Messages that a capture lacks because its listener lost them. They could not be sent.
    pub missing: u64,
    /// The time from the first message's due time to the last send.
    pub elapsed: Duration,
    /// How long after its due time each message was sent. At [`Pace::Max`] it is empty.
    pub lateness: Histogram,
    /// Whether it was stopped before the end.
    pub stopped: bool,
}

impl Replay {
    /// Starts to parse, on a thread that keeps off any core that has been pinned.
    ///
    /// # Errors
    ///
    /// If the pace is not above 0, or the first record cannot be read.
    pub fn new(mut reader: Reader, pace: Pace) -> Result<Self, Error> {
        let (pace, status) = (pace.check()?, reader.status());
        let first = reader.next().transpose()?;
        let queue = Arc::new(Queue { records: ArrayQueue::new(AHEAD), primed: false.into() });
        let shared = Arc::clone(&queue);
        thread::Builder::new()
            .name("tickwire-parse".into())
            .spawn(move || parse(first.map(Ok).into_iter().chain(reader), &shared))
            .map_err(|cause| tickwire::Error::io("start the parsing thread", cause))?;
        let (max_gap, start_after, clock) = (Duration::MAX, Duration::ZERO, Clock::new());
        Ok(Self { queue, status, pace, max_gap, start_after, idle: Idle::Spin, clock })
    }

    /// Shortens any longer gap between records, such as a session break, to `gap` of their time.
    pub fn max_gap(mut self, gap: Duration) -> Self {
        self.max_gap = gap;
        self
    }

    /// Sends only heartbeats for this long before the first message.
    pub fn start_after(mut self, wait: Duration) -> Self {
        self.start_after = wait;
        self
    }

    /// What to do while nothing is due. The default is to spin.
    pub fn idle(mut self, idle: Idle) -> Self {
        self.idle = idle;
        self
    }

    /// The clock to pace by. Give the publisher the same one.
    pub fn clock(mut self, clock: Clock) -> Self {
        self.clock = clock;
        self
    }

    /// Sends every record, or stops early once `stop` is set. The feed is left open.
    ///
    /// # Errors
    ///
    /// If a record cannot be read or sent, or the link takes nothing for a minute. All the records
    /// before that one have been sent.
    pub fn run<L: Sender>(
        self,
        publisher: &mut Publisher<L>,
        stop: &AtomicBool,
    ) -> Result<Report, Error> {
        let mut lateness = Recorder::new();
        let (mut sent, mut missing) = (0, 0);
        let mut run = Run { replay: &self, publisher, stop };
        let opened = self.clock.now();
        let primed = |now| self.queue.primed.load(Ordering::Acquire) || now >= opened + FILL_TIME;
        let mut going = run.wait(|now| now >= opened + self.start_after && primed(now))?;
        let start = self.clock.now();
        let mut sent_at = start;
        let mut pacer = Pacer::new(self.pace, start)?.max_gap(self.max_gap);
        while going && let Some(record) = run.next_record()? {
            let (tag, payload) = match &record.body {
                Body::Tick(tick) => (Tag::new(Tick::PAYLOAD_TYPE, tick.key()), tick.encode()),
                Body::Message { payload_type, key, payload } => {
                    (Tag::new(*payload_type, *key), &payload[..])
                }
                Body::Lost { count, .. } => {
                    missing = count.saturating_add(missing);
                    continue;
                }
            };
            let due = (self.pace != Pace::Max).then(|| pacer.due(record.pace_ns));
            if let Some(due) = due.filter(|&due| due > sent_at + LONG_WAIT) {
                let minutes = due.since(sent_at).as_secs() / 60;
                self.status.add_note(format!(
                    "the next message is due in {minutes} minutes: --max-gap shortens such breaks"
                ));
            }
            going = run.send(tag, payload, due)?;
            sent += u64::from(going);
            if going && let Some(due) = due {
                sent_at = self.clock.now();
                lateness.record(sent_at.nanos_since(due));
            }
            if sent % BURST == 0 {
                run.poll()?;
            }
        }
        let (elapsed, lateness) = (self.clock.now().since(start), lateness.reader().snapshot());
        Ok(Report { sent, missing, elapsed, lateness, stopped: stop.load(Ordering::Relaxed) })
    }
}

/// The sending loop's steps. Each that waits keeps the heartbeats going, and gives up when stopped.
struct Run<'a, L: Sender> {
    replay: &'a Replay,
    publisher: &'a mut Publisher<L>,
    stop: &'a AtomicBool,
}

impl<L: Sender> Run<'_, L> {
    #[inline]
    fn poll(&mut self) -> Result<usize, Error> {
        Ok(self.publisher.poll(16, |_| {})?)
    }

    /// Waits until `ready`, and says whether it was not stopped first.
    #[inline]
    fn wait(&mut self, mut ready: impl FnMut(Time) -> bool) -> Result<bool, Error> {
        while !self.stop.load(Ordering::Relaxed) {
            if ready(self.replay.clock.now()) {
                return Ok(true);
            }
            self.replay.idle.wait(self.poll()?);
        }
        Ok(false)
    }

    #[inline]
    fn next_record(&mut self) -> Result<Option<Record>, Error> {
        let queue = &self.replay.queue;
        if queue.records.is_empty() {
            self.wait(|_| !queue.records.is_empty())?;
        }
        queue.records.pop().unwrap_or(Ok(None))
    }

    #[inline]
    fn send(&mut self, tag: Tag, payload: &[u8], due: Option<Time>) -> Result<bool, Error> {
        let mut refused_at = None;
        while self.wait(|now| due.is_none_or(|due| now >= due))? {
            match self.publisher.try_publish(due.map_or(tag, |due| tag.with_due(due)), payload) {
                Ok(_) => return Ok(true),
                Err(SendError::Full) => self.replay.idle.wait(self.poll()?),
                Err(error) => return Err(Error::Feed(error.into())),
            }
            let now = self.replay.clock.now();
            if now.since(*refused_at.get_or_insert(now)) > STUCK_TIME {
                return Err(failure(
                    "send the next message",
                    "the link has taken nothing for a minute",
                ));
            }
        }
        Ok(false)
    }
}

/// Fills the queue until the records end or the replay is dropped.
fn parse(mut records: impl Iterator<Item = Result<Record, Error>>, queue: &Arc<Queue>) {
    tickwire::thread::unpin();
    let (mut largest, mut more) = (1, true);
    while more {
        // However the parser ends, the sender must learn of it.
        let item = catch_unwind(AssertUnwindSafe(|| records.next().transpose()));
        let item = item.unwrap_or_else(|_| Err(failure("read on", "the parsing thread panicked")));
        if let Ok(Some(Record { body: Body::Message { payload, .. }, .. })) = &item {
            largest = largest.max(payload.len());
        }
        // Sleeping, rather than being woken, keeps system calls off the sending thread.
        while queue.records.len() >= (AHEAD_BYTES / largest).clamp(1, AHEAD) {
            queue.primed.store(true, Ordering::Release);
            if Arc::strong_count(queue) == 1 {
                return;
            }
            thread::sleep(Duration::from_millis(1));
        }
        more = matches!(item, Ok(Some(_)));
        queue.records.force_push(item);
    }
    queue.primed.store(true, Ordering::Release);
}

fn failure(action: &'static str, cause: &str) -> Error {
    tickwire::Error::io(action, std::io::Error::other(cause)).into()
}
