//! Reads a table of 1 GB and one of a tenth of that, and checks speed, scaling and memory.
//!
//! The peer is the `csv` crate, which only splits the same file into cells. With `--python`, it
//! measures the Python package instead, whose peer is the Rust reader.

mod tables;

use std::hint::black_box;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use clap::{Parser, ValueEnum};
use tables::Shape;
use tickwire_harness::{Ratio, Target, median};
use tickwire_replay::Reader;

const MIN_ROWS_A_SECOND: f64 = 1e6;
/// How much longer reading a CTP table may take than splitting it.
const MAX_BESIDE_CSV: f64 = 2.5;
/// How much longer a whole pyarrow table may take than the Rust reader, which keeps nothing.
const MAX_PYTHON: f64 = 1.5;
const MAX_MEMORY_MB: f64 = 64.0;
/// How much longer a row of the large table may take than a row of the small one.
const MAX_SLOWDOWN: f64 = 1.25;
const LABEL: &str = "a file in the page cache";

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
    /// How many times to read each table.
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..))]
    rounds: u8,
    /// Measure `tickwire.read` in this interpreter, which has the package and pyarrow.
    #[arg(long, value_name = "PROGRAM")]
    python: Option<PathBuf>,
    /// Print `ratio` events.
    #[arg(long)]
    json: bool,
}

fn main() -> Result<()> {
    let args = Args::parse();
    args.shapes.iter().try_for_each(|&shape| measure(shape, &args))
}

fn measure(shape: Shape, args: &Args) -> Result<()> {
    let name =
        shape.to_possible_value().context("a shape has a name")?.get_name().replace('-', "_");
    let scratch = tempfile::tempdir()?;
    let table = |megabytes: u64| -> Result<PathBuf> {
        let path =
            args.keep.as_deref().unwrap_or(scratch.path()).join(format!("{name}-{megabytes}.csv"));
        if !path.exists() {
            tables::write(&path, shape, megabytes * 1_000_000)?;
        }
        Ok(path)
    };
    if let Some(python) = &args.python {
        return measure_python(python, &name, &table(args.megabytes)?, args);
    }
    let (small, large) = (table(args.megabytes / 10)?, table(args.megabytes)?);
    let (mut beside_peer, mut beside_small, mut rows) = (Vec::new(), Vec::new(), 0);
    for _ in 0..args.rounds {
        let (tenth, ours, peer) = (read(&small)?, read(&large)?, split(&large)?);
        ensure!(ours.rows == peer.rows, "read {} ticks from {} rows", ours.rows, peer.rows);
        beside_peer.push((ours.nanos_a_row(), peer.nanos_a_row()));
        beside_small.push((ours.nanos_a_row(), tenth.nanos_a_row()));
        rows = ours.rows;
    }
    let (speed, memory) =
        (1e9 / median(beside_peer.iter().map(|round| round.0)), peak_megabytes()?);
    let read_target =
        if shape == Shape::Vnpy { Target::None } else { Target::AtMost(MAX_BESIDE_CSV) };
    for (kind, target, rounds) in [
        ("read", read_target, beside_peer),
        ("scaling", Target::AtMost(MAX_SLOWDOWN), beside_small),
    ] {
        let name = &format!("replay_{kind}_{name}");
        println!(
            "{}",
            Ratio { name, label: LABEL, unit: "ns a row", target, rounds }.line(args.json)
        );
    }
    let verdict = |is_met| if is_met { "met" } else { "MISSED" };
    eprintln!(
        "{name}: {rows} rows at {:.2} million a second (at least 1: {}), in {memory:.1} MB (under {MAX_MEMORY_MB}: {})",
        speed / 1e6,
        verdict(speed >= MIN_ROWS_A_SECOND),
        verdict(memory < MAX_MEMORY_MB),
    );
    Ok(())
}

fn measure_python(python: &Path, shape: &str, table: &Path, args: &Args) -> Result<()> {
    let round = |_| {
        let (peer, ours) = (read(table)?, read_in_python(python, table)?);
        ensure!(ours.rows == peer.rows, "Python read {} of {} ticks", ours.rows, peer.rows);
        Ok((ours.nanos_a_row(), peer.nanos_a_row()))
    };
    let rounds = (0..args.rounds).map(round).collect::<Result<_>>()?;
    let (name, target) = (&format!("python_read_{shape}"), Target::AtMost(MAX_PYTHON));
    println!("{}", Ratio { name, label: LABEL, unit: "ns a row", target, rounds }.line(args.json));
    Ok(())
}

/// Python times itself, so that its start and its imports do not count.
fn read_in_python(python: &Path, path: &Path) -> Result<Timing> {
    let mut command = Command::new(python);
    command.args(["-c", include_str!("read.py")]).arg(path).stderr(Stdio::inherit());
    let printed = String::from_utf8(command.output()?.stdout)?;
    let (rows, seconds) = printed.trim().split_once(' ').context("Python read no table")?;
    Ok(Timing { rows: rows.parse()?, seconds: seconds.parse()? })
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

    fn nanos_a_row(&self) -> f64 {
        self.seconds * 1e9 / self.rows as f64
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
