//! A process's memory, as the kernel and the card reach it.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// The memory of one process. Once that has ended, reads give zeroes and writes do nothing.
#[derive(Debug)]
pub(crate) struct Memory {
    pub(crate) process: u32,
    file: File,
    /// The last address that was not mapped, or 0.
    unmapped: AtomicU64,
}

impl Memory {
    pub(crate) fn open(process: u32) -> io::Result<Self> {
        let file = File::options().read(true).write(true).open(format!("/proc/{process}/mem"))?;
        Ok(Self { process, file, unmapped: AtomicU64::new(0) })
    }

    pub(crate) fn read(&self, address: u64, len: usize) -> Vec<u8> {
        let mut bytes = vec![0; len];
        self.note(address, self.file.read_exact_at(&mut bytes, address));
        bytes
    }

    pub(crate) fn write(&self, address: u64, bytes: &[u8]) {
        self.note(address, self.file.write_all_at(bytes, address));
    }

    /// A big-endian counter in a doorbell record.
    pub(crate) fn counter(&self, address: u64) -> u32 {
        // The kernel may copy byte by byte while the process stores, so a value must be seen twice.
        let read = || crate::bytes::Reader(&self.read(address, 4)).be32();
        let mut last = read();
        loop {
            match read() {
                again if again == last => return last,
                again => last = again,
            }
        }
    }

    /// Whether the process has ended, after which its memory reads as an empty file.
    pub(crate) fn is_gone(&self) -> bool {
        matches!(self.file.read_at(&mut [0], 0), Ok(0))
    }

    pub(crate) fn take_unmapped(&self) -> Option<u64> {
        Some(self.unmapped.swap(0, Relaxed)).filter(|&address| address != 0)
    }

    fn note(&self, address: u64, outcome: io::Result<()>) {
        if outcome.is_err_and(|error| error.raw_os_error().is_some()) {
            self.unmapped.store(address.max(1), Relaxed);
        }
    }
}
