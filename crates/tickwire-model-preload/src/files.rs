//! The open device files. Each is a pipe that events arrive on, and a connection to the model.

use std::ffi::c_int;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsRawFd, IntoRawFd};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::wire;

/// A device that would get a higher descriptor fails to open with EMFILE.
const MOST_FILES: usize = 8192;

/// Each descriptor's minor number, or 0. Calls on other files read only this, and take no lock.
static MINORS: [AtomicU32; MOST_FILES] = [const { AtomicU32::new(0) }; MOST_FILES];
static CONNECTIONS: [Mutex<Option<UnixStream>>; MOST_FILES] =
    [const { Mutex::new(None) }; MOST_FILES];

/// The start of a work queue entry, as the model read it from the send queue.
#[derive(Clone, Copy)]
pub(crate) struct Entry {
    pub(crate) len: usize,
    pub(crate) bytes: [u8; wire::BLUEFLAME],
}

pub(crate) fn minor_of(fd: c_int) -> Option<u32> {
    Some(MINORS.get(fd as usize)?.load(Relaxed)).filter(|&minor| minor != 0)
}

pub(crate) fn open(minor: u32) -> Result<c_int, c_int> {
    let host = std::env::var(wire::HOST_VARIABLE).ok().and_then(|it| it.parse::<u64>().ok());
    let mut stream = UnixStream::connect(socket_path()).map_err(errno)?;
    let (file, _writer) = io::pipe().map_err(errno)?;
    let slot = MINORS.get(file.as_raw_fd() as usize).ok_or(libc::EMFILE)?;
    // A context's events arrive on a second descriptor, which libibverbs closes itself.
    let events = file.try_clone().map_err(errno)?;
    let place = host.unwrap_or(0) << 32 | u64::from(minor);
    exchange(
        &mut stream,
        [wire::OPEN, std::process::id().into(), place, events.as_raw_fd() as u64],
    )?;
    if minor != wire::CM_MINOR {
        let _ = events.into_raw_fd();
    }
    *connection(file.as_raw_fd()) = Some(stream);
    slot.store(minor, Relaxed);
    Ok(file.into_raw_fd())
}

/// Returns once the model has stopped using the memory of the file's queues.
pub(crate) fn close(fd: c_int) {
    let _ = ask(fd, [wire::CLOSE, 0, 0, 0]);
    MINORS[fd as usize].store(0, Relaxed);
    *connection(fd) = None;
}

/// Sends a request and waits for its reply. It does not allocate, so the trap may call it.
pub(crate) fn ask(fd: c_int, request: [u64; 4]) -> Result<Entry, c_int> {
    exchange(connection(fd).as_mut().ok_or(libc::EBADF)?, request)
}

pub(crate) fn clock_info() -> Result<File, c_int> {
    File::open(socket_path().with_file_name(wire::CLOCK_INFO_FILE)).map_err(errno)
}

fn exchange(stream: &mut UnixStream, request: [u64; 4]) -> Result<Entry, c_int> {
    let mut reply = [0; wire::REPLY];
    let sent = stream.write_all(request.map(u64::to_ne_bytes).as_flattened());
    sent.and_then(|()| stream.read_exact(&mut reply)).map_err(|_| libc::EIO)?;
    let [e0, e1, e2, e3, l0, l1, l2, l3, bytes @ ..] = reply;
    match c_int::from_ne_bytes([e0, e1, e2, e3]) {
        0 => Ok(Entry { len: u32::from_ne_bytes([l0, l1, l2, l3]) as usize, bytes }),
        errno => Err(errno),
    }
}

fn connection(fd: c_int) -> MutexGuard<'static, Option<UnixStream>> {
    CONNECTIONS[fd as usize].lock().unwrap_or_else(PoisonError::into_inner)
}

fn socket_path() -> PathBuf {
    std::env::var_os(wire::SOCKET_VARIABLE).unwrap_or_default().into()
}

fn errno(error: io::Error) -> c_int {
    error.raw_os_error().unwrap_or(libc::EIO)
}
