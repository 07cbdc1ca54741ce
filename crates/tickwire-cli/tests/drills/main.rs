//! `tickwire demo` and `tickwire pingpong`, run as a user runs them.

use std::io::{BufRead, BufReader, Read};
use std::process::{Command, Stdio};

use rustix::process::Signal;
use serde_json::Value;
use tickwire_tests::{Process, shm_url, wait_until};

fn tickwire(line: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_tickwire"));
    command.args(line.split_whitespace()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

/// The exit status, standard output and standard error.
fn finish(mut process: Process) -> (Option<i32>, String, String) {
    let (status, mut out, mut err) = (process.finish(), String::new(), String::new());
    process.stdout.take().map(|mut pipe| pipe.read_to_string(&mut out)).transpose().unwrap();
    process.stderr.take().unwrap().read_to_string(&mut err).unwrap();
    (status.code(), out, err)
}

fn run(line: &str) -> (Option<i32>, String, String) {
    finish(Process::spawn(&mut tickwire(line)))
}

/// The first event whose `key` is `value`.
fn find(json: &str, key: &str, value: &str) -> Value {
    let mut events = json.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    events.find(|event| event[key] == value).unwrap_or_else(|| panic!("no {value} in {json}"))
}

fn samples_of(json: &str, name: &str) -> u64 {
    let latency = find(json, "name", name);
    let number = |key: &str| latency[key].as_u64().unwrap();
    assert!(["p50_ns", "p99_ns", "p999_ns", "max_ns"].map(number).is_sorted());
    assert!(number("mean_ns") <= number("max_ns"));
    number("count") + number("negative")
}

#[test]
fn the_demo_says_that_its_ticks_are_generated_and_times_each_one() {
    let (status, out, err) = run("demo --json --count 500 --idle yield");
    assert_eq!(status, Some(0), "{err}");
    assert!(err.contains("500 generated ticks (seed 1)"), "{err}");
    for name in ["feed_one_way", "order_round_trip", "tick_to_order"] {
        assert_eq!(samples_of(&out, name), 500);
    }
    assert_eq!(out.lines().filter(|line| line.contains(r#""event":"stalls""#)).count(), 2);
}

#[test]
fn the_demo_keeps_its_journal_only_when_asked_and_never_adds_to_one() {
    let folder = tempfile::tempdir().unwrap();
    let run = |line: &str| {
        finish(Process::spawn(tickwire(line).current_dir(&folder).env("TMPDIR", folder.path())))
    };
    assert_eq!(run("demo --count 20 --idle yield").0, Some(0));
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);

    assert_eq!(run("demo --count 20 --idle yield --journal kept").0, Some(0));
    let (status, _, err) = run("demo --count 20 --idle yield --journal kept");
    assert!(status == Some(1) && err.contains("kept is not empty"), "{err}");
    let (_, entries, _) = run("journal kept --json");
    assert_eq!(entries.matches(r#""report":"accepted""#).count(), 20, "{entries}");
}

#[test]
fn pingpong_may_start_before_its_server_which_ends_with_it() {
    for pace in ["", "--rate 20000 --size 1000"] {
        let url = shm_url();
        let line = format!("pingpong {url} --count 300 --idle yield --json {pace}");
        let client = Process::spawn(&mut tickwire(&line));
        let (status, out, err) = run(&format!("pingpong {url} --serve --idle yield"));
        assert_eq!((status, out.trim()), (Some(0), "echoed 330 requests"), "{err}");
        assert_eq!(samples_of(&finish(client).1, "round_trip"), 300);
    }
}

#[test]
fn ctrl_c_prints_the_summary_and_leaves_no_segment() {
    let mut demo = Process::spawn(&mut tickwire("demo --count 100000 --rate 100 --idle yield"));
    let segments = {
        let marks = [format!("demo-{}", demo.id()), format!("stat.{}.", demo.id())];
        move || {
            let names = std::fs::read_dir("/dev/shm").unwrap().map(|it| it.unwrap().file_name());
            names.filter(|name| marks.iter().any(|it| name.to_string_lossy().contains(it))).count()
        }
    };
    let mut out = BufReader::new(demo.stdout.take().unwrap());
    wait_until("the demo to start", || segments() > 0);
    demo.signal(Signal::INT);
    assert_eq!((demo.finish().code(), segments()), (Some(0), 0));
    assert!(out.by_ref().lines().any(|line| line.unwrap().starts_with("tick_to_order")));
}

#[test]
fn a_wrong_call_gives_status_2_and_names_the_mistake() {
    let cases = [
        ("pingpong shm://a?colour=red", "unknown parameter `colour`"),
        ("pingpong shm://a/b --serve", "a name is 1 to 64"),
        ("pingpong shm://a?ring=100k", "power of two"),
        ("pingpong shm://a?group=no-such-group", "no group `no-such-group`"),
        ("pingpong http://127.0.0.1:1", "http:// cannot be used here"),
        ("pingpong shm://a --rate 0", "messages a second"),
        ("demo --role strategy", "--feed"),
    ];
    for (line, expected) in cases {
        let (status, _, err) = run(line);
        assert_eq!(status, Some(2), "{line}");
        assert!(err.contains(expected), "{line}: {err}");
    }
}

#[test]
fn a_closed_pipe_is_no_error() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let (status, _, err) = finish(Process::spawn(tickwire("completions bash").stdout(writer)));
    assert_eq!((status, &*err), (Some(0), ""));
}

#[test]
fn a_closed_pipe_that_cuts_more_than_printing_short_is_a_failure() {
    let (folder, url) = (tempfile::tempdir().unwrap(), shm_url());
    let spawn = |line: &str, out: Stdio| {
        let mut command = tickwire(&format!("{line} --idle yield"));
        Process::spawn(command.current_dir(&folder).stdout(out))
    };
    let fails = |line: &str, work: &str| {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let (status, _, err) = finish(spawn(line, writer.into()));
        assert_eq!(status, Some(1), "{line}");
        assert!(err.contains(&format!("{work} ended early: standard output is closed")), "{err}");
    };
    let gateway = format!("gateway {url} --journal j --segment-mib 1");
    fails(&gateway, "the gateway");
    let serving = spawn(&gateway, Stdio::null());
    fails(&format!("orders {url} --count 1000 --rate 10"), "trading");

    std::fs::write(
        folder.path().join("rb2410"),
        "time,last\n2024-06-14 09:00:00,1\n2024-06-14 09:00:01,2\n",
    )
    .unwrap();
    let feed = shm_url();
    let replaying = spawn(&format!("replay rb2410 --to {feed} --rate 0.01"), Stdio::null());
    fails(&format!("listen {feed} --from-start --record day.twc"), "the recording");
    for process in [serving, replaying] {
        process.signal(Signal::INT);
        assert_eq!(finish(process).0, Some(0));
    }
}

#[test]
fn a_full_disk_under_standard_output_is_named() {
    let full = std::fs::File::create("/dev/full").unwrap();
    let (status, _, err) = finish(Process::spawn(tickwire("completions bash").stdout(full)));
    assert_eq!(status, Some(1));
    assert!(err.contains("cannot write to standard output: No space"), "{err}");
}

mod lab {
    use super::*;

    #[test]
    #[ignore = "needs the Soft-RoCE lab: run `cargo xtask test lab`"]
    fn generated_ticks_come_back_from_another_host_as_orders() {
        super::two_host_demo("--count 300", 300);
    }

    mod samples {
        #[test]
        #[ignore = "needs the Soft-RoCE lab, and real files under TICKWIRE_SAMPLES"]
        fn the_real_files_ticks_come_back_from_another_host_as_orders() {
            super::two_host_demo(
                "$TICKWIRE_SAMPLES/ticks/ctp44_shfe_ru1901_friday_night.csv",
                1150,
            );
        }
    }
}

/// The exchange checks each order against its tick, and fails on one that is wrong or repeated.
fn two_host_demo(ticks: &str, count: u64) {
    let feed = "\"rdma://239.1.1.1?local=192.0.2.$HOST&sl=1&pkey=0xffff\"";
    let demo = format!(
        "tickwire demo --json --idle yield --feed {feed} --orders 'rdma://192.0.2.1:7000?sl=2&pkey-index=0'"
    );
    let exchange = format!("{demo} --role exchange --rate 300 {ticks}");
    let lab = xtask::lab::Lab::two(exchange, format!("{demo} --role strategy")).unwrap();
    let run = lab.program(env!("CARGO_BIN_EXE_tickwire")).run().unwrap();
    run.check().unwrap();
    let (exchange, strategy) = (&run.guest(1).stdout, &run.guest(2).stdout);
    assert_eq!(find(exchange, "event", "exchange")["orders"], count);
    assert_eq!(find(strategy, "event", "strategy")["lost"], 0);
    assert_eq!(samples_of(exchange, "tick_to_order"), count);
    assert_eq!(samples_of(strategy, "feed_one_way"), count);
    assert_eq!(samples_of(strategy, "order_round_trip"), count);
}
