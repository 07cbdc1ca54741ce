//! The comparison between two ends. One names each round over TCP, and the other answers it.

use std::io::{BufRead, BufReader, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use tickwire::clock::Clock;
use tickwire_bench_verbs::Short;
use tickwire_bench_verbs::bare::Bare;
use tickwire_bench_verbs::ours::{self, Feed};
use tickwire_harness::{Ratio, Target};
use tickwire_verbs::{Device, GidKind, Interface};

use crate::perftest::{self, Host};
use crate::rounds;

const PATIENCE: Duration = Duration::from_secs(120);
/// Each row's name, its two contenders, and its multiple of `--rounds`. perftest is slow to start.
const ROWS: [(&str, [&str; 2], u32); 2] =
    [("rc_p50_vs_perftest", ["orders", "perftest"], 1), ("ud_p50_vs_bare", ["feed", "bare"], 2)];

#[derive(Debug, clap::Args)]
pub(crate) struct Options {
    /// The serving host's address.
    server: Ipv4Addr,
    /// This host's address on the fabric.
    #[arg(long)]
    local: Ipv4Addr,
    /// Answer the other host, and end when it does.
    #[arg(long)]
    serve: bool,
    /// The core for every contender. Choose one on the card's NUMA node.
    #[arg(long, default_value_t = 1)]
    core: usize,
    /// The first of three TCP ports in a row.
    #[arg(long, default_value_t = 7400, value_parser = clap::value_parser!(u16).range(1..65533))]
    port: u16,
    /// The first of four multicast groups in a row.
    #[arg(long, default_value = "239.77.9.1")]
    group: Ipv4Addr,
    /// The service level.
    #[arg(long, default_value_t = 0)]
    sl: u8,
    /// The place of the partition in this host's P_Key table.
    #[arg(long, default_value_t = 0)]
    pkey_index: u16,
    /// Tickwire's data path. Rows of any but `verbs` get its name as a suffix.
    #[arg(long, default_value = "verbs")]
    datapath: String,
    /// Rounds of the RC comparison. The UD one takes twice as many.
    #[arg(long, default_value_t = 9, value_parser = clap::value_parser!(u32).range(1..10_000))]
    rounds: u32,
    /// Round trips in each run.
    #[arg(long, default_value_t = 100_000, value_parser = clap::value_parser!(u64).range(10..10_000_000))]
    count: u64,
}

/// One host's part.
struct End<'a> {
    options: &'a Options,
    host: Host,
    /// It has groups of its own, so that it hears nothing while another contender runs.
    bare: Bare<40>,
    control: BufReader<TcpStream>,
}

impl Options {
    /// The group that this end sends to and the one that it hears, of pair 0 or pair 1.
    fn groups(&self, pair: u32) -> [Ipv4Addr; 2] {
        [self.serve, !self.serve]
            .map(|side| (self.group.to_bits() + 2 * pair + u32::from(side)).into())
    }

    fn url(&self, target: impl std::fmt::Display) -> String {
        format!(
            "rdma://{target}?local={}&sl={}&pkey-index={}&datapath={}",
            self.local, self.sl, self.pkey_index, self.datapath
        )
    }

    fn orders_url(&self) -> String {
        self.url(format!("{}:{}", self.server, self.port + 1))
    }

    fn feed(&self) -> Result<Feed> {
        let [to, from] = self.groups(0).map(|group| self.url(group));
        Feed::open(&to, &from, &Clock::new())
    }

    fn host(&self) -> Result<Host> {
        let interface = Interface::find(self.local)?;
        let (device, port) = (interface.device_name(), interface.port());
        let gids = Device::open(&device)?.gids(port)?;
        let gid = gids
            .iter()
            .find(|it| (it.kind, it.gid) == (GidKind::RoceV2, self.local.to_ipv6_mapped()));
        let (service_level, pkey_index, perftest_port) = (self.sl, self.pkey_index, self.port + 2);
        Ok(Host {
            device,
            port,
            roce_gid_index: gid.map(|it| it.index),
            service_level,
            pkey_index,
            perftest_port,
        })
    }

    fn meet(&self) -> Result<TcpStream> {
        let (address, start) = ((self.server, self.port), Instant::now());
        let listener = self.serve.then(|| TcpListener::bind(address)).transpose()?;
        listener.iter().try_for_each(|it| it.set_nonblocking(true))?;
        loop {
            let met = match &listener {
                Some(listener) => listener.accept().map(|(stream, _)| stream),
                None => TcpStream::connect(address),
            };
            if met.is_ok() || start.elapsed() > PATIENCE {
                return met.context("the other host does not answer: start one with --serve");
            }
            std::thread::sleep(Duration::from_millis(100));
        }
    }
}

impl End<'_> {
    fn say(&mut self, line: &str) -> Result<()> {
        Ok(self.control.get_mut().write_all(format!("{line}\n").as_bytes())?)
    }

    fn hear(&mut self) -> Result<String> {
        let mut line = String::new();
        ensure!(self.control.read_line(&mut line)? > 0, "the other end has gone");
        Ok(line.trim_end().to_owned())
    }

    /// Each end keeps its endpoints until the other has said that the round is over.
    fn serve(&mut self) -> Result<()> {
        loop {
            let line = self.hear()?;
            let Some((name, count)) = line.split_once(' ') else { return Ok(()) };
            let (count, mut server, mut feed) = (count.parse()?, None, None);
            match name {
                "orders" => server = Some(ours::server(&self.options.orders_url(), &Clock::new())?),
                "feed" => feed = Some(self.options.feed()?),
                _ => {}
            }
            self.say("ready")?;
            match (name, &mut server, &mut feed) {
                (_, Some(server), _) => {
                    rounds::pong(server, count, ours::answer::<Short>, |_| Ok(()))
                }
                (_, _, Some(feed)) => rounds::echo(feed, count),
                ("bare", ..) => rounds::echo(&mut self.bare, count),
                ("perftest", ..) => perftest::serve(&self.host, count),
                _ => bail!("the other end asked for `{name}`"),
            }?;
            self.hear()?;
        }
    }

    fn measure(&mut self, name: &str) -> Result<f64> {
        let (options, count) = (self.options, self.options.count);
        self.say(&format!("{name} {count}"))?;
        self.hear()?;
        let round_trip = match name {
            "orders" => {
                let mut client = ours::client(&options.orders_url(), &Clock::new())?;
                client.wait_connected(PATIENCE)?;
                rounds::ping(&mut client, count)
            }
            "feed" => rounds::ping(&mut options.feed()?, count),
            "bare" => rounds::ping(&mut self.bare, count),
            _ => perftest::measure(&self.host, count, options.server),
        };
        self.say("over").and(round_trip)
    }

    fn lead(&mut self, json: bool) -> Result<()> {
        let device = &self.host.device;
        let label = match device {
            _ if std::env::var_os("TICKWIRE_MODEL_SOCKET").is_some() => "the ConnectX model".into(),
            device if device.starts_with("rxe") => "Soft-RoCE".into(),
            device => device.clone(),
        };
        for (row, names, multiple) in ROWS {
            let row = &match self.options.datapath.as_str() {
                "verbs" => row.to_owned(),
                datapath => format!("{row}_{datapath}"),
            };
            let mut rounds = vec![[0.0; 2]; (multiple * self.options.rounds) as usize];
            for (number, round) in rounds.iter_mut().enumerate() {
                // The two take turns to go first.
                for side in [number % 2, 1 - number % 2] {
                    round[side] = self.measure(names[side])?;
                }
            }
            let (rounds, target) =
                (rounds.into_iter().map(Into::into).collect(), Target::AtMost(1.05));
            println!(
                "{}",
                Ratio { name: row, label: &label, unit: "ns", target, rounds }.line(json)
            );
        }
        self.say("end")
    }
}

pub(crate) fn run(options: &Options, json: bool) -> Result<()> {
    ensure!(options.group.is_multicast(), "--group must be a multicast address");
    let (host, [to, from]) = (options.host()?, options.groups(1));
    let bare = Bare::multicast(options.local, to, from, options.pkey_index, options.sl)?;
    let control = options.meet()?;
    control.set_nodelay(true).and_then(|()| control.set_read_timeout(Some(PATIENCE)))?;
    tickwire::thread::pin(options.core)?;
    let mut end = End { options, host, bare, control: BufReader::new(control) };
    if options.serve { end.serve() } else { end.lead(json) }
}
