//! The C++ strategy trades a Rust feed through the C++ venue.
//!
//! The file is the real CTP one where `$TICKWIRE_SAMPLES` is set, and otherwise as many made-up rows.

use std::collections::HashSet;
use std::fs::{self, OpenOptions};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tickwire::feed::{Publisher, Tag};
use tickwire::market::{Level, Tick};
use tickwire_replay::Reader;
use tickwire_tests::wait_until;
use xtask::cargo::root;
use xtask::process::quote;

const TICKS: usize = 1150;

fn ticks() -> Vec<Tick> {
    let Some(samples) = std::env::var_os("TICKWIRE_SAMPLES").map(PathBuf::from) else {
        let made_up = |row: i32| {
            let mut tick = Tick::new("ru1901".parse().unwrap());
            let price =
                |step| tickwire::market::Price::from_int(12_000 + 5 * (row % 6 / 2 % 2 + step));
            (tick.time_ns, tick.last) = (row.into(), price(0));
            tick.levels[0] = Level::new(price(0), 7, price(1), 9);
            tick
        };
        return (0..TICKS as i32).map(made_up).collect();
    };
    let mut reader =
        Reader::open(samples.join("ticks/ctp44_shfe_ru1901_friday_night.csv")).unwrap();
    reader.ticks().map(Result::unwrap).collect()
}

/// What follows `word` on each line that starts with it.
fn lines<'a>(printed: &'a str, word: &str) -> Vec<&'a str> {
    printed.lines().filter_map(|line| line.strip_prefix(word)?.strip_prefix(' ')).collect()
}

/// Publishes the ticks ten at a time. It waits for the strategy to deal with each ten, so that
/// nothing depends on speed.
pub(crate) fn publish(url: &str, folder: &Path) {
    let printed = || fs::read_to_string(folder.join("strategy.out")).unwrap_or_default();
    let pause = || std::thread::sleep(Duration::from_millis(2));
    wait_until("the strategy to log in", || {
        pause();
        printed().contains("ready")
    });
    let mut publisher = Publisher::builder().heartbeat(Duration::from_secs(10)).open(url).unwrap();
    for batch in ticks().chunks(10) {
        for tick in batch {
            let tag = Tag::new(Tick::PAYLOAD_TYPE, tick.key());
            wait_until("room", || publisher.try_publish(tag, tick.encode()).is_ok());
        }
        wait_until("the strategy to catch up", || {
            publisher.poll(8, |_| {}).unwrap();
            pause();
            let printed = printed();
            let count = |word| lines(&printed, word).len();
            count("tick") as u64 == publisher.next_sequence() - 1
                && count("order") == count("fill") + count("failed")
        });
    }
    publisher.close().unwrap();
}

/// Writes the session's key in `folder`, and returns the commands of the venue and the strategy.
pub(crate) fn commands(folder: &Path, programs: &Path, feed: &str, gateway: &str) -> [String; 2] {
    fs::create_dir(folder.join("keys")).unwrap();
    let key = OpenOptions::new()
        .create_new(true)
        .write(true)
        .mode(0o600)
        .open(folder.join("keys/momentum.key"));
    key.unwrap().write_all(b"a key for this test alone").unwrap();
    let [venue, strategy] = ["venue", "strategy"].map(|name| quote(programs.join(name)));
    let limits = quote(root().join("examples/c/limits.toml"));
    [
        format!("{venue} '{gateway}' \"$TMPDIR/journal\" {limits} keys >venue.out"),
        format!("{strategy} '{feed}' '{gateway}' keys/momentum.key >strategy.out"),
    ]
}

/// Checks what the two programs printed against the file.
pub(crate) fn check(folder: &Path) {
    let read = |name| fs::read_to_string(folder.join(name)).unwrap();
    let (ticks, printed) = (ticks(), read("strategy.out"));
    let show = |tick: &Tick| {
        let (Tick { instrument, time_ns, last, .. }, best) = (tick, tick.levels[0]);
        let Level { bid, ask, bid_size, ask_size, .. } = best;
        format!("{instrument} {time_ns} {last} {bid_size} {bid} {ask} {ask_size}")
    };
    assert_eq!(ticks.len(), TICKS);
    assert_eq!(lines(&printed, "tick"), ticks.iter().map(show).collect::<Vec<_>>());

    let signal = |pair: &[Tick]| match pair[1].last.nanos().cmp(&pair[0].last.nanos()) {
        std::cmp::Ordering::Greater => Some(format!("buy {}", pair[1].levels[0].ask)),
        std::cmp::Ordering::Less => Some(format!("sell {}", pair[1].levels[0].bid)),
        std::cmp::Ordering::Equal => None,
    };
    let signals: Vec<_> = ticks.windows(2).filter_map(signal).collect();
    let tried = printed.lines().filter(|it| it.starts_with("order ") || it.starts_with("unsent "));
    assert_eq!(tried.clone().count(), signals.len());
    for (line, signal) in tried.zip(&signals) {
        assert!(line.starts_with("unsent ") || line.ends_with(signal), "{line} for {signal}");
    }

    // A host that stalls may have an order refused as stale. Every other one fills once, as it was sent.
    let id = |line: &str| line.split(' ').next().unwrap().to_owned();
    let failed: HashSet<_> = lines(&printed, "failed").into_iter().map(id).collect();
    let (mut orders, fills) = (lines(&printed, "order"), lines(&printed, "fill"));
    orders.retain(|order| !failed.contains(&id(order)));
    assert_eq!(fills, orders);
    assert!(fills.len() > signals.len() / 2, "{} of {} filled", fills.len(), signals.len());

    let net: i64 = fills.iter().map(|fill| if fill.contains("buy") { 1 } else { -1 }).sum();
    assert_eq!(lines(&printed, "traded"), [net.to_string()]);
    let held = Vec::from_iter((net != 0).then(|| format!("8001 ru1901 {net}")));
    assert_eq!(lines(&read("venue.out"), "position"), held);
    println!("{} of {} orders filled, for a position of {net}", fills.len(), signals.len());
}
