//! The two socket calls that have no safe binding which can move between threads.

use std::net::UdpSocket;
use std::os::fd::AsRawFd;
use std::{fmt, ptr};

const BATCH: usize = 16;

/// Receives datagrams up to 16 a system call, and lends them one at a time.
pub struct Batch {
    bytes: Box<[u8]>,
    /// Each points at its own `slot_len` bytes of `bytes`.
    _slots: Box<[libc::iovec]>,
    /// Each points at its own entry of `_slots`.
    headers: Box<[libc::mmsghdr]>,
    slot_len: usize,
    /// `headers[next..received]` have not been lent yet.
    next: usize,
    received: usize,
}

// SAFETY: the pointers lead only into boxes that the value owns.
unsafe impl Send for Batch {}

impl Batch {
    /// Room for datagrams of up to `slot_len` bytes. A longer one is cut to that.
    pub fn new(slot_len: usize) -> Self {
        let slot_len = slot_len.max(1);
        // Not zero, so that the allocator has to touch every page.
        let mut bytes: Box<[u8]> = vec![0xff; BATCH * slot_len].into();
        let slot = |slot: &mut [u8]| libc::iovec {
            iov_base: slot.as_mut_ptr().cast(),
            iov_len: slot.len(),
        };
        let mut slots: Box<[_]> = bytes.chunks_exact_mut(slot_len).map(slot).collect();
        let header = |slot| {
            // SAFETY: all zeroes is a valid `mmsghdr`: null pointers and empty lengths.
            let mut header: libc::mmsghdr = unsafe { std::mem::zeroed() };
            (header.msg_hdr.msg_iov, header.msg_hdr.msg_iovlen) = (ptr::from_mut(slot), 1);
            header
        };
        let headers = slots.iter_mut().map(header).collect();
        Self { bytes, _slots: slots, headers, slot_len, next: 0, received: 0 }
    }

    /// Lends the next datagram, if one has arrived. It never waits.
    #[inline]
    pub fn receive(&mut self, socket: &UdpSocket) -> Option<&[u8]> {
        if self.next == self.received {
            let (socket, headers) = (socket.as_raw_fd(), self.headers.as_mut_ptr());
            // SAFETY: there are `BATCH` headers, and the kernel writes only them and their slots,
            // none of which is lent while `self` is borrowed mutably.
            let received = unsafe {
                libc::recvmmsg(
                    socket,
                    headers,
                    BATCH as _,
                    libc::MSG_DONTWAIT as _,
                    ptr::null_mut(),
                )
            };
            (self.next, self.received) = (0, usize::try_from(received).unwrap_or(0));
        }
        let header = self.headers[..self.received].get(self.next)?;
        let start = self.next * self.slot_len;
        self.next += 1;
        self.bytes.get(start..start + header.msg_len as usize)
    }
}

impl fmt::Debug for Batch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Batch").field("slot_len", &self.slot_len).finish_non_exhaustive()
    }
}

/// How many datagrams the kernel has dropped at this socket, if it will say.
pub fn dropped(socket: &UdpSocket) -> Option<u32> {
    let mut info = [0u32; libc::SK_MEMINFO_DROPS as usize + 1];
    let mut len = size_of_val(&info) as libc::socklen_t;
    // SAFETY: the kernel writes at most `len` bytes of `info`.
    let status = unsafe {
        let value = info.as_mut_ptr().cast();
        libc::getsockopt(
            socket.as_raw_fd(),
            libc::SOL_SOCKET,
            libc::SO_MEMINFO,
            value,
            &raw mut len,
        )
    };
    (status == 0).then_some(info[libc::SK_MEMINFO_DROPS as usize])
}
