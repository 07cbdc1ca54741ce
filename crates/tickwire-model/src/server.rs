//! The model's threads: one for each open file, and one for retries. All sleep while they have no work.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use crate::bytes::{Reader, Writer};
use crate::card::{doorbell, send};
use crate::kernel::{cm, uverbs};
use crate::memory::Memory;
use crate::objects::{Channel, Context};
use crate::setup::PortId;
use crate::wire;
use crate::world::{Errno, World};

/// How often queue pairs that wait to retry, or have failed, are looked at.
const TICK: Duration = Duration::from_millis(2);

pub(crate) struct Server {
    world: Mutex<World>,
    timer: Condvar,
}

impl Server {
    pub(crate) fn start(world: World, listener: Option<UnixListener>) -> Arc<Self> {
        let server = Arc::new(Self { world: Mutex::new(world), timer: Condvar::new() });
        if let Some(listener) = listener {
            let (accepting, timing) = (server.clone(), server.clone());
            std::thread::spawn(move || accepting.accept(&listener));
            std::thread::spawn(move || timing.keep_time());
        }
        server
    }

    /// Works on the world, and then looks for what that has left to do or to report.
    pub(crate) fn with<T>(&self, work: impl FnOnce(&mut World) -> T) -> T {
        let mut world = self.lock();
        let result = work(&mut world);
        let unmapped = world.contexts.values().find_map(|context| context.memory.take_unmapped());
        if let Some(address) = unmapped {
            world.violation(format!(
                "the card was left with the address {address:#x}, which is unmapped"
            ));
        }
        if world.is_ended || world.queue_pairs.values().any(send::needs_timer) {
            self.timer.notify_one();
        }
        result
    }

    fn lock(&self) -> MutexGuard<'_, World> {
        self.world.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn keep_time(&self) {
        loop {
            let is_idle =
                |it: &mut World| !it.is_ended && !it.queue_pairs.values().any(send::needs_timer);
            let waited = self.timer.wait_while(self.lock(), is_idle);
            let mut world = waited.unwrap_or_else(PoisonError::into_inner);
            if world.is_ended {
                return;
            }
            let due = world.queue_pairs.values().filter(|it| send::needs_timer(it));
            for number in due.map(|it| it.info.number).collect::<Vec<_>>() {
                send::advance(&mut world, number);
            }
            drop(world);
            std::thread::sleep(TICK);
        }
    }

    fn accept(self: Arc<Self>, listener: &UnixListener) {
        for stream in listener.incoming().map_while(Result::ok) {
            if self.lock().is_ended {
                return;
            }
            let server = self.clone();
            std::thread::spawn(move || server.serve(stream));
        }
    }

    /// Answers one file's requests until it is closed, or its process ends.
    fn serve(&self, mut stream: UnixStream) {
        let (file, mut request) = (self.lock().new_handle(), [0; 32]);
        while stream.read_exact(&mut request).is_ok() {
            let mut fields = Reader(&request);
            let outcome = self.with(|world| answer(world, file, [(); 4].map(|()| fields.u64())));
            let (errno, mut entry) = outcome.map_or_else(|errno| (errno, Vec::new()), |it| (0, it));
            entry.truncate(wire::BLUEFLAME);
            let reply = Writer::default().u32s([errno as u32, entry.len() as u32]).bytes(entry);
            let _ = stream.write_all(&reply.at(wire::REPLY).0);
        }
        self.with(|world| close(world, file));
    }
}

fn answer(world: &mut World, file: u32, [kind, a, b, c]: [u64; 4]) -> Result<Vec<u8>, Errno> {
    let context = world.contexts.get(&file);
    match (kind, context) {
        (wire::OPEN, _) => {
            let opened = open(world, file, a as u32, ((b >> 32) as usize, b as u32), c as u32);
            opened.map_err(|error| error.raw_os_error().unwrap_or(libc::EIO))?;
        }
        (wire::CLOSE, _) => close(world, file),
        (wire::WRITE, Some(context)) => {
            let command = context.memory.read(a, b as usize);
            uverbs::write(world, file, &command)?;
        }
        (wire::WRITE, None) => {
            let command = world.channels.get(&file).ok_or(libc::EBADF)?.memory.read(a, b as usize);
            cm::write(world, file, &command)?;
        }
        (wire::IOCTL, Some(_)) => uverbs::ioctl(world, file, a)?,
        (wire::DOORBELL, Some(_)) => {
            return doorbell::ring(world, file, a, b.to_ne_bytes()).ok_or(libc::EIO);
        }
        (wire::STRAY_STORE, _) => world.violation(format!(
            "an access at {:#x} in a doorbell page is neither a doorbell nor the next bytes of its entry",
            a & 0xfff
        )),
        _ => return Err(libc::EINVAL),
    }
    Ok(Vec::new())
}

fn open(
    world: &mut World,
    file: u32,
    process: u32,
    (host, minor): (usize, u32),
    fd: u32,
) -> io::Result<()> {
    let memory = Arc::new(Memory::open(process)?);
    let mut options = File::options();
    options.read(true).write(true).custom_flags(libc::O_NONBLOCK);
    let pipe = options.open(format!("/proc/{process}/fd/{fd}"))?;
    if minor == wire::CM_MINOR {
        if !world.setup.hosts[host].has_rdma_cm {
            return Err(io::Error::from_raw_os_error(libc::ENOENT));
        }
        world.channels.insert(file, Channel { host, memory, pipe, events: Default::default() });
        return Ok(());
    }
    let device = PortId { host, device: (minor - wire::FIRST_MINOR) as usize, port: 0 };
    if !world.device_indexes.contains_key(&device) {
        return Err(io::Error::from_raw_os_error(libc::ENOENT));
    }
    let context = Context {
        device,
        memory,
        events: Some(pipe),
        async_fd: fd,
        last_doorbells: Default::default(),
    };
    world.contexts.insert(file, context);
    Ok(())
}

fn close(world: &mut World, file: u32) {
    world.remove_objects_of(file);
    world.contexts.remove(&file);
    cm::close(world, file);
}
