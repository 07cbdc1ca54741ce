//! One bare cache line each way between two processes: nothing can make a round trip with less.

use std::path::Path;
use std::sync::atomic::Ordering::{Acquire, Release};

use anyhow::{Context, Result};
use tickwire_harness::message::STOP;
use tickwire_harness::{Job, timing};
use tickwire_shm::Words;
use tickwire_shm::segment::{self, Claim};

pub(crate) fn run(job: &Job) -> Result<()> {
    let path = Path::new(segment::DIRECTORY).join(format!("tickwire.floor.{}", job.port));
    // Where a line lives changes its transfer time, so each round takes another pair.
    let first = usize::from(job.port) % 16 * 32;
    if job.is_near {
        let claim = Claim::take(&path, None)?.context("the floor's segment is in use")?;
        let words = claim.publish(512, |_| {})?;
        let (ping, pong) = (&words[first], &words[first + 16]);
        return timing::round_trips(job, |step| {
            let Some(number) = step else { return pong.load(Acquire) };
            ping.store(number, Release);
            while pong.load(Acquire) != number {}
            number
        });
    }
    while !path.exists() {
        std::thread::sleep(std::time::Duration::from_millis(1));
    }
    let words = Words::map(&segment::open(&path, true)?)?;
    let (ping, pong, mut last) = (&words[first], &words[first + 16], 0);
    job.pin()?;
    while last != STOP {
        let number = ping.load(Acquire);
        if number != last {
            pong.store(number, Release);
            last = number;
        }
    }
    Ok(())
}
