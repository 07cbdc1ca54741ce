//! Keeps a socket in its multicast group when the interface is deleted and made again.
//!
//! The kernel holds a membership by the interface's number, and a new interface has another.
//! Joining can wait for the kernel's routing lock, so it is done off the polling thread.

use std::net::{Ipv4Addr, UdpSocket};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use rustix::io::Errno;
use socket2::{InterfaceIndexOrAddress, SockRef};
use tickwire_shm::datagrams::interface_of;
use tickwire_shm::fork::CloseOnFork;

use crate::Error;
use crate::thread::Periodic;

const CHECK_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Debug)]
pub(super) struct Membership {
    is_lost: Arc<AtomicBool>,
    _thread: Periodic,
}

impl Membership {
    /// `socket` has joined `group` on the interface whose address is `local`.
    pub(super) fn keep(
        socket: Arc<CloseOnFork<UdpSocket>>,
        group: Ipv4Addr,
        local: Ipv4Addr,
    ) -> Result<Self, Error> {
        let is_lost = Arc::new(AtomicBool::new(false));
        let (verdict, mut interface) = (is_lost.clone(), interface_of(local));
        let thread = Periodic::spawn("tickwire-group", CHECK_INTERVAL, move || {
            let joined = socket.join_multicast_v4(&group, &local);
            // While all is well, the kernel answers that the socket is a member already.
            if joined.as_ref().is_err_and(|it| Errno::from_io_error(it) == Some(Errno::ADDRINUSE)) {
                return verdict.store(false, Relaxed);
            }
            // A socket may have only 20 memberships, and those of deleted interfaces count.
            let new = joined.as_ref().ok().and_then(|()| interface_of(local));
            if let Some(old) =
                std::mem::replace(&mut interface, new).filter(|&old| Some(old) != new)
            {
                let old = InterfaceIndexOrAddress::Index(old);
                let _ = SockRef::from(&**socket).leave_multicast_v4_n(&group, &old);
            }
            verdict.store(joined.is_err(), Relaxed);
        })?;
        Ok(Self { is_lost, _thread: thread })
    }

    /// Whether the socket is out of its group for now.
    pub(super) fn is_lost(&self) -> bool {
        self.is_lost.load(Relaxed)
    }
}
