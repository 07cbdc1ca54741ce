//! How fast an archive records, serves a late joiner and finds a time, over shared memory.
//!
//! It writes 11 GB to the temporary folder, and removes them. `--json` prints one object a line.

use std::hint::black_box;
use std::io::Read;
use std::ops::Range;
use std::time::{Duration, Instant};

use tempfile::TempDir;
use tickwire::clock::{Clock, Timestamp};
use tickwire::feed::{Archive, ArchiveReader, Publisher, Start, Subscriber, SubscriberEvent, Tag};
use tickwire::market::Tick;
use tickwire_harness::{Ratio, Target, median};

type Outcome<T> = Result<T, Box<dyn std::error::Error>>;

/// Whole ticks, each of which takes 40 bytes more in a file.
const PAYLOAD: [u8; size_of::<Tick>()] = [7; size_of::<Tick>()];
const TICKS_IN_A_GB: u64 = 1_000_000_000 / (PAYLOAD.len() as u64 + 40);
const RECORD_RATE: f64 = 1e6;
const CATCH_UP_RATE: f64 = 5e6;
/// The publisher and the archive rest this long when they have nothing to do, since they share the
/// host's cores with the thread that writes.
const REST: Duration = Duration::from_micros(100);
/// No step may take longer than this many times what it should.
const PATIENCE: f64 = 3.0;
const ROUNDS: usize = 7;

/// A feed and its archive, once the recording is over.
struct Day {
    name: String,
    publisher: Publisher,
    archive: Archive,
    folder: TempDir,
    times: Range<i64>,
    /// Ticks stored in a second, and ticks stored as lost.
    rate: f64,
    lost: u64,
    /// Resident MiB after a fifth of the recording, and at its end.
    memory: (f64, f64),
}

fn resident_mib() -> Outcome<f64> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).ok_or("no VmRSS")?;
    Ok(line.trim_end_matches("kB").trim().parse::<f64>()? / 1024.0)
}

fn publish(publisher: &mut Publisher, count: u64, start: Instant) -> Result<(), tickwire::Error> {
    while publisher.next_sequence() <= count {
        let due = count.min((start.elapsed().as_secs_f64() * RECORD_RATE) as u64);
        for sequence in publisher.next_sequence()..=due {
            publisher.try_publish(Tag::new(Tick::PAYLOAD_TYPE, sequence % 1000), &PAYLOAD)?;
        }
        publisher.poll(8, |_| {})?;
        std::thread::sleep(REST);
    }
    Ok(())
}

impl Day {
    /// The publisher has a thread of its own, and every option is at its default.
    fn record(gigabytes: u64) -> Outcome<Self> {
        let name = format!("shm://bench-archive-{}-{gigabytes}", std::process::id());
        let (repair, folder) = (format!("{name}-repair"), tempfile::tempdir()?);
        let mut publisher = Publisher::builder().recovery(&repair).open(&name)?;
        let builder = Archive::builder(&folder).subscriber(Subscriber::builder().recovery(&repair));
        let mut archive = builder.serve(&name).open(&name)?;
        let (monitor, clock, count) = (archive.monitor(), Clock::new(), gigabytes * TICKS_IN_A_GB);
        let (began, start, mut early) = (clock.timestamp_now(), Instant::now(), None);
        let mut most_waiting = 0;
        let mut step = |archive: &mut Archive| -> Outcome<bool> {
            if archive.poll(1024, |_| {})? == 0 {
                std::thread::sleep(REST);
            }
            let counters = monitor.counters();
            most_waiting = most_waiting.max(counters.waiting_bytes >> 20);
            if early.is_none() && counters.recorded > count / 5 {
                early = Some(resident_mib()?);
            }
            if start.elapsed().as_secs_f64() > PATIENCE * count as f64 / RECORD_RATE {
                return Err(format!("the recording fell far behind: {counters:?}").into());
            }
            Ok(counters.recorded + counters.lost == count && counters.waiting_bytes == 0)
        };
        std::thread::scope(|scope| -> Outcome<()> {
            let publishing = scope.spawn(|| publish(&mut publisher, count, start));
            while !publishing.is_finished() {
                step(&mut archive)?;
            }
            Ok(publishing.join().map_err(|_| "the publisher panicked")??)
        })?;
        while !step(&mut archive)? {
            publisher.poll(8, |_| {})?;
        }
        let (counters, feed) = (monitor.counters(), archive.subscriber_monitor().counters());
        eprintln!(
            "{gigabytes} GB: at most {most_waiting} MiB waited for the disk; {} ticks were repaired and {} lost",
            feed.recovered, counters.lost
        );
        Ok(Self {
            rate: counters.recorded as f64 / start.elapsed().as_secs_f64(),
            lost: counters.lost,
            memory: (early.ok_or("nothing was recorded")?, resident_mib()?),
            times: began.as_nanos()..clock.timestamp_now().as_nanos(),
            name,
            publisher,
            archive,
            folder,
        })
    }

    /// Ticks a second, from a joiner's first to its last. The files are in the page cache.
    fn catch_up(&mut self) -> Outcome<f64> {
        let builder = Subscriber::builder().archive(&self.name).start(Start::Beginning);
        let (mut joiner, last) = (builder.open(&self.name)?, self.publisher.next_sequence() - 1);
        let (opened, mut start, mut reached, mut count) = (Instant::now(), None, 0, 0);
        while reached < last {
            self.publisher.poll(8, |_| {})?;
            self.archive.poll(64, |_| {})?;
            joiner.poll(1024, |event| {
                if let SubscriberEvent::Message(message) = event {
                    black_box(message.payload[PAYLOAD.len() - 1]);
                    start.get_or_insert_with(Instant::now);
                    (reached, count) = (message.sequence, count + 1);
                }
            })?;
            if opened.elapsed() > Duration::from_secs(5) {
                break;
            }
        }
        Ok(f64::from(count) / start.ok_or("the joiner got nothing")?.elapsed().as_secs_f64())
    }

    /// Microseconds to open the folder and read the first tick from a time: the median of 100 times.
    fn find(&self) -> Outcome<f64> {
        let Range { start, end } = self.times;
        let times = (0..100).map(|step| {
            let time = Timestamp::from_nanos(start + (end - start) / 101 * step);
            let (began, mut bytes) = (Instant::now(), [0; 360]);
            ArchiveReader::open(&self.folder, Some(time))?.read_exact(&mut bytes)?;
            Ok(began.elapsed().as_secs_f64() * 1e6)
        });
        Ok(median(times.collect::<Outcome<Vec<_>>>()?))
    }
}

fn main() -> Outcome<()> {
    let json = std::env::args().any(|argument| argument == "--json");
    let print = |name, unit, target, rounds| {
        println!("{}", Ratio { name, label: "shared memory", unit, target, rounds }.line(json));
    };
    let mut small = Day::record(1)?;
    let rounds = (0..ROUNDS).map(|_| Ok((small.catch_up()?, CATCH_UP_RATE)));
    print(
        "archive_catch_up_vs_5m",
        "ticks/s",
        Target::AtLeast(1.0),
        rounds.collect::<Outcome<_>>()?,
    );
    let large = Day::record(10)?;
    print(
        "archive_record_vs_offered",
        "ticks/s",
        Target::AtLeast(0.99),
        vec![(large.rate, RECORD_RATE)],
    );
    print(
        "archive_memory_end_vs_early",
        "MiB",
        Target::None,
        vec![(large.memory.1, large.memory.0)],
    );
    let rounds = (0..ROUNDS).map(|_| Ok((large.find()?, small.find()?)));
    print("archive_find_10gb_vs_1gb", "us", Target::AtMost(2.0), rounds.collect::<Outcome<_>>()?);
    match small.lost + large.lost {
        0 => Ok(()),
        lost => Err(format!(
            "the archive has {lost} ticks as lost: see whether the disk takes 300 MB a second"
        )
        .into()),
    }
}
