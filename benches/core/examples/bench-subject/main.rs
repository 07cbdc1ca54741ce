//! Our side of each comparison, through the public API alone, and a bare cache line.

mod cache_line;
mod feed;
mod orders;

use anyhow::{Result, bail};
use tickwire_harness::{Job, with_size};

fn main() -> Result<()> {
    let job = Job::from_arguments()?;
    match &*job.subject {
        "feed" | "feed-timed" | "feed-defaults" | "feed-batched" | "udp" | "udp-repair" => {
            with_size!(job, feed::run(&job))
        }
        "orders" => with_size!(job, orders::run(&job)),
        "line" => cache_line::run(&job, || {}),
        "line-clock" => {
            cache_line::run(&job, || _ = std::hint::black_box(tickwire_shm::cpu::ticks()))
        }
        other => bail!("there is no subject `{other}`"),
    }
}
