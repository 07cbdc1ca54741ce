//! Runs `ib_send_lat` with 16-byte messages and its own defaults, which send inline and spin.

use std::net::Ipv4Addr;
use std::process::{Command, Output};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

/// What perftest must be told, so that it uses the same port and path.
#[derive(Debug)]
pub(crate) struct Host {
    pub(crate) device: String,
    pub(crate) port: u8,
    pub(crate) roce_gid_index: Option<u32>,
    pub(crate) service_level: u8,
    pub(crate) pkey_index: u16,
    pub(crate) perftest_port: u16,
}

/// How long a client goes on trying a server that is still starting.
const PATIENCE: Duration = Duration::from_secs(20);

/// The child inherits this thread's core.
fn run(host: &Host, count: u64, server: Option<Ipv4Addr>) -> Result<Output> {
    let mut command = Command::new("ib_send_lat");
    command.args(["--size=16", "--CPU-freq"]).args([
        format!("--iters={count}"),
        format!("--port={}", host.perftest_port),
        format!("--ib-dev={}", host.device),
        format!("--ib-port={}", host.port),
        format!("--sl={}", host.service_level),
        format!("--pkey_index={}", host.pkey_index),
    ]);
    command.args(host.roce_gid_index.map(|index| format!("--gid-index={index}")));
    command.args(server.map(|address| address.to_string()));
    command.output().context("cannot run ib_send_lat: install perftest")
}

fn checked(output: Output) -> Result<String> {
    let [text, errors] =
        [output.stdout, output.stderr].map(|it| String::from_utf8_lossy(&it).into_owned());
    ensure!(output.status.success(), "ib_send_lat failed:\n{text}{errors}");
    Ok(text)
}

pub(crate) fn serve(host: &Host, count: u64) -> Result<()> {
    checked(run(host, count, None)?).map(drop)
}

/// The median round trip in nanoseconds.
pub(crate) fn measure(host: &Host, count: u64, server: Ipv4Addr) -> Result<f64> {
    let start = Instant::now();
    loop {
        std::thread::sleep(Duration::from_millis(200));
        let output = run(host, count, Some(server))?;
        if output.status.success() || start.elapsed() > PATIENCE {
            let text = checked(output)?;
            return round_trip(&text)
                .with_context(|| format!("ib_send_lat printed no result:\n{text}"));
        }
    }
}

/// `t_typical` is the fifth column: the median of half a round trip, in microseconds.
fn round_trip(text: &str) -> Option<f64> {
    let row = text.lines().skip_while(|line| !line.contains("t_typical[usec]")).nth(1)?;
    Some(row.split_whitespace().nth(4)?.parse::<f64>().ok()? * 2000.0)
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_typical_half_trip_is_doubled() {
        let text = " #bytes #iterations t_min[usec] t_max[usec] t_typical[usec] t_avg[usec]\n \
                    16 1000 40.10 900.00 50.25 55.00\n";
        assert_eq!(super::round_trip(text), Some(100_500.0));
    }
}
