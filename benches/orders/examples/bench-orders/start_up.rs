//! Start-up after many trading days, against start-up after one.

use std::path::Path;
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, ensure};
use serde_json::{Value, json};
use tickwire::market::TradingDay;
use tickwire::order::Session;
use tickwire_harness::{Ratio, Target};

use crate::Cli;
use crate::serving::{PATIENCE, flow, gateway, memory_kib, resting, url};

const ROUNDS: usize = 5;

/// Writes a journal of `days` trading days, each of about `records` records.
fn trade(folder: &Path, days: u8, records: u64) -> anyhow::Result<()> {
    let (url, orders, order) = (url(), flow()?, resting()?);
    let mut writer = gateway(folder)?.keepalive(PATIENCE).max_hold(PATIENCE).open(&url)?;
    let mut session = Session::builder("start-up").keepalive(PATIENCE).open(&url)?;
    for day in 1..=days {
        writer.roll_day(TradingDay::new(2024, 7, day).context("July has 31 days")?)?;
        writer.control().try_set_reference_price(order.instrument, order.price)?;
        // Each order leaves three records: itself, its acceptance, and its fill or its cancel.
        let (count, mut sent) = (records.div_ceil(3), 0);
        while sent < count || session.in_flight() > 0 {
            while sent < count && session.try_send(orders[sent as usize % orders.len()]).is_ok() {
                sent += 1;
            }
            writer.poll(256, |_| {})?;
            session.poll(1024, |_, _| {})?;
        }
    }
    ensure!(writer.monitor().counters().rejected == 0, "orders were rejected");
    drop(session);
    Ok(writer.close()?)
}

/// Starts a gateway in this process, which has done nothing else, and prints what that took.
pub(crate) fn reopen(folder: &Path) -> anyhow::Result<()> {
    let (options, start) = (gateway(folder)?, Instant::now());
    let gateway = options.open(&url())?;
    let (millis, kib) =
        (start.elapsed().as_secs_f64() * 1e3, memory_kib(std::process::id(), "VmHWM:")?);
    let (records, checkpoint) = (gateway.recovery().records, gateway.recovery().checkpoint);
    let read = records.saturating_sub(checkpoint.unwrap_or(0));
    println!("{}", json!({ "records": records, "read": read, "millis": millis, "mib": kib >> 10 }));
    Ok(gateway.close()?)
}

fn reopen_in_child(folder: &Path) -> anyhow::Result<Value> {
    let child =
        Command::new(std::env::current_exe()?).args(["reopen", "--dir"]).arg(folder).output()?;
    ensure!(child.status.success(), "{}", String::from_utf8_lossy(&child.stderr));
    Ok(serde_json::from_slice(&child.stdout)?)
}

pub(crate) fn measure(cli: &Cli, records: u64) -> anyhow::Result<()> {
    let (long, short) = (tempfile::tempdir_in(&cli.dir)?, tempfile::tempdir_in(&cli.dir)?);
    trade(long.path(), 10, records / 10)?;
    trade(short.path(), 1, records / 10)?;
    let round = |_| Ok([reopen_in_child(long.path())?, reopen_in_child(short.path())?]);
    let rounds = (0..ROUNDS).map(round).collect::<anyhow::Result<Vec<_>>>()?;
    cli.print("start_up", "first_after_ten_days", rounds[0][0].clone());
    cli.print("start_up", "first_after_one_day", rounds[0][1].clone());
    for (name, key, unit) in
        [("start_up_time_10x", "millis", "ms"), ("start_up_memory_10x", "mib", "MiB")]
    {
        let figure = |found: &Value| found[key].as_f64().unwrap_or(f64::NAN);
        let rounds = rounds.iter().map(|[long, short]| (figure(long), figure(short))).collect();
        let (label, target) = ("ten trading days against one", Target::AtMost(1.2));
        println!("{}", Ratio { name, label, unit, target, rounds }.line(cli.json));
    }
    Ok(())
}
