//! Reads a table of 1 GB and one of a tenth of that, and checks speed, scaling and memory.
//!
//! The peer is the `csv` crate, which only splits the same file into cells.

mod tables;

use std::hint::black_box;
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use tables::Shape;
use tickwire_replay::Reader;

const MIN_ROWS_A_SECOND: f64 = 1e6;
const MAX_MEMORY_MB: f64 = 64.0;
/// How much slower a row of the large table may be than a row of the small one.
const MAX_SLOWDOWN: f64 = 1.25;

/// Measures how fast, and in how little memory, large tables of ticks are read.
#[derive(Debug, Parser)]
struct Args {
    /// The shapes of table.
    #[arg(value_enum, default_values = ["ctp-quoted", "ctp-deep", "vnpy"])]
    shapes: Vec<Shape>,
    /// The size of the large table.
    #[arg(long, default_value_t = 1000)]
    megabytes: u64,
    /// Keep the tables in this folder, and use those that are there.
    #[arg(long, value_name = "DIR")]
    keep: Option<PathBuf>,
}

fn main() -> Result<()> {
    let args = Args::parse();
    let mut misses = Vec::new();
    println!("shape          rows  rows/s (M)  MB/s  10x rows takes  ours/csv split  peak MB");
    for &shape in &args.shapes {
        let scratch = tempfile::tempdir()?;
        let folder = args.keep.as_deref().unwrap_or(scratch.path());
        let table = |megabytes: u64| -> Result<PathBuf> {
            let path = folder.join(format!("{shape:?}-{megabytes}.csv"));
            if !path.exists() {
                tables::write(&path, shape, megabytes * 1_000_000)?;
            }
            Ok(path)
        };
        let (small, large) = (table(args.megabytes / 10)?, table(args.megabytes)?);
        let (small_rate, rate) = (read(&small)?, read(&large)?);
        let peer = split(&large)?;
        ensure!(rate.rows == peer.rows, "read {} ticks from {} rows", rate.rows, peer.rows);
        let (speed, memory) = (rate.rows_a_second(), peak_megabytes()?);
        let slowdown = small_rate.rows_a_second() / speed;
        println!(
            "{:<9} {:>9} {:>11.2} {:>5.0} {:>14.1}x {:>15.2} {memory:>8.1}",
            format!("{shape:?}"),
            rate.rows,
            speed / 1e6,
            large.metadata()?.len() as f64 / 1e6 / rate.seconds,
            slowdown * 10.0,
            rate.seconds / peer.seconds,
        );
        if speed < MIN_ROWS_A_SECOND || memory > MAX_MEMORY_MB || slowdown > MAX_SLOWDOWN {
            misses.push(shape);
        }
    }
    ensure!(misses.is_empty(), "{misses:?} missed a million rows a second, 64 MB or linear time");
    Ok(())
}

struct Timing {
    rows: u64,
    seconds: f64,
}

impl Timing {
    fn of(count_rows: impl FnOnce() -> Result<u64>) -> Result<Self> {
        let start = Instant::now();
        Ok(Self { rows: count_rows()?, seconds: start.elapsed().as_secs_f64() })
    }

    fn rows_a_second(&self) -> f64 {
        self.rows as f64 / self.seconds
    }
}

/// Reads every tick. The tables are in order, so a misdated night shows as a step backwards.
fn read(path: &Path) -> Result<Timing> {
    Timing::of(|| {
        let (mut rows, mut latest_ns) = (0, 0);
        for record in Reader::open(path)? {
            let time_ns = black_box(record?).time_ns;
            ensure!(time_ns >= latest_ns, "row {rows} is misdated");
            (rows, latest_ns) = (rows + 1, time_ns);
        }
        Ok(rows)
    })
}

fn split(path: &Path) -> Result<Timing> {
    Timing::of(|| {
        let mut reader = csv::ReaderBuilder::new().buffer_capacity(1 << 18).from_path(path)?;
        let (mut rows, mut record) = (0, csv::ByteRecord::new());
        while reader.read_byte_record(black_box(&mut record))? {
            rows += 1;
        }
        Ok(rows)
    })
}

/// The most memory that this process has held.
fn peak_megabytes() -> Result<f64> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).context("no VmHWM")?;
    Ok(line.trim_end_matches("kB").trim().parse::<f64>()? * 1024.0 / 1e6)
}
