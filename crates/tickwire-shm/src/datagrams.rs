//! The socket calls that have no safe binding which can move between threads.

use std::net::{Ipv4Addr, UdpSocket};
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
    /// Room for datagrams of up to `slot_len` bytes. A longer one is lent as an empty one,
    /// since its front alone could pass for a whole message.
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
            let (_, len) = recv(socket, &mut *slot, RecvFlags::DONTWAIT | RecvFlags::TRUNC).ok()?;
            (self.next, self.received) = (1, 1);
            return Some(slot.get(..len).unwrap_or_default());
        } else if self.next == self.received {
            self.refill(socket);
        }
        let header = self.headers[..self.received].get(self.next)?;
        let start = self.next * self.slot_len;
        self.next += 1;
        let is_cut = header.msg_hdr.msg_flags & libc::MSG_TRUNC != 0;
        self.bytes.get(start..start + if is_cut { 0 } else { header.msg_len as usize })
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

/// The index of the interface that has `address`, if one has.
pub fn interface_of(address: Ipv4Addr) -> Option<u32> {
    let mut list = ptr::null_mut();
    // SAFETY: a call that succeeds makes a list that is valid until it is freed. Each entry has a
    // name, and an address that is null or of the type that its family says.
    unsafe {
        if libc::getifaddrs(&raw mut list) != 0 {
            return None;
        }
        let has_address = |entry: &&libc::ifaddrs| {
            entry.ifa_addr.as_ref().is_some_and(|it| i32::from(it.sa_family) == libc::AF_INET)
                && (*entry.ifa_addr.cast::<libc::sockaddr_in>()).sin_addr.s_addr
                    == address.to_bits().to_be()
        };
        let mut entries = std::iter::successors(list.as_ref(), |entry| entry.ifa_next.as_ref());
        let index = entries.find(has_address).map(|entry| libc::if_nametoindex(entry.ifa_name));
        libc::freeifaddrs(list);
        index.filter(|&index| index != 0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_datagram_that_does_not_fit_is_never_lent_in_part() {
        let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
        socket.set_read_timeout(Some(std::time::Duration::from_secs(60))).unwrap();
        let mut batch = Batch::new(4);
        // The first is read alone, and the others as batches.
        for (sent, lent) in [("abcde", ""), ("abcd", "abcd"), ("abcde", ""), ("ab", "ab")] {
            socket.send_to(sent.as_bytes(), socket.local_addr().unwrap()).unwrap();
            socket.peek(&mut [0; 8]).unwrap();
            assert_eq!(batch.receive(&socket), Some(lent.as_bytes()));
        }
        assert_eq!(batch.receive(&socket), None);
    }
}
