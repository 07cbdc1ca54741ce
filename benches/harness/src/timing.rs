//! The timed loops. Every subject runs inside these.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use crate::message::STOP;
use crate::{Job, Task};

/// The quantiles that [`round_trips`] prints, in order.
pub const QUANTILES: [f64; 3] = [0.5, 0.99, 0.999];
/// A paced stream reads the clock once in this many messages.
const BURST: u64 = 64;

/// The time-stamp counter where there is one, since it costs the least to read.
struct Stopwatch {
    start: (Instant, u64),
}

impl Stopwatch {
    fn start() -> Self {
        Self { start: (Instant::now(), tickwire_shm::cpu::ticks()) }
    }

    #[inline(always)]
    fn ticks(&self) -> u64 {
        if cfg!(target_arch = "x86_64") {
            tickwire_shm::cpu::ticks() - self.start.1
        } else {
            self.start.0.elapsed().as_nanos() as u64
        }
    }

    fn nanos_per_tick(&self) -> f64 {
        self.start.0.elapsed().as_nanos() as f64 / self.ticks() as f64
    }
}

/// Times `job.count` round trips after a warm-up, and prints [`QUANTILES`] in nanoseconds.
/// `step` sends the message that it is given and returns the number in its echo. Given none, it
/// polls once, as an idle program would.
///
/// If the environment has `BENCH_SAMPLES`, every sample follows on the same line.
#[inline(always)]
pub fn round_trips(job: &Job, mut step: impl FnMut(Option<u64>) -> u64) -> Result<()> {
    job.pin()?;
    let warm_up = (job.count / 2).max(20_000);
    let mut samples = vec![u32::MAX; (warm_up + job.count + 1) as usize];
    let (stopwatch, last) = (Stopwatch::start(), samples.len() as u64);
    for (number, sample) in (1..).zip(&mut samples) {
        let message = if number == last { STOP } else { number };
        let is_idle = job.task == Task::AfterIdle && number > warm_up && number < last;
        let idle_until = is_idle.then(|| Instant::now() + Duration::from_secs(1));
        loop {
            // One call site, so that the subject's code is inlined here once.
            let waits = idle_until.is_some_and(|until| Instant::now() < until);
            let start = stopwatch.ticks();
            let echo = step((!waits).then_some(message));
            if !waits {
                *sample = (stopwatch.ticks() - start).min(u32::MAX.into()) as u32;
                ensure!(echo == message, "message {message} came back as {echo}");
                break;
            }
        }
    }
    let (scale, timed) = (stopwatch.nanos_per_tick(), warm_up as usize..last as usize - 1);
    let samples = &mut samples[timed];
    samples.sort_unstable();
    let at = |quantile: f64| samples[((samples.len() - 1) as f64 * quantile).round() as usize];
    let shown = if std::env::var_os("BENCH_SAMPLES").is_some() { samples.len() } else { 0 };
    let all = samples[..shown].iter().copied();
    print(QUANTILES.map(at).into_iter().chain(all).map(|ticks| f64::from(ticks) * scale));
    Ok(())
}

/// Sends messages 1 to `job.count`, at `job.rate` if there is one. `send` is told when a burst
/// starts, which is when a subject does its housekeeping.
#[inline(always)]
pub fn send_stream(job: &Job, mut send: impl FnMut(u64, bool)) -> Result<()> {
    job.pin()?;
    let stopwatch = Stopwatch::start();
    std::thread::sleep(Duration::from_millis(20));
    let ticks_each =
        if job.rate == 0 { 0.0 } else { 1e9 / job.rate as f64 / stopwatch.nanos_per_tick() };
    let start = stopwatch.ticks();
    for number in 1..=job.count {
        let starts_burst = number % BURST == 0;
        if starts_burst && job.rate > 0 {
            let due = start + (number as f64 * ticks_each) as u64;
            while stopwatch.ticks() < due {}
        }
        send(number, starts_burst);
    }
    Ok(())
}

/// Counts a stream's messages as they arrive.
#[derive(Debug)]
pub struct Tally {
    last: u64,
    breaks: u64,
}

impl Tally {
    /// Notes a message by its number.
    #[inline(always)]
    pub fn note(&mut self, number: u64) {
        self.breaks += u64::from(number != self.last + 1);
        self.last = number;
    }
}

/// Polls until the last message is in, then prints messages a second and how many times the
/// numbers broke step.
#[inline(always)]
pub fn receive_stream(job: &Job, mut poll: impl FnMut(&mut Tally)) -> Result<()> {
    job.pin()?;
    let (mut tally, mut start) = (Tally { last: 0, breaks: 0 }, None);
    while tally.last < job.count {
        poll(&mut tally);
        if start.is_none() && tally.last > 0 {
            start = Some((Instant::now(), tally.last));
        }
    }
    let rate =
        start.map_or(0.0, |(at, early)| (job.count - early) as f64 / at.elapsed().as_secs_f64());
    print([rate, tally.breaks as f64]);
    Ok(())
}

fn print(figures: impl IntoIterator<Item = f64>) {
    println!("{}", figures.into_iter().map(|it| format!("{it:.1}")).collect::<Vec<_>>().join(" "));
}
