//! Times round trips, with the server in one process and the client in another.
//!
//! `cargo run --release --bin pingpong -- serve shm://ping`, then `-- 100000 shm://ping`

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use tickwire::order::{Client, Server, ServerEvent};

fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    match &arguments[..] {
        [mode, url] if mode == "serve" => serve(url),
        [count, url] => ping(url, count.parse()?),
        _ => bail!("usage: pingpong serve|COUNT ENDPOINT"),
    }
}

fn serve(url: &str) -> Result<()> {
    let mut server = Server::open(url)?;
    let mut has_left = false;
    while !has_left {
        server.poll(16, |event, responder| match event {
            ServerEvent::Request { ticket, payload, .. } => {
                let replied = responder.try_reply(ticket, payload);
                replied.unwrap_or_else(|_| responder.disconnect(ticket.client()));
            }
            ServerEvent::Disconnected { .. } => has_left = true,
            _ => {}
        })?;
    }
    Ok(())
}

fn ping(url: &str, count: u64) -> Result<()> {
    let mut client = Client::open(url)?;
    client.wait_connected(Duration::from_secs(60))?;
    for _ in 0..count {
        client.try_request(&[0; 16])?;
        while client.in_flight() > 0 {
            client.poll(16, |_, _| {})?;
        }
    }
    let latency = client.monitor().latency();
    ensure!(latency.count() == count, "only {} of {count} were answered", latency.count());
    let (p50, p99) = (latency.percentile(50.0), latency.percentile(99.0));
    println!("{count} round trips: p50 {p50} ns, p99 {p99} ns");
    Ok(())
}
