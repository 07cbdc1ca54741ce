//! The TCP connection on which the two hosts keep in step and swap their results.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

/// How long one host waits for the other, which may still be building or testing.
const PATIENCE: Duration = Duration::from_secs(30 * 60);
const LONGEST_TEXT: u64 = 16 << 20;

pub(super) struct Peer {
    stream: BufReader<TcpStream>,
    is_first: bool,
}

impl Peer {
    pub(super) fn meet(first: SocketAddr, is_first: bool) -> Result<Self> {
        let listener = is_first.then(|| TcpListener::bind(first)).transpose();
        let listener = listener.with_context(|| format!("cannot listen on {first}"))?;
        listener.iter().try_for_each(|it| it.set_nonblocking(true))?;
        eprintln!("xtask: waiting for the other host, at {first}");
        let start = Instant::now();
        let stream = loop {
            let met = match &listener {
                Some(listener) => listener.accept().map(|(stream, _)| stream),
                None => TcpStream::connect(first),
            };
            if met.is_ok() || start.elapsed() > PATIENCE {
                break met.context("the other host did not come: run the same command there")?;
            }
            std::thread::sleep(Duration::from_millis(100));
        };
        stream.set_read_timeout(Some(PATIENCE)).and(stream.set_write_timeout(Some(PATIENCE)))?;
        Ok(Self { stream: BufReader::new(stream), is_first })
    }

    /// Sends a text and returns the other host's. The first host speaks first.
    pub(super) fn exchange(&mut self, text: &str) -> Result<String> {
        let heard = match self.is_first {
            true => self.say(text).and_then(|()| self.hear()),
            false => self.hear().and_then(|heard| self.say(text).map(|()| heard)),
        };
        heard.context("the other host has gone")
    }

    fn say(&mut self, text: &str) -> Result<()> {
        Ok(self.stream.get_mut().write_all(format!("{}\n", serde_json::json!(text)).as_bytes())?)
    }

    fn hear(&mut self) -> Result<String> {
        let mut line = String::new();
        self.stream.by_ref().take(LONGEST_TEXT).read_line(&mut line)?;
        Ok(serde_json::from_str(&line)?)
    }
}
