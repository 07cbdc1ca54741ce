//! Makes a [`Connector`] from blocking set-up code, by running that on a thread of its own.
//!
//! Connections cross to the polling thread, and back for teardown, through lock-free queues.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, Instant};

use crossbeam_queue::ArrayQueue;

use super::{Connection, Connector};
use crate::Error;
use crate::thread::BackgroundThread;

/// Connections that wait to be polled. While it is full, clients wait in the kernel's backlog.
const READY_LIMIT: usize = 64;
/// Connections that wait for teardown. Past this, the polling thread tears them down itself.
const RETIRED_LIMIT: usize = 1024;
/// How long a retired connection may take to send what it holds.
const LINGER: Duration = Duration::from_secs(1);
/// The thread looks at its queues this often.
const STEP: Duration = Duration::from_millis(10);
/// A dialler's pause after a failed attempt doubles from `STEP` up to this.
const LONGEST_PAUSE: Duration = Duration::from_millis(250);

/// One link's way of making connections.
pub(crate) trait Setup: Send + 'static {
    type Connection: Connection + Send + 'static;

    /// A listener waits up to `wait` for a client to finish its set-up, and gives an error for one
    /// that it refuses. A dialler makes one whole attempt, of a few seconds at most.
    fn connect(&mut self, wait: Duration) -> Option<Result<Self::Connection, Error>>;

    /// Passes `wait` while no connection is wanted.
    fn rest(&mut self, wait: Duration) {
        std::thread::sleep(wait);
    }

    /// Moves a retired connection's output along, and says whether it can be dropped.
    fn flush(_connection: &mut Self::Connection) -> bool {
        true
    }
}

#[derive(Debug)]
struct Shared<C> {
    ready: ArrayQueue<Result<C, Error>>,
    retired: ArrayQueue<C>,
    refused: AtomicU64,
    stop: AtomicBool,
}

/// The polling thread's side. Dropping it ends the thread, and frees the endpoint.
#[derive(Debug)]
pub(crate) struct Background<C> {
    shared: Arc<Shared<C>>,
    _thread: BackgroundThread,
    max_len: usize,
    is_local: bool,
}

impl<C: Connection + Send + 'static> Background<C> {
    pub(crate) fn listen(
        setup: impl Setup<Connection = C>,
        max_len: usize,
        is_local: bool,
    ) -> Result<Self, Error> {
        Self::start(setup, true, max_len, is_local)
    }

    pub(crate) fn dial(
        setup: impl Setup<Connection = C>,
        max_len: usize,
        is_local: bool,
    ) -> Result<Self, Error> {
        Self::start(setup, false, max_len, is_local)
    }

    fn start(
        setup: impl Setup<Connection = C>,
        listens: bool,
        max_len: usize,
        is_local: bool,
    ) -> Result<Self, Error> {
        let shared = Arc::new(Shared {
            ready: ArrayQueue::new(if listens { READY_LIMIT } else { 1 }),
            retired: ArrayQueue::new(if listens { RETIRED_LIMIT } else { 4 }),
            refused: AtomicU64::new(0),
            stop: AtomicBool::new(false),
        });
        let (lingering, dial_at) = (vec![], Some(Instant::now()));
        let worker = Worker { setup, shared: shared.clone(), lingering, dial_at, pause: STEP };
        let thread = BackgroundThread::spawn("tickwire-setup", move || worker.run(listens))?;
        Ok(Self { shared, _thread: thread, max_len, is_local })
    }
}

impl<C: Connection> Connector for Background<C> {
    type Connection = C;

    fn max_len(&self) -> usize {
        self.max_len
    }

    #[inline]
    fn poll(&mut self) -> Option<Result<C, Error>> {
        self.shared.ready.pop()
    }

    fn retire(&mut self, connection: C) {
        drop(self.shared.retired.push(connection));
    }

    fn refused(&self) -> u64 {
        self.shared.refused.load(Relaxed)
    }

    fn is_local(&self) -> bool {
        self.is_local
    }
}

impl<C> Drop for Background<C> {
    fn drop(&mut self) {
        self.shared.stop.store(true, Release);
    }
}

struct Worker<S: Setup> {
    setup: S,
    shared: Arc<Shared<S::Connection>>,
    /// Retired connections that are still sending, each with its deadline.
    lingering: Vec<(S::Connection, Instant)>,
    /// When a dialler next tries. `None` while its connection is out.
    dial_at: Option<Instant>,
    pause: Duration,
}

impl<S: Setup> Worker<S> {
    fn run(mut self, listens: bool) {
        while !self.shared.stop.load(Acquire) {
            self.tear_down();
            let is_due = self.dial_at.is_some_and(|at| at <= Instant::now());
            if self.shared.ready.is_full() || !(listens || is_due) {
                self.setup.rest(STEP);
            } else if listens {
                self.accept();
            } else {
                self.dial();
            }
        }
        self.tear_down();
        while !self.lingering.is_empty() {
            std::thread::sleep(Duration::from_millis(1));
            self.tear_down();
        }
    }

    fn tear_down(&mut self) {
        let now = Instant::now();
        while let Some(connection) = self.shared.retired.pop() {
            self.dial_at = Some(now);
            if self.lingering.len() < RETIRED_LIMIT {
                self.lingering.push((connection, now + LINGER));
            }
        }
        self.lingering.retain_mut(|(connection, until)| !S::flush(connection) && now < *until);
    }

    fn accept(&mut self) {
        match self.setup.connect(STEP) {
            Some(Ok(connection)) => {
                tracing::debug!("connected to {}", connection.peer());
                drop(self.shared.ready.push(Ok(connection)));
            }
            Some(Err(refusal)) => {
                // A flood of bad clients must not become a flood of log lines.
                let count = self.shared.refused.fetch_add(1, Relaxed) + 1;
                if count <= 16 || count.is_power_of_two() {
                    tracing::warn!("refused a client ({count} so far): {refusal}");
                }
            }
            None => {}
        }
    }

    fn dial(&mut self) {
        let Some(attempt) = self.setup.connect(STEP) else { return };
        match &attempt {
            Ok(connection) => {
                tracing::debug!("connected to {}", connection.peer());
                (self.dial_at, self.pause) = (None, STEP);
            }
            Err(fault) => {
                tracing::debug!("will dial again: {fault}");
                self.dial_at = Some(Instant::now() + self.pause);
                self.pause = (self.pause * 2).min(LONGEST_PAUSE);
            }
        }
        drop(self.shared.ready.push(attempt));
    }
}
