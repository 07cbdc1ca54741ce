//! What a process and the model say to each other. Both crates compile this file.
//!
//! A request is four words, of which the first is its kind. The model reads and writes whatever
//! else it needs in the process's memory, as a kernel does.

/// The variable that holds the path of the model's socket.
pub(crate) const SOCKET_VARIABLE: &str = "TICKWIRE_MODEL_SOCKET";
/// The variable that holds the number of the host that a process runs on.
pub(crate) const HOST_VARIABLE: &str = "TICKWIRE_MODEL_HOST";

/// Opens a file: the process id, `host << 32 | minor`, and the descriptor of its event pipe.
pub(crate) const OPEN: u64 = 0;
/// Closes the file.
pub(crate) const CLOSE: u64 = 1;
/// A `write`: the address and the length.
pub(crate) const WRITE: u64 = 2;
/// An `ioctl`: the address of its header.
pub(crate) const IOCTL: u64 = 3;
/// A doorbell: the store's offset in the file, and its first eight bytes.
pub(crate) const DOORBELL: u64 = 4;
/// A store that is neither a doorbell nor the rest of its entry: its offset in the file.
pub(crate) const STRAY_STORE: u64 = 5;

/// The size of half a BlueFlame register, which is the most that one doorbell can carry.
pub(crate) const BLUEFLAME: usize = 256;
/// A reply is an errno, a length, and that many bytes of the entry that a doorbell announced.
pub(crate) const REPLY: usize = 8 + BLUEFLAME;

/// The major number of the `uverbs` devices.
pub(crate) const MAJOR: u32 = 231;
/// The minor number of `uverbs0`.
pub(crate) const FIRST_MINOR: u32 = 192;
/// The minor number that stands for `rdma_cm`.
pub(crate) const CM_MINOR: u32 = 58;

/// The name of the file, beside the socket, that is mapped as the kernel's clock information.
pub(crate) const CLOCK_INFO_FILE: &str = "clock-info";

/// The card's clock now. It runs at 156.25 MHz, from a start that has nothing to do with the host's.
#[allow(unsafe_code)]
pub(crate) fn cycles() -> u64 {
    let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the struct is ours to fill.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut now) };
    (now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64) * 5 / 32 + 0x0123_4567_89ab
}
