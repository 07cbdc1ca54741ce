//! Requests and responses over shared memory.

use std::time::Duration;

use anyhow::Result;
use tickwire::order::{Client, ClientEvent, Server, ServerEvent};
use tickwire_harness::message::{self, STOP};
use tickwire_harness::{Job, timing};

pub(crate) fn run<const N: usize>(job: &Job) -> Result<()> {
    let url = format!("shm://bench-{}", job.port);
    if job.is_near { ask::<N>(job, &url) } else { answer::<N>(job, &url) }
}

fn ask<const N: usize>(job: &Job, url: &str) -> Result<()> {
    let mut client = Client::builder().latency(false).open(url)?;
    client.wait_connected(Duration::from_secs(20))?;
    timing::round_trips(job, |step| {
        if let Some(number) = step {
            assert!(client.try_request_with(N, |bytes| message::write::<N>(bytes, number)).is_ok());
        }
        let mut echo = message::DAMAGED;
        loop {
            let polled = client.poll(1, |event, _| {
                if let ClientEvent::Response { payload, .. } = event {
                    echo = message::read::<N>(payload);
                }
            });
            polled.unwrap();
            if client.in_flight() == 0 {
                return echo;
            }
        }
    })
}

fn answer<const N: usize>(job: &Job, url: &str) -> Result<()> {
    let (mut server, mut number) = (Server::open(url)?, 0);
    job.pin()?;
    while number != STOP {
        server.poll(1, |event, responder| {
            if let ServerEvent::Request { ticket, payload, .. } = event {
                number = message::read::<N>(payload);
                let fill = |bytes: &mut [u8]| message::write::<N>(bytes, number);
                assert!(responder.try_reply_with(ticket, N, fill).is_ok());
            }
        })?;
    }
    Ok(())
}
