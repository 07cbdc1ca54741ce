//! A feed each way, opened from URLs, with sequencing and gap detection on.

use std::ops::Range;
use std::time::Duration;

use anyhow::Result;
use tickwire::feed::{Publisher, Source, Start, Subscriber, SubscriberEvent, Tag};
use tickwire_harness::message;
use tickwire_harness::{Job, Task, timing};

/// A stream's ring. Aeron's log for a stream is three times 64 MiB.
const STREAM_RING: &str = "?ring=128m";

fn open(job: &Job) -> Result<(Publisher, Subscriber)> {
    let (subject, (to, from)) = (&*job.subject, job.channels());
    let url = |channel| match (subject, job.task) {
        ("udp" | "udp-repair", _) => format!("udp://127.0.0.1:{channel}"),
        ("feed" | "feed-batched", Task::Stream) if channel == job.port => {
            format!("shm://bench-{channel}{STREAM_RING}")
        }
        _ => format!("shm://bench-{channel}"),
    };
    let (mut subscriber, mut publisher) = (Subscriber::builder(), Publisher::builder());
    if subject != "feed-defaults" {
        let timed = subject == "feed-timed";
        subscriber = subscriber.latency(timed).start(Start::Beginning);
        publisher = publisher.latency(timed);
    }
    if subject == "udp-repair" {
        subscriber = subscriber.recovery(&format!("tcp://127.0.0.1:{from}"));
        publisher = publisher.recovery(&format!("tcp://127.0.0.1:{to}")).linger(Duration::ZERO);
    }
    let (mut subscriber, mut publisher) = (subscriber.open(&url(from))?, publisher.open(&url(to))?);
    // The far side reports its source closed once it has heard the near side, which then starts.
    let mut is_ready = false;
    while !is_ready {
        publisher.poll(1, |_| {})?;
        subscriber.poll(1, |event| {
            is_ready = match event {
                SubscriberEvent::Started { .. } => !job.is_near,
                other => other == SubscriberEvent::Source(Source::Closed),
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
    let sent = publisher.try_publish_with(
        Tag::RAW,
        N,
        #[inline(always)]
        |bytes| message::write::<N>(bytes, number),
    );
    assert!(sent.is_ok());
}

#[inline(always)]
fn poll<const N: usize>(subscriber: &mut Subscriber, limit: usize, mut on_number: impl FnMut(u64)) {
    let polled = subscriber.poll(
        limit,
        #[inline(always)]
        |event| {
            if let SubscriberEvent::Message(it) = event {
                on_number(message::read::<N>(it.payload));
            }
        },
    );
    polled.unwrap();
}

struct Feeds<'a, const N: usize>(&'a mut Publisher, &'a mut Subscriber);

impl<const N: usize> timing::Near for Feeds<'_, N> {
    #[inline(always)]
    fn send(&mut self, number: u64) {
        send::<N>(self.0, number);
    }

    #[inline(always)]
    fn meanwhile(&mut self) {
        self.0.poll(1, |_| {}).unwrap();
    }

    #[inline(always)]
    fn poll(&mut self) -> Option<u64> {
        let mut echo = None;
        poll::<N>(self.1, 1, |number| echo = Some(number));
        echo
    }
}

/// Sends a stream in packets of [`timing::BATCH`] messages.
struct Batches<'a, const N: usize>(Feeds<'a, N>, [[u8; N]; timing::BATCH]);

impl<const N: usize> timing::Sender for Batches<'_, N> {
    #[inline(always)]
    fn send_burst(&mut self, mut numbers: Range<u64>) {
        let Self(feeds, payloads) = self;
        timing::Near::meanwhile(feeds);
        while !numbers.is_empty() {
            let written = payloads.iter_mut().zip(numbers.clone());
            let count = written.map(|(bytes, number)| message::write::<N>(bytes, number)).count();
            let batch = payloads[..count].iter().map(|payload| (Tag::RAW, payload));
            numbers.start += feeds.0.try_publish_batch(batch).unwrap() as u64;
        }
    }
}

pub(crate) fn run<const N: usize>(job: &Job) -> Result<()> {
    let (mut publisher, mut subscriber) = open(job)?;
    match (job.task, job.is_near) {
        (Task::Stream, true) if job.subject == "feed-batched" => {
            let feeds = Feeds::<N>(&mut publisher, &mut subscriber);
            timing::send_stream(job, &mut Batches(feeds, [[0; N]; timing::BATCH]))?
        }
        (Task::Stream, true) => {
            timing::send_stream(job, &mut Feeds::<N>(&mut publisher, &mut subscriber))?
        }
        (Task::Stream, false) => timing::receive_stream(job, |tally| {
            poll::<N>(&mut subscriber, timing::STREAM_LIMIT, |number| tally.note(number));
        })?,
        (_, true) => timing::round_trips(job, &mut Feeds::<N>(&mut publisher, &mut subscriber))?,
        (_, false) => echo::<N>(job, &mut publisher, &mut subscriber)?,
    }
    Ok(publisher.close()?)
}

fn echo<const N: usize>(
    job: &Job,
    publisher: &mut Publisher,
    subscriber: &mut Subscriber,
) -> Result<()> {
    let mut turns = 0u32;
    timing::echo(job, move || {
        let mut answered = None;
        poll::<N>(
            subscriber,
            1,
            #[inline(always)]
            |number| {
                send::<N>(publisher, number);
                answered = Some(number);
            },
        );
        // Heartbeats need a poll about once a millisecond.
        turns = turns.wrapping_add(1);
        if turns.is_multiple_of(1024) {
            publisher.poll(1, |_| {})?;
        }
        Ok(answered)
    })
}
