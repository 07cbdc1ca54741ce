//! One end of a round trip. `round_trip.c` is the same program in C.

use std::time::Duration;

use anyhow::Result;
use tickwire::clock::Clock;
use tickwire::feed::{Publisher, Start, Subscriber, SubscriberEvent, Tag};
use tickwire::latency::Recorder;
use tickwire::order::{Client, ClientEvent, Server, ServerEvent};

const WARM_UP: usize = 20_000;
const COUNT: usize = 200_000;
const BATCH: usize = 1000;
const PAYLOAD: [u8; 64] = [0; 64];

/// Prints the mean nanoseconds of a round trip, in the median batch.
fn measure(mut round_trip: impl FnMut() -> Result<()>) -> Result<()> {
    let (clock, mut recorder) = (Clock::new(), Recorder::new());
    for batch in 0..(WARM_UP + COUNT) / BATCH {
        let start = clock.now();
        (0..BATCH).try_for_each(|_| round_trip())?;
        if batch >= WARM_UP / BATCH {
            recorder.record(clock.now().nanos_since(start));
        }
    }
    println!("{}", recorder.reader().snapshot().percentile(50.0) as f64 / BATCH as f64);
    Ok(())
}

/// Says that the far end is open, and calls `poll` until it has echoed every message.
fn echo(mut poll: impl FnMut(&mut usize) -> Result<usize, tickwire::Error>) -> Result<()> {
    println!("open");
    let mut count = 0;
    while count < WARM_UP + COUNT {
        poll(&mut count)?;
    }
    Ok(())
}

pub(crate) fn feed(endpoint: &str, is_near: bool) -> Result<()> {
    let url = |side: bool| format!("{endpoint}-{}", u8::from(side));
    let mut publisher = Publisher::builder().latency(false).open(&url(is_near))?;
    let subscriber = Subscriber::builder().start(Start::Beginning).latency(false);
    let mut subscriber = subscriber.open(&url(!is_near))?;
    if !is_near {
        return echo(|count| {
            subscriber.poll(1, |event| {
                if let SubscriberEvent::Message(message) = event {
                    publisher.try_publish(Tag::RAW, message.payload).expect("the ring has room");
                    *count += 1;
                }
            })
        });
    }
    measure(|| {
        publisher.try_publish(Tag::RAW, &PAYLOAD)?;
        let mut is_back = false;
        while !is_back {
            subscriber.poll(1, |event| is_back = matches!(event, SubscriberEvent::Message(_)))?;
        }
        Ok(())
    })
}

pub(crate) fn request(endpoint: &str, is_near: bool) -> Result<()> {
    if !is_near {
        let mut server = Server::open(endpoint)?;
        return echo(|count| {
            server.poll(1, |event, responder| {
                if let ServerEvent::Request { ticket, payload, .. } = event {
                    responder.try_reply(ticket, payload).expect("the client is there");
                    *count += 1;
                }
            })
        });
    }
    let mut client = Client::builder().latency(false).open(endpoint)?;
    client.wait_connected(Duration::from_secs(10))?;
    measure(|| {
        client.try_request(&PAYLOAD)?;
        let mut is_back = false;
        while !is_back {
            client.poll(1, |event, _| is_back = matches!(event, ClientEvent::Response { .. }))?;
        }
        Ok(())
    })
}
