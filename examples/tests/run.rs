//! Runs each example against a real peer.

use std::io::{BufRead, BufReader, Read};
use std::process::{Command, Stdio};
use std::sync::Mutex;

use tickwire::market::{NewOrder, Price, ReportKind, Side};
use tickwire::order::{Session, SessionEvent};
use tickwire_tests::{PATIENCE, Process, shm_url, wait_for};

/// The examples spin, so one pair runs at a time.
static CORES: Mutex<()> = Mutex::new(());

fn start(program: &str, arguments: &[&str]) -> Process {
    Process::spawn(Command::new(program).args(arguments).stdout(Stdio::piped()))
}

fn output(mut process: Process) -> String {
    assert!(process.finish().success());
    std::io::read_to_string(process.stdout.take().unwrap()).unwrap()
}

#[test]
fn the_replayer_feeds_the_feed_handler() {
    let (_cores, url, folder) = (CORES.lock(), shm_url(), tempfile::tempdir().unwrap());
    let file = folder.path().join("ticks.csv");
    let rows = (0..20).map(|n| format!("20240617,m2409,09:30:{n:02},500,{}\n", 3600 + n));
    let header = "TradingDay,InstrumentID,UpdateTime,UpdateMillisec,LastPrice\n".to_owned();
    std::fs::write(&file, rows.fold(header, |text, row| text + &row)).unwrap();

    let mut handler = start(env!("CARGO_BIN_EXE_feed_handler"), &[&url]);
    let (mut said, mut text) = (BufReader::new(handler.stdout.take().unwrap()), String::new());
    said.read_line(&mut text).unwrap();
    let replayer = start(env!("CARGO_BIN_EXE_replayer"), &[file.to_str().unwrap(), &url, "20"]);
    assert_eq!(output(replayer), "published 20 ticks\n");
    assert!(handler.finish().success());
    said.read_to_string(&mut text).unwrap();
    assert!(text.contains("m2409 last traded at 3619\n20 delivered, 0 lost"), "{text}");
}

#[test]
fn pingpong_counts_its_round_trips() {
    let (_cores, url) = (CORES.lock(), shm_url());
    let mut server = start(env!("CARGO_BIN_EXE_pingpong"), &["serve", &url]);
    let text = output(start(env!("CARGO_BIN_EXE_pingpong"), &["50", &url]));
    assert!(text.starts_with("50 round trips: p50"), "{text}");
    assert!(server.finish().success());
}

#[test]
fn the_gateway_fills_a_small_order_and_rejects_a_large_one() {
    let (_cores, url, journal) = (CORES.lock(), shm_url(), tempfile::tempdir().unwrap());
    let arguments = [&url, journal.path().to_str().unwrap()];
    let gateway = start(env!("CARGO_BIN_EXE_order_gateway"), &arguments);
    let mut session = Session::open(&url, "test").unwrap();
    session.wait_ready(PATIENCE, |_, _| {}).unwrap();
    for lots in [100, 101] {
        let (account, instrument) = ("paper".parse().unwrap(), "m2409".parse().unwrap());
        let order = NewOrder::limit(account, instrument, Side::BUY, lots, Price::from_int(3600));
        session.try_send(order).unwrap();
    }
    let mut kinds = Vec::new();
    wait_for("three reports", || {
        let polled = session.poll(1, |event, _| {
            if let SessionEvent::Report { execution, .. } = event {
                kinds.push(execution.report.kind);
            }
        });
        polled.map(|_| (kinds.len() == 3).then_some(())).unwrap()
    });
    assert_eq!(kinds, [ReportKind::ACCEPTED, ReportKind::FILL, ReportKind::REJECTED]);
    // A successor that opens and closes removes what the killed gateway left.
    drop(gateway);
    tickwire::order::Server::open(&url).unwrap();
}
