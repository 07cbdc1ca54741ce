//! The serving process, and the orders and limits that every benchmark uses.

use std::io::Read;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::time::Duration;

use anyhow::Context;
use clap::ValueEnum;
use tempfile::TempDir;
use tickwire::market::{Amount, NewOrder, Price, Request, Side, TimeInForce};
use tickwire::order::{
    Bounds, Durability, Gateway, GatewayBuilder, Limits, PaperVenue, Server, ServerEvent, Session,
};
use tickwire::thread;

use crate::Cli;

/// Idle sessions are not polled, so none may be expected to speak.
pub(crate) const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub(crate) enum Kind {
    Plain,
    Gateway,
    Synced,
}

/// An order that rests.
pub(crate) fn resting() -> anyhow::Result<NewOrder> {
    Ok(NewOrder::limit("8001".parse()?, "ru1901".parse()?, Side::BUY, 1, Price::from_int(100)))
}

/// As many bytes as an order's frame carries, for a plain request.
pub(crate) fn plain_payload() -> anyhow::Result<Vec<u8>> {
    /// A session's frame also carries the time at which the order goes stale.
    const EXPIRY_LEN: usize = 8;
    let request = Request::from(resting()?);
    let mut payload = vec![0; EXPIRY_LEN + request.encoded_len()];
    request.encode(&mut payload[EXPIRY_LEN..]);
    Ok(payload)
}

/// Orders that end at once. Two in 32 fill, one each way.
pub(crate) fn flow() -> anyhow::Result<[NewOrder; 32]> {
    let mut orders = [resting()?; 32];
    orders.iter_mut().for_each(|order| order.time_in_force = TimeInForce::IMMEDIATE_OR_CANCEL);
    orders[0].price = Price::from_int(101);
    (orders[16].side, orders[16].price) = (Side::SELL, Price::from_int(99));
    Ok(orders)
}

/// A gateway with every built-in rule on, and limits that admit the load.
pub(crate) fn gateway(journal: &Path) -> anyhow::Result<GatewayBuilder<PaperVenue>> {
    let NewOrder { account, instrument, price, .. } = resting()?;
    let bounds = Bounds::new()
        .max_order_size(10)
        .max_notional(Amount::from_int(100_000))
        .price_band_bps(200)
        .max_position(10_000)
        .max_cancels_per_day(100_000_000);
    let limits = Limits::new()
        .account(account, bounds)
        .max_orders_per_second(account, 100_000_000)
        .multiplier(instrument, Price::from_int(10))
        .reference_price(instrument, price);
    Ok(Gateway::builder(journal, limits, PaperVenue::default()))
}

pub(crate) fn url() -> String {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    format!("shm://bench-orders-{}-{}", std::process::id(), NEXT.fetch_add(1, Relaxed))
}

/// Serves until standard input closes, which it does when the parent ends in any way.
pub(crate) fn serve(cli: &Cli, kind: Kind, url: &str) -> anyhow::Result<()> {
    static STOP: AtomicBool = AtomicBool::new(false);
    std::thread::spawn(|| STOP.store(std::io::stdin().read(&mut [0]).is_ok(), Relaxed));
    if kind == Kind::Plain {
        thread::pin(cli.cores[1])?;
        let mut server = Server::open(url)?;
        while !STOP.load(Relaxed) {
            server.poll(16, |event, responder| {
                if let ServerEvent::Request { ticket, payload, .. } = event
                    && responder.try_reply(ticket, payload).is_err()
                {
                    responder.disconnect(ticket.client());
                }
            })?;
        }
        return Ok(());
    }
    let durability =
        if kind == Kind::Synced { Durability::PowerLoss } else { Durability::ProcessCrash };
    thread::pin(cli.cores[1])?;
    let mut gateway = gateway(&cli.dir)?.durability(durability).open(url)?;
    while !STOP.load(Relaxed) {
        gateway.poll(16, |_| {})?;
    }
    Ok(gateway.close()?)
}

/// One of the figures in a process's status, in KiB.
pub(crate) fn memory_kib(process: u32, label: &str) -> anyhow::Result<u64> {
    let status = std::fs::read_to_string(format!("/proc/{process}/status"))?;
    let line =
        status.lines().find_map(|line| line.strip_prefix(label)).context("no such figure")?;
    Ok(line.trim_end_matches("kB").trim().parse()?)
}

/// A serving process, which stops when this is dropped.
pub(crate) struct Serving {
    child: Child,
    pub(crate) url: String,
    _journal: TempDir,
}

impl Serving {
    /// Starts one with its journal under `dir`, and pins the calling thread.
    pub(crate) fn start(cli: &Cli, kind: Kind, dir: &Path) -> anyhow::Result<Self> {
        let journal = tempfile::tempdir_in(dir)
            .with_context(|| format!("make a folder in {}", dir.display()))?;
        let (url, kind) = (url(), kind.to_possible_value().context("a kind has a name")?);
        let mut command = Command::new(std::env::current_exe()?);
        command.args(["serve", kind.get_name(), &url, "--dir"]).arg(journal.path());
        command.arg("--cores").args(cli.cores.iter().map(usize::to_string));
        let child = command.stdin(Stdio::piped()).spawn()?;
        thread::pin(cli.cores[0])?;
        Ok(Self { child, url, _journal: journal })
    }

    pub(crate) fn session(&self, name: &str) -> anyhow::Result<Session> {
        let mut session =
            Session::builder(name).latency(false).keepalive(PATIENCE).open(&self.url)?;
        session.wait_ready(PATIENCE, |_, _| {})?;
        Ok(session)
    }

    /// Its heap and stacks, in KiB. The journal's pages belong to the kernel's cache.
    pub(crate) fn memory_kib(&self) -> anyhow::Result<u64> {
        memory_kib(self.child.id(), "RssAnon:")
    }
}

impl Drop for Serving {
    fn drop(&mut self) {
        // This closes its standard input first.
        let _ = self.child.wait();
    }
}
