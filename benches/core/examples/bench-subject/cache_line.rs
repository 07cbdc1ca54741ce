//! One bare cache line each way between two processes. It is a reference and no lower bound: a
//! ring can claim its next line early, and one line cannot.

use std::path::Path;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};

use anyhow::{Context, Result};
use tickwire_harness::{Job, timing};
use tickwire_shm::Words;
use tickwire_shm::segment::{self, Claim};

struct Lines<'a, W> {
    ping: &'a AtomicU64,
    pong: &'a AtomicU64,
    sent: u64,
    wait: W,
}

impl<W: Fn()> timing::Near for Lines<'_, W> {
    #[inline(always)]
    fn send(&mut self, number: u64) {
        self.ping.store(number, Release);
        self.sent = number;
    }

    #[inline(always)]
    fn poll(&mut self) -> Option<u64> {
        if self.pong.load(Acquire) == self.sent {
            return Some(self.sent);
        }
        (self.wait)();
        None
    }
}

/// `wait` runs after each look that finds nothing.
pub(crate) fn run(job: &Job, wait: impl Fn()) -> Result<()> {
    let path = Path::new(segment::DIRECTORY).join(format!("tickwire.line.{}", job.port));
    // Where a line lives changes its transfer time, so each round takes another pair.
    let first = usize::from(job.port) % 16 * 32;
    if job.is_near {
        let claim = Claim::take(&path, None)?.context("the line's segment is in use")?;
        let (words, _) = claim.publish(512, |_| {})?;
        let (ping, pong) = (&words[first], &words[first + 16]);
        return timing::round_trips(job, &mut Lines { ping, pong, sent: 0, wait });
    }
    while !path.exists() {
        std::thread::sleep(std::time::Duration::from_millis(1));
    }
    let words = Words::map(&segment::open(&path, true)?)?;
    let (ping, pong, mut last) = (&words[first], &words[first + 16], 0);
    timing::echo(job, move || {
        let number = ping.load(Acquire);
        if number == last {
            wait();
            return Ok(None);
        }
        pong.store(number, Release);
        last = number;
        Ok(Some(number))
    })
}
