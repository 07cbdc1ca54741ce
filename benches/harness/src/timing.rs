//! The timed loops. Every subject runs inside these.

use std::ops::Range;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use crate::message::STOP;
use crate::{Job, Task};

/// The quantiles that [`round_trips`] prints, in order.
pub const QUANTILES: [f64; 3] = [0.5, 0.99, 0.999];
/// Messages that a stream's receiver takes in one poll. Aeron's own throughput sample takes this many.
pub const STREAM_LIMIT: usize = 256;
/// Messages in one call, where both sides batch. Of 16 bytes, they fit one of Aeron's frames.
pub const BATCH: usize = 64;
const SLIP: Duration = Duration::from_micros(20);
/// A paced stream reads the clock once in this many messages.
const BURST: u64 = 256;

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

/// The near end of a round trip.
pub trait Near {
    /// Sends message `number`.
    fn send(&mut self, number: u64);
    /// Does housekeeping while a message is on its way.
    fn meanwhile(&mut self) {}
    /// Polls once, and returns the number in the echo if that has come.
    fn poll(&mut self) -> Option<u64>;
}

/// Times `job.count` round trips after a warm-up, and prints [`QUANTILES`] in nanoseconds.
/// If the environment has `BENCH_SAMPLES`, every sample follows on the same line.
///
/// A sample runs from just after one send to just after the next. That is one whole round trip,
/// and the clock is read while the message is on its way, so it adds nothing.
#[inline(never)]
pub fn round_trips(job: &Job, near: &mut impl Near) -> Result<()> {
    job.pin()?;
    let warm_up = (job.count / 2).max(20_000);
    let after_idle = if job.task == Task::AfterIdle { job.count } else { 0 };
    let mut samples = vec![u32::MAX; (warm_up + job.count - after_idle) as usize];
    let (stopwatch, mut last) = (Stopwatch::start(), 0);
    for (number, sample) in (1..).zip(&mut samples) {
        near.send(number);
        let now = stopwatch.ticks();
        (*sample, last) = ((now - last).min(u32::MAX.into()) as u32, now);
        near.meanwhile();
        await_echo(job.pauses, near, number)?;
    }
    for number in (warm_up + 1..).take(after_idle as usize) {
        let until = Instant::now() + Duration::from_secs(1);
        while Instant::now() < until {
            near.meanwhile();
            near.poll();
        }
        let start = stopwatch.ticks();
        near.send(number);
        await_echo(job.pauses, near, number)?;
        samples.push((stopwatch.ticks() - start) as u32);
    }
    near.send(STOP);
    await_echo(job.pauses, near, STOP)?;

    let (scale, samples) = (stopwatch.nanos_per_tick(), &mut samples[warm_up as usize..]);
    samples.sort_unstable();
    let shown = if std::env::var_os("BENCH_SAMPLES").is_some() { samples.len() } else { 0 };
    let all = samples[..shown].iter().map(|&ticks| f64::from(ticks));
    print(QUANTILES.map(|it| quantile(samples, it)).into_iter().chain(all).map(|it| it * scale));
    Ok(())
}

#[inline(always)]
fn await_echo(pauses: bool, near: &mut impl Near, number: u64) -> Result<()> {
    loop {
        if let Some(echo) = near.poll() {
            ensure!(echo == number, "message {number} came back as {echo}");
            return Ok(());
        } else if pauses {
            std::hint::spin_loop();
        }
    }
}

/// The far end of round trips. `answer` polls once, and gives the number that it sent back, if any.
#[inline(never)]
pub fn echo(job: &Job, mut answer: impl FnMut() -> Result<Option<u64>>) -> Result<()> {
    job.pin()?;
    loop {
        match answer()? {
            Some(STOP) => return Ok(()),
            None if job.pauses => std::hint::spin_loop(),
            _ => {}
        }
    }
}

/// The mean of the samples around a quantile. Some counters move in steps of 10 ns, which would
/// otherwise round a ratio by a tenth.
fn quantile(sorted: &[u32], quantile: f64) -> f64 {
    let rank = |share: f64| ((sorted.len() - 1) as f64 * share).round() as usize;
    let reach = if sorted.len() < 100 { 0.0 } else { (1.0 - quantile) / 5.0 };
    let around = &sorted[rank(quantile - reach)..=rank(quantile + reach)];
    around.iter().map(|&ticks| f64::from(ticks)).sum::<f64>() / around.len() as f64
}

/// The sending end of a stream.
pub trait Sender {
    /// Does its housekeeping, and sends these messages.
    fn send_burst(&mut self, numbers: Range<u64>);
}

impl<T: Near> Sender for T {
    #[inline(always)]
    fn send_burst(&mut self, numbers: Range<u64>) {
        self.meanwhile();
        for number in numbers {
            self.send(number);
        }
    }
}

/// Sends messages 1 to `job.count`, at `job.rate` if there is one.
#[inline(never)]
pub fn send_stream(job: &Job, sender: &mut impl Sender) -> Result<()> {
    job.pin()?;
    let stopwatch = Stopwatch::start();
    std::thread::sleep(Duration::from_millis(20));
    let ticks_each =
        if job.rate == 0 { 0.0 } else { 1e9 / job.rate as f64 / stopwatch.nanos_per_tick() };
    let start = stopwatch.ticks();
    for first in (1..=job.count).step_by(BURST as usize) {
        while job.rate > 0 && stopwatch.ticks() < start + (first as f64 * ticks_each) as u64 {}
        sender.send_burst(first..(first + BURST).min(job.count + 1));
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
/// numbers broke step. `poll` takes up to [`STREAM_LIMIT`] messages.
///
/// A receiver at the very head of a stream takes each cache line from the sender while that is
/// still using it. With `job.pauses`, one that has caught up
/// waits before it polls again.
#[inline(never)]
pub fn receive_stream(job: &Job, mut poll: impl FnMut(&mut Tally)) -> Result<()> {
    job.pin()?;
    let (mut tally, mut start) = (Tally { last: 0, breaks: 0 }, None);
    while tally.last < job.count {
        let before = tally.last;
        poll(&mut tally);
        if job.pauses && tally.last.wrapping_sub(before) < STREAM_LIMIT as u64 {
            let until = Instant::now() + SLIP;
            while Instant::now() < until {}
        }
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
