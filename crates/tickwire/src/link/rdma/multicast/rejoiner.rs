//! The thread that watches the fabric, and after a fault joins again and makes a new queue pair.
//!
//! The polling thread only pops from one queue and pushes to another.

use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use crossbeam_queue::ArrayQueue;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use tickwire_shm::fork::CloseOnFork;

use super::group::{Group, Joined};
use crate::Error;
use crate::link::{LinkEvent, RdmaError};
use crate::thread::BackgroundThread;

/// How often the thread looks for a failed queue pair, and tries a join that was refused.
const STEP: Timespec = Timespec { tv_sec: 0, tv_nsec: 100_000_000 };

/// A change of state. `Down` and `Up` alternate.
#[derive(Debug)]
pub(super) enum News<Q> {
    Down(&'static str),
    Up(Q),
}

#[derive(Debug)]
struct Shared<Q> {
    /// `Up` is pushed only when this is empty, so there is always room for the next `Down`.
    news: ArrayQueue<News<Q>>,
    replaced: ArrayQueue<Q>,
    /// The polling thread found its queue pair failed.
    failed: AtomicBool,
}

/// The polling thread's side. Dropping it leaves the group.
#[derive(Debug)]
pub(super) struct Rejoiner<Q> {
    shared: Arc<Shared<Q>>,
    is_down: bool,
    stop: CloseOnFork<UnixStream>,
    _thread: BackgroundThread,
}

impl<Q: Send + 'static> Rejoiner<Q> {
    pub(super) fn start(
        group: Group,
        joined: Joined,
        build: impl Fn(&Joined) -> Result<Q, RdmaError> + Send + 'static,
    ) -> Result<Self, Error> {
        tracing::debug!("{}: joined on {}", group.url, joined.chosen.port.name);
        let (stop, stopped) =
            UnixStream::pair().map_err(|it| Error::io("make a socket pair", it))?;
        let (news, replaced) = (ArrayQueue::new(2), ArrayQueue::new(2));
        let shared = Arc::new(Shared { news, replaced, failed: AtomicBool::new(false) });
        let worker = Worker { group, shared: shared.clone(), stopped };
        let stop = CloseOnFork::new(stop);
        let thread =
            BackgroundThread::spawn("tickwire-fabric", move || _ = worker.run(joined, build))?;
        Ok(Self { shared, is_down: false, stop, _thread: thread })
    }

    /// The next change of state. `failure` is that of the queue pair in use.
    pub(super) fn news(&mut self, failure: Option<&'static str>) -> Option<News<Q>> {
        let news = self.shared.news.pop().or_else(|| {
            let cause = failure.filter(|_| !self.is_down)?;
            self.shared.failed.store(true, Relaxed);
            Some(News::Down(cause))
        })?;
        let is_repeat = matches!(news, News::Down(_)) && std::mem::replace(&mut self.is_down, true);
        (!is_repeat).then_some(news)
    }

    /// Puts a new queue pair in place, and leaves the old one for the thread to destroy.
    pub(super) fn replace(&mut self, queue: &mut Q, fresh: Q) -> LinkEvent {
        drop(self.shared.replaced.push(std::mem::replace(queue, fresh)));
        self.is_down = false;
        LinkEvent::Up
    }
}

impl<Q> Drop for Rejoiner<Q> {
    fn drop(&mut self) {
        let _ = self.stop.shutdown(Shutdown::Both);
    }
}

/// Each method gives `None` once the rejoiner has been dropped.
struct Worker<Q> {
    group: Group,
    shared: Arc<Shared<Q>>,
    stopped: UnixStream,
}

impl<Q> Worker<Q> {
    fn run(
        &self,
        mut joined: Joined,
        build: impl Fn(&Joined) -> Result<Q, RdmaError>,
    ) -> Option<()> {
        loop {
            let cause = self.watch(joined)?;
            tracing::warn!("{}: {cause}, so joining again", self.group.url);
            drop(self.shared.news.push(News::Down(cause)));
            let queue;
            (joined, queue) = self.rejoin(&build)?;
            tracing::info!("{}: joined again on {}", self.group.url, joined.chosen.port.name);
            self.shared.failed.store(false, Relaxed);
            drop(self.shared.news.push(News::Up(queue)));
        }
    }

    fn watch(&self, mut joined: Joined) -> Option<&'static str> {
        loop {
            self.pause(Some(&joined))?;
            joined.chosen.port.device.sync_clock();
            let failed = || self.shared.failed.load(Relaxed).then_some("the queue pair failed");
            if let Some(cause) = joined.fault().or_else(failed) {
                return Some(cause);
            }
        }
    }

    fn rejoin(&self, build: impl Fn(&Joined) -> Result<Q, RdmaError>) -> Option<(Joined, Q)> {
        let mut last_problem = String::new();
        loop {
            // Events come in bursts, so even the first attempt waits for the port to settle.
            self.pause(None)?;
            if !self.shared.news.is_empty() {
                continue;
            }
            match self.group.join().and_then(|joined| Ok((build(&joined)?, joined))) {
                Ok((queue, joined)) => return Some((joined, queue)),
                Err(error) if error.to_string() == last_problem => {}
                Err(error) => {
                    last_problem = error.to_string();
                    tracing::warn!("{}: cannot join yet: {error}", self.group.url);
                }
            }
        }
    }

    /// Waits for one step, or for news from the fabric.
    fn pause(&self, joined: Option<&Joined>) -> Option<()> {
        let mut sources = vec![PollFd::new(&self.stopped, PollFlags::IN)];
        if let Some(Joined { chosen, membership }) = joined {
            sources.push(PollFd::new(&chosen.port.device, PollFlags::IN));
            sources.push(PollFd::new(membership, PollFlags::IN));
        }
        let _ = poll(&mut sources, Some(&STEP));
        while self.shared.replaced.pop().is_some() {}
        sources[0].revents().is_empty().then_some(())
    }
}
