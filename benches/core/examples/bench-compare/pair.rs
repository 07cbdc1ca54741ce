//! Runs the two processes of one measurement.

use std::collections::BTreeMap;
use std::net::UdpSocket;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use tickwire_harness::{Job, Task, awake, median};

use crate::Bench;

const TIME_LIMIT: Duration = Duration::from_secs(120);

/// A program, and the subject that it is asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Subject(&'static str, &'static str);

const OURS: &str = "bench-subject";
pub(crate) const CACHE_LINE: Subject = Subject(OURS, "line");
/// It reads the clock between looks, which on some processors is the fastest way to wait.
const CLOCKED_CACHE_LINE: Subject = Subject(OURS, "line-clock");
pub(crate) const FEED: Subject = Subject(OURS, "feed");
/// The feed with its per-message timestamps and histogram on.
pub(crate) const TIMED_FEED: Subject = Subject(OURS, "feed-timed");
pub(crate) const DEFAULT_FEED: Subject = Subject(OURS, "feed-defaults");
pub(crate) const BATCHED_FEED: Subject = Subject(OURS, "feed-batched");
pub(crate) const ORDERS: Subject = Subject(OURS, "orders");
pub(crate) const UDP: Subject = Subject(OURS, "udp");
pub(crate) const UDP_REPAIR: Subject = Subject(OURS, "udp-repair");
pub(crate) const AERON_IPC: Subject = Subject("aeron", "ipc");
pub(crate) const AERON_DEFAULTS: Subject = Subject("aeron", "ipc-defaults");
pub(crate) const AERON_BATCHED: Subject = Subject("aeron", "ipc-batched");
pub(crate) const AERON_UDP: Subject = Subject("aeron", "udp");
pub(crate) const ICEORYX: Subject = Subject("iceoryx", "ipc");

#[derive(Clone, Copy, Debug)]
pub(crate) struct Run {
    pub(crate) task: Task,
    pub(crate) size: usize,
    pub(crate) count: u64,
    pub(crate) rate: u64,
    pub(crate) pauses: bool,
    pub(crate) wants_samples: bool,
}

impl Run {
    pub(crate) fn new(task: Task, size: usize, count: u64) -> Self {
        Self { task, size, count, rate: 0, pauses: false, wants_samples: false }
    }
}

struct Process(Child);

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

fn free_ports() -> Result<u16> {
    let try_pair = |_| {
        let first = UdpSocket::bind("127.0.0.1:0").ok()?;
        let port = first.local_addr().ok()?.port();
        UdpSocket::bind(("127.0.0.1", port.checked_add(1)?)).ok().map(|_| port)
    };
    (0..100).find_map(try_pair).context("no two neighbouring UDP ports are free")
}

impl Bench {
    fn program(&self, Subject(program, _): Subject) -> Option<PathBuf> {
        let ours = || Some(std::env::current_exe().ok()?.with_file_name(OURS));
        if program == OURS { ours() } else { Some(self.peers.as_ref()?.join(program)) }
    }

    /// The figures that the pair printed, or `None` for a peer that is left out.
    pub(crate) fn measure(&self, subject: Subject, run: Run) -> Result<Option<Vec<f64>>> {
        let Some(program) = self.program(subject) else { return Ok(None) };
        let (Run { task, size, count, rate, pauses, .. }, port) = (run, free_ports()?);
        let start = |is_near: bool| {
            let (subject, core) = (subject.1.to_owned(), self.cores[usize::from(!is_near)]);
            let job = Job { subject, task, is_near, size, count, rate, pauses, port, core };
            let mut command = Command::new(&program);
            command.args(job.arguments()).envs(run.wants_samples.then_some(("BENCH_SAMPLES", "1")));
            let child = command.stdout(Stdio::piped()).spawn();
            child.map(Process).with_context(|| format!("cannot start {}", program.display()))
        };
        let mut sides = [start(false)?, start(true)?];
        let output = sides[usize::from(task != Task::Stream)].0.stdout.take().context("no pipe")?;
        let reading = std::thread::spawn(|| std::io::read_to_string(output));
        let (began, mut running) = (Instant::now(), true);
        while running {
            ensure!(began.elapsed() < TIME_LIMIT, "{subject:?} did not finish {run:?}");
            // Seldom, because waking takes time from a measured core.
            std::thread::sleep(Duration::from_millis(50));
            running = false;
            for side in &mut sides {
                let status = side.0.try_wait()?;
                ensure!(status.is_none_or(|it| it.success()), "{subject:?} failed {run:?}");
                running |= status.is_none();
            }
        }
        let text = reading.join().ok().context("the reader failed")??;
        Ok(Some(text.split_whitespace().map(str::parse).collect::<Result<_, _>>()?))
    }

    /// Each subject's figures from each round. The order within a round turns by one each time.
    ///
    /// How a reader waits changes a line's transfer time, and no one way is best on every processor.
    /// So each subject runs with and without a pause after an empty poll, and its faster way counts.
    pub(crate) fn alternate(
        &self,
        subjects: &[Subject],
        run: Run,
        rounds: u32,
    ) -> Result<BTreeMap<Subject, Rounds>> {
        let mut ways = vec![];
        for &subject in subjects {
            let clocked = (subject == CACHE_LINE).then_some((CLOCKED_CACHE_LINE, false));
            let settings = [(subject, false), (subject, true)].into_iter().chain(clocked);
            ways.extend(settings.map(|setting| (subject, setting, Rounds::default())));
        }
        let count = ways.len();
        awake::during(&self.cores, || {
            (0..rounds as usize * count).try_for_each(|turn| {
                let (_, (subject, pauses), rounds) = &mut ways[(turn + turn / count) % count];
                self.measure(*subject, Run { pauses: *pauses, ..run }).map(|it| rounds.0.extend(it))
            })
        })?;
        // The last of a subject's ways is the one that the map keeps.
        ways.sort_by(|a, b| b.2.typical().total_cmp(&a.2.typical()));
        let mut fastest = BTreeMap::new();
        fastest.extend(ways.into_iter().map(|(subject, _, rounds)| (subject, rounds)));
        Ok(fastest)
    }
}

#[derive(Debug, Default)]
pub(crate) struct Rounds(pub(crate) Vec<Vec<f64>>);

impl Rounds {
    fn typical(&self) -> f64 {
        if self.0.is_empty() { f64::INFINITY } else { median(self.p50()) }
    }

    pub(crate) fn p50(&self) -> Vec<f64> {
        self.0.iter().map(|figures| figures[0]).collect()
    }

    pub(crate) fn p99(&self) -> Vec<f64> {
        self.0.iter().map(|figures| figures[1]).collect()
    }
}
