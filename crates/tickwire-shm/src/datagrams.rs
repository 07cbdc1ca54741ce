//! The two socket calls that have no safe binding which can move between threads.

use std::net::UdpSocket;
use std::os::fd::AsRawFd;
use std::{fmt, ptr};

use rustix::net::{RecvFlags, recv};

const BATCH: usize = 16;

/// Receives datagrams up to 16 a system call, and lends them one at a time.
pub struct Batch {
    bytes: Box<[u8]>,
    /// The pointers in these two are set before each call, and mean nothing between calls.
    slots: Box<[libc::iovec]>,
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
        let bytes = vec![0xff; BATCH * slot_len].into();
        let slot = libc::iovec { iov_base: ptr::null_mut(), iov_len: slot_len };
        // SAFETY: all zeroes is a valid `mmsghdr`: null pointers and empty lengths.
        let mut header: libc::mmsghdr = unsafe { std::mem::zeroed() };
        header.msg_hdr.msg_iovlen = 1;
        let (slots, headers) = ([slot; BATCH].into(), [header; BATCH].into());
        Self { bytes, slots, headers, slot_len, next: 0, received: 0 }
    }

    /// Lends the next datagram, if one has arrived. It never waits.
    #[inline]
    pub fn receive(&mut self, socket: &UdpSocket) -> Option<&[u8]> {
        if self.received == 0 {
            // After silence one datagram is the likely case, and asking for one is the cheaper call.
            let slot = &mut self.bytes[..self.slot_len];
            let (len, _) = recv(socket, &mut *slot, RecvFlags::DONTWAIT).ok()?;
            (self.next, self.received) = (1, 1);
            return slot.get(..len);
        } else if self.next == self.received {
            self.refill(socket);
        }
        let header = self.headers[..self.received].get(self.next)?;
        let start = self.next * self.slot_len;
        self.next += 1;
        self.bytes.get(start..start + header.msg_len as usize)
    }

    fn refill(&mut self, socket: &UdpSocket) {
        let base = self.bytes.as_mut_ptr();
        for (at, slot) in self.slots.iter_mut().enumerate() {
            slot.iov_base = base.wrapping_add(at * self.slot_len).cast();
        }
        for (header, slot) in self.headers.iter_mut().zip(&mut self.slots) {
            header.msg_hdr.msg_iov = slot;
        }
        let (socket, headers) = (socket.as_raw_fd(), self.headers.as_mut_ptr());
        // SAFETY: there are `BATCH` headers, and each now leads to its own `slot_len` bytes of
        // `bytes`. The kernel writes only those, and none is lent while `self` is borrowed mutably.
        let received = unsafe {
            libc::recvmmsg(socket, headers, BATCH as _, libc::MSG_DONTWAIT as _, ptr::null_mut())
        };
        (self.next, self.received) = (0, usize::try_from(received).unwrap_or(0));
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
