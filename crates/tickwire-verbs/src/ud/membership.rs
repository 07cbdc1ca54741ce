//! Joining a multicast group through rdma_cm, which tells the switches.

use std::net::Ipv4Addr;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::ptr::null_mut;
use std::time::{Duration, Instant};
use std::{fmt, io};

use crate::PKey;
use crate::device::{name_of, never_block};
use crate::error::{Error, check, created};
use crate::sys::{self, rdma_cm_event_type as Kind, rdma_cm_mc_join_flags as Join};

const OPEN_CHANNEL: &str = "rdma_create_event_channel";

/// What a member does in its group.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Role {
    /// It only sends. If the subnet manager refuses such a join, it joins in full.
    Sender,
    /// It receives.
    Receiver,
}

/// The RoCE or IPoIB interface that has a given address.
pub struct Interface {
    channel: *mut sys::rdma_event_channel,
    /// Null only while it is being made. Afterwards it is bound to a device.
    id: *mut sys::rdma_cm_id,
}

// SAFETY: rdma_cm objects belong to no thread.
unsafe impl Send for Interface {}

/// An event's type, status and, for a join, the group's address.
type Event = (Kind::Type, i32, sys::rdma_ud_param);

impl Interface {
    /// Finds the interface with this address.
    ///
    /// # Errors
    /// [`Error::NoLibrary`], [`Error::NoInterface`], or the call that failed.
    pub fn find(address: Ipv4Addr) -> Result<Self, Error> {
        let explain = |error: Error| match error.errno() {
            Some(libc::ENODEV | libc::EADDRNOTAVAIL) => Error::NoInterface(address),
            _ => error,
        };
        // SAFETY: the call takes no argument.
        let channel = unsafe { sys::rdma_create_event_channel() };
        let channel = created(OPEN_CHANNEL, channel).map_err(blame_module).map_err(explain)?;
        let mut this = Self { channel, id: null_mut() };
        never_block(this.fd())?;
        let (mut local, space) = (socket_address(address), sys::rdma_port_space::RDMA_PS_UDP);
        // SAFETY: the channel is open, the id is used only once made, and the address is IPv4's.
        let bound = unsafe {
            check("rdma_create_id", sys::rdma_create_id(channel, &mut this.id, null_mut(), space))?;
            let status = sys::rdma_bind_addr(this.id, (&raw mut local).cast());
            check("rdma_bind_addr", status).map_err(explain)?;
            !(*this.id).verbs.is_null()
        };
        if bound { Ok(this) } else { Err(Error::NoInterface(address)) }
    }

    /// The name of the interface's device, for [`Device::open`](crate::Device::open).
    pub fn device_name(&self) -> String {
        // SAFETY: the id is bound, so it has an open context.
        unsafe { name_of((*(*self.id).verbs).device) }
    }

    /// The interface's port.
    pub fn port(&self) -> u8 {
        // SAFETY: the id is alive.
        unsafe { (*self.id).port_num }
    }

    /// The partition of an IPoIB interface. It means nothing on RoCE.
    pub fn pkey(&self) -> PKey {
        // SAFETY: the id is alive, and the union has only this member.
        PKey(u16::from_be(unsafe { (*self.id).route.addr.addr.ibaddr.pkey }))
    }

    /// Joins a group, waiting up to `limit` for each answer from the subnet manager.
    ///
    /// # Errors
    /// The join was refused or not answered.
    pub fn join(self, group: Ipv4Addr, role: Role, limit: Duration) -> Result<Membership, Error> {
        let full = || self.try_join(group, Join::RDMA_MC_JOIN_FLAG_FULLMEMBER, limit);
        let answer = match role {
            Role::Receiver => full(),
            Role::Sender => self
                .try_join(group, Join::RDMA_MC_JOIN_FLAG_SENDONLY_FULLMEMBER, limit)
                .or_else(|_| full()),
        }?;
        let (address, queue_pair, qkey) = (answer.ah_attr, answer.qp_num, answer.qkey);
        Ok(Membership { interface: self, group, address, queue_pair, qkey })
    }

    fn try_join(
        &self,
        group: Ipv4Addr,
        how: Join::Type,
        limit: Duration,
    ) -> Result<sys::rdma_ud_param, Error> {
        use sys::rdma_cm_join_mc_attr_mask as Mask;
        const VERB: &str = "rdma_join_multicast_ex";
        let mut address = socket_address(group);
        let mut request = sys::rdma_cm_join_mc_attr_ex {
            comp_mask: Mask::RDMA_CM_JOIN_MC_ATTR_ADDRESS | Mask::RDMA_CM_JOIN_MC_ATTR_JOIN_FLAGS,
            join_flags: how,
            addr: (&raw mut address).cast(),
        };
        // SAFETY: the id is bound, and the request and its address outlive the call.
        check(VERB, unsafe { sys::rdma_join_multicast_ex(self.id, &mut request, null_mut()) })?;
        let start = Instant::now();
        let errno = loop {
            match self.next_event() {
                Some((Kind::RDMA_CM_EVENT_MULTICAST_JOIN, 0, answer)) => return Ok(answer),
                Some((_, 0, _)) => break libc::ENETRESET,
                Some((_, status, _)) => break status.saturating_abs(),
                None if start.elapsed() >= limit => break libc::ETIMEDOUT,
                None => self.wait(),
            }
        };
        self.leave(group);
        Err(Error::Verb { verb: VERB, cause: io::Error::from_raw_os_error(errno) })
    }

    fn wait(&self) {
        let mut wanted =
            libc::pollfd { fd: self.fd().as_raw_fd(), events: libc::POLLIN, revents: 0 };
        // SAFETY: there is one entry.
        unsafe { libc::poll(&mut wanted, 1, 20) };
    }

    fn next_event(&self) -> Option<Event> {
        let mut event = null_mut();
        // SAFETY: the channel is open. The library zeroes each event, and this one is copied before
        // it is acknowledged. An unacknowledged one would block the id's destruction.
        unsafe {
            (sys::rdma_get_cm_event(self.channel, &mut event) == 0).then(|| {
                let copy = ((*event).event, (*event).status, (*event).param.ud);
                sys::rdma_ack_cm_event(event);
                copy
            })
        }
    }

    fn leave(&self, group: Ipv4Addr) {
        let mut address = socket_address(group);
        // SAFETY: the id is alive. Leaving a group that was not joined only returns an error.
        unsafe { sys::rdma_leave_multicast(self.id, (&raw mut address).cast()) };
    }

    fn fd(&self) -> BorrowedFd<'_> {
        // SAFETY: the descriptor is open for as long as the channel is.
        unsafe { BorrowedFd::borrow_raw((*self.channel).fd) }
    }
}

impl Drop for Interface {
    fn drop(&mut self) {
        // SAFETY: every event was acknowledged. If the id will not go, its channel is leaked.
        unsafe {
            if self.id.is_null() || sys::rdma_destroy_id(self.id) == 0 {
                sys::rdma_destroy_event_channel(self.channel);
            }
        }
    }
}

impl fmt::Debug for Interface {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Interface").field("port", &self.port()).finish_non_exhaustive()
    }
}

/// A port's place in a multicast group. Switches forward the group's packets until it is dropped.
pub struct Membership {
    interface: Interface,
    group: Ipv4Addr,
    pub(super) address: sys::ibv_ah_attr,
    pub(super) queue_pair: u32,
    pub(super) qkey: u32,
}

impl Membership {
    /// The source GID that rdma_cm chose, by its index.
    pub fn gid_index(&self) -> u8 {
        self.address.grh.sgid_index
    }

    /// The group's traffic class on InfiniBand. On RoCE each sender sets its own.
    pub fn traffic_class(&self) -> u8 {
        self.address.grh.traffic_class
    }

    /// Why the membership has ended, if that is news. Nothing joins again by itself.
    /// To wait for news, poll [`AsFd::as_fd`].
    pub fn lost(&mut self) -> Option<&'static str> {
        self.interface.next_event().map(|(kind, ..)| match kind {
            Kind::RDMA_CM_EVENT_DEVICE_REMOVAL => "the device was removed",
            Kind::RDMA_CM_EVENT_ADDR_CHANGE => "the interface's address moved",
            _ => "the fabric ended the multicast membership",
        })
    }
}

impl AsFd for Membership {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.interface.fd()
    }
}

impl Drop for Membership {
    fn drop(&mut self) {
        self.interface.leave(self.group);
    }
}

impl fmt::Debug for Membership {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Membership").field(&self.group).field(&self.interface).finish()
    }
}

/// librdmacm says only ENOENT when its device file is missing.
fn blame_module(error: Error) -> Error {
    if error.errno() != Some(libc::ENOENT) {
        return error;
    }
    let advice = "there is no /dev/infiniband/rdma_cm: run `modprobe rdma_ucm`, or pass that device \
                  into the container";
    Error::Verb { verb: OPEN_CHANNEL, cause: io::Error::new(io::ErrorKind::NotFound, advice) }
}

fn socket_address(address: Ipv4Addr) -> libc::sockaddr_in {
    libc::sockaddr_in {
        sin_family: libc::AF_INET as libc::sa_family_t,
        sin_port: 0,
        sin_addr: libc::in_addr { s_addr: address.to_bits().to_be() },
        sin_zero: [0; 8],
    }
}
