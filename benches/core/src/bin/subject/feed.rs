//! A feed each way, opened from URLs, with sequencing and gap detection on.

use anyhow::Result;
use tickwire::feed::{Event, Publisher, Source, Start, Subscriber, Tag};
use tickwire_harness::message::{self, STOP};
use tickwire_harness::{Job, Task, timing};

/// A stream's ring. Aeron's log for a stream is three times 64 MiB.
pub(crate) const STREAM_RING: &str = "?ring=64m";

fn open(job: &Job) -> Result<(Publisher, Subscriber)> {
    let url = |channel| match (&*job.subject, job.task) {
        ("udp", _) => format!("udp://127.0.0.1:{channel}"),
        (_, Task::Stream) if channel == job.port => format!("shm://bench-{channel}{STREAM_RING}"),
        _ => format!("shm://bench-{channel}"),
    };
    let (timed, (to, from)) = (job.subject == "feed-timed", job.channels());
    let mut subscriber =
        Subscriber::builder().latency(timed).start(Start::Beginning).open(&url(from))?;
    let mut publisher = Publisher::builder().latency(timed).open(&url(to))?;
    // The far side reports its source closed once it has heard the near side, which then starts.
    let mut is_ready = false;
    while !is_ready {
        publisher.poll(1, |_| {})?;
        subscriber.poll(1, |event| {
            is_ready = match event {
                Event::Started { .. } => !job.is_near,
                other => other == Event::Source(Source::Closed),
            };
        })?;
        std::thread::yield_now();
    }
    if !job.is_near {
        publisher.set_source(Source::Closed);
    }
    Ok((publisher, subscriber))
}

#[inline(always)]
fn send<const N: usize>(publisher: &mut Publisher, number: u64) {
    let sent = publisher.try_publish_with(Tag::RAW, N, |bytes| message::write::<N>(bytes, number));
    assert!(sent.is_ok());
}

#[inline(always)]
fn poll<const N: usize>(subscriber: &mut Subscriber, limit: usize, mut on_number: impl FnMut(u64)) {
    let polled = subscriber.poll(limit, |event| {
        if let Event::Message(it) = event {
            on_number(message::read::<N>(it.payload));
        }
    });
    polled.unwrap();
}

pub(crate) fn run<const N: usize>(job: &Job) -> Result<()> {
    let (mut publisher, mut subscriber) = open(job)?;
    match (job.task, job.is_near) {
        (Task::Stream, true) => timing::send_stream(job, |number, starts_burst| {
            send::<N>(&mut publisher, number);
            if starts_burst {
                publisher.poll(1, |_| {}).unwrap();
            }
        })?,
        (Task::Stream, false) => timing::receive_stream(job, |tally| {
            poll::<N>(&mut subscriber, 256, |number| tally.note(number));
        })?,
        (_, true) => timing::round_trips(job, |step| {
            let is_sent = step.map(|number| send::<N>(&mut publisher, number)).is_some();
            publisher.poll(1, |_| {}).unwrap();
            let mut echo = None;
            loop {
                poll::<N>(&mut subscriber, 1, |number| echo = Some(number));
                if echo.is_some() || !is_sent {
                    return echo.unwrap_or(message::DAMAGED);
                }
            }
        })?,
        (_, false) => echo::<N>(job, &mut publisher, &mut subscriber)?,
    }
    Ok(publisher.close()?)
}

fn echo<const N: usize>(
    job: &Job,
    publisher: &mut Publisher,
    subscriber: &mut Subscriber,
) -> Result<()> {
    job.pin()?;
    let (mut last, mut turns) = (0, 0u32);
    while last != STOP {
        poll::<N>(subscriber, 1, |number| {
            send::<N>(publisher, number);
            last = number;
        });
        // Heartbeats need a poll about once a millisecond.
        turns = turns.wrapping_add(1);
        if turns % 1024 == 0 {
            publisher.poll(1, |_| {})?;
        }
    }
    Ok(())
}
