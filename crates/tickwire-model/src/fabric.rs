//! A running fabric, as a test drives it.

use std::ffi::OsStr;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use tempfile::TempDir;

use crate::bytes::Writer;
use crate::card::send;
use crate::kernel::events::{self, Event};
use crate::kernel::{changes, sysfs};
use crate::record::{Call, Counters, Datagram, Entry, Failure, QueuePair, QueuePairState, Verb};
use crate::server::Server;
use crate::setup::{PortId, Setup};
use crate::wire;
use crate::world::World;

const SOCKET: &str = "socket";
const PRELOAD: &str = "libtickwire_model_preload.so";

/// The kernels, cards and switches of some hosts. Dropping it panics if it saw a violation.
pub struct Fabric {
    server: Arc<Server>,
    folder: PathBuf,
    /// False in a process that has only joined another's fabric.
    is_serving: bool,
    temporary: Option<TempDir>,
}

impl Fabric {
    /// Starts a fabric for other processes: see [`Fabric::command`], and [`run`](crate::run).
    ///
    /// # Panics
    /// Its temporary folder cannot be made.
    pub fn start(setup: Setup) -> Self {
        let folder = tempfile::tempdir().expect("a temporary folder");
        let mut fabric = Self::in_folder(setup, folder.path(), true);
        fabric.temporary = Some(folder);
        fabric
    }

    pub(crate) fn in_folder(setup: Setup, folder: &Path, is_serving: bool) -> Self {
        let mut world = World::new(setup, folder.into());
        let listener = is_serving.then(|| {
            changes::update_devices(&mut world)?;
            std::fs::write(folder.join(wire::CLOCK_INFO_FILE), clock_info())?;
            UnixListener::bind(folder.join(SOCKET))
        });
        let server =
            Server::start(world, listener.transpose().expect("the model's files are written"));
        Self { server, folder: folder.into(), is_serving, temporary: None }
    }

    /// A command that runs on one of the hosts, as do its children.
    pub fn command(&self, host: usize, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        place_on_host(&mut command, &self.folder, host);
        command
    }

    /// The folder that stands for a host's `/sys`.
    pub fn sysfs(&self, host: usize) -> PathBuf {
        sysfs::root(&self.folder, host)
    }

    /// Changes the set-up, with the events that follow from that: a port's state, LID, P_Keys or
    /// addresses, or a device's presence. Hosts, devices and ports can be added and not taken out.
    pub fn change(&self, edit: impl FnOnce(&mut Setup)) {
        self.with(|world| {
            let before = world.setup.clone();
            edit(&mut world.setup);
            changes::update_devices(world).expect("sysfs is written");
            changes::announce(world, &before);
        });
    }

    /// Raises an event and changes nothing.
    pub fn raise(&self, port: PortId, event: Event) {
        self.with(|world| events::raise_on_port(world, port, event));
    }

    /// Ends every multicast membership, as a new subnet manager does.
    pub fn end_memberships(&self) {
        self.with(|world| events::end_memberships(world, |_| true));
    }

    /// From now on, shows each datagram to `drops`, once for each receiver, and loses it on `true`.
    pub fn drop_datagrams(&self, drops: impl FnMut(&Datagram<'_>) -> bool + Send + 'static) {
        self.with(|world| world.loss = Some(Box::new(drops)));
    }

    /// Fails a queue pair's next send, and so the queue pair.
    pub fn fail_next_send(&self, queue_pair: u32, failure: Failure) {
        self.with(|world| world.queues(queue_pair).progress.next_send_fails = Some(failure));
    }

    /// Fails the receive that the next message for a queue pair uses, and so the queue pair.
    pub fn fail_next_receive(&self, queue_pair: u32, failure: Failure) {
        self.with(|world| world.queues(queue_pair).progress.next_receive_fails = Some(failure));
    }

    /// Puts a queue pair in the error state with no event, and flushes it.
    pub fn fail_queue_pair(&self, queue_pair: u32) {
        self.with(|world| {
            world.queues(queue_pair).info.attributes.state = QueuePairState::Error;
            send::advance(world, queue_pair);
        });
    }

    /// Makes a verb fail with an errno from now on, or with `None` lets all work again.
    pub fn refuse(&self, refusal: Option<(Verb, i32)>) {
        self.with(|world| world.refusal = refusal);
    }

    /// Makes sends wait in their queues, with their buffers unread, until [`Fabric::release`].
    pub fn hold(&self) {
        self.with(|world| world.is_held = true);
    }

    /// Carries out the sends that were held, and lets later ones go at once.
    pub fn release(&self) {
        self.with(|world| {
            world.is_held = false;
            for number in world.queue_pairs.keys().copied().collect::<Vec<_>>() {
                send::advance(world, number);
            }
        });
    }

    /// The queue pairs that exist, oldest first.
    pub fn queue_pairs(&self) -> Vec<QueuePair> {
        self.with(|world| world.queue_pairs.values().map(|it| it.info.clone()).collect())
    }

    /// The send queue entries posted since the last call. None is kept before the first call.
    pub fn take_entries(&self) -> Vec<Entry> {
        self.with(|world| world.entries.replace(Vec::new()).unwrap_or_default())
    }

    /// The commands that have reached the kernels since the last call.
    pub fn take_calls(&self) -> Vec<Call> {
        self.with(|world| std::mem::take(&mut world.calls))
    }

    /// The violations since the last call, which then no longer fail the test.
    pub fn take_violations(&self) -> Vec<String> {
        self.with(|world| std::mem::take(&mut world.violations))
    }

    /// The totals so far.
    pub fn counters(&self) -> Counters {
        self.with(|world| world.counters)
    }

    fn with<T>(&self, work: impl FnOnce(&mut World) -> T) -> T {
        assert!(self.is_serving, "only the process that started a fabric can drive it");
        self.server.with(work)
    }
}

impl Drop for Fabric {
    fn drop(&mut self) {
        if !self.is_serving {
            return;
        }
        self.with(|world| world.is_ended = true);
        // A last connection wakes the thread that accepts them.
        let _ = UnixStream::connect(self.folder.join(SOCKET));
        let violations = self.take_violations();
        assert!(violations.is_empty() || std::thread::panicking(), "violations: {violations:#?}");
    }
}

impl std::fmt::Debug for Fabric {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Fabric").field(&self.folder).finish()
    }
}

pub(crate) fn place_on_host(command: &mut Command, folder: &Path, host: usize) {
    let program = std::env::current_exe().expect("this program's path");
    let places =
        program.ancestors().skip(1).take(2).map(|folder| folder.join("deps").join(PRELOAD));
    let library = places.into_iter().find(|path| path.exists());
    command
        .env("LD_PRELOAD", library.expect("tickwire-model-preload is a dev-dependency"))
        .env("SYSFS_PATH", sysfs::root(folder, host))
        .env(wire::SOCKET_VARIABLE, folder.join(SOCKET))
        .env(wire::HOST_VARIABLE, host.to_string());
}

/// An `mlx5_ib_clock_info`. The card's time of day is TAI, as under PTP, so it is not the host's.
fn clock_info() -> Vec<u8> {
    const SHIFT: u32 = 23;
    let tai = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default() + Duration::from_secs(37);
    let (mask, multiplier) = ((1 << 41) - 1, (32 << SHIFT) / 5);
    let fields = [0, tai.as_nanos() as u64, wire::cycles() & mask, 0];
    Writer::default().u64s(fields).u32s([multiplier, SHIFT]).u64s([mask]).at(4096).0
}
