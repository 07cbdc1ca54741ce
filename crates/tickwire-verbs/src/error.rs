//! Why set-up failed, and why a message was not posted.

use std::ffi::c_int;
use std::io;
use std::net::Ipv4Addr;
use std::ops::RangeInclusive;

/// Why a device, a queue pair or a membership could not be set up.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// libibverbs or librdmacm could not be loaded.
    #[error("the RDMA libraries are not installed: install rdma-core")]
    NoLibrary,
    /// The host has no device of that name.
    #[error("there is no RDMA device `{name}`: this host has {present:?}")]
    #[non_exhaustive]
    NoDevice {
        /// The name asked for.
        name: String,
        /// The devices that there are.
        present: Vec<String>,
    },
    /// The address belongs to no RoCE or IPoIB interface.
    #[error("no RDMA interface has the address {0}: give that of a RoCE or IPoIB interface")]
    NoInterface(Ipv4Addr),
    /// `RLIMIT_MEMLOCK` is too low.
    #[error("{needed} bytes must be pinned and the memlock limit allows {allowed}: raise it")]
    #[non_exhaustive]
    Memlock {
        /// Bytes that the process would have pinned.
        needed: u64,
        /// The limit in bytes.
        allowed: u64,
    },
    /// A value is beyond what the verbs, or this device, allow.
    #[error("{what} is {value}: give a value from {least} to {most}")]
    #[non_exhaustive]
    OutOfRange {
        /// What the value is.
        what: &'static str,
        /// The value given.
        value: u64,
        /// The lowest allowed.
        least: u64,
        /// The highest allowed.
        most: u64,
    },
    /// The device cannot hold a queue this deep.
    #[error("a depth of {asked} is above the limit of {device}, which is {most}")]
    #[non_exhaustive]
    Depth {
        /// The device's name.
        device: String,
        /// The depth asked for.
        asked: u32,
        /// The most that the device holds without sending less inline.
        most: u32,
    },
    /// The device, named here, cannot attach a queue pair to a multicast group.
    #[error("{0} cannot receive multicast")]
    NoMulticast(String),
    /// [`Datapath::Mlx5`](crate::Datapath::Mlx5) does not work on this device.
    #[error("the direct path cannot be used on {device}: {problem}")]
    #[non_exhaustive]
    Direct {
        /// The device's name.
        device: String,
        /// The reason.
        problem: String,
    },
    /// On InfiniBand, a queue pair or a group has another service level than was asked for.
    #[error("service level {asked} was asked for and the fabric gave {given}: make them agree")]
    #[non_exhaustive]
    ServiceLevel {
        /// The level asked for.
        asked: u8,
        /// The level in force.
        given: u8,
    },
    /// A call into the libraries or the kernel failed.
    #[error("{verb} failed: {cause}")]
    #[non_exhaustive]
    Verb {
        /// The call.
        verb: &'static str,
        /// Its `errno`.
        cause: io::Error,
    },
}

impl Error {
    /// The failure of a call that set `errno`.
    pub(crate) fn last(verb: &'static str) -> Self {
        match io::Error::last_os_error() {
            cause if cause.raw_os_error() == Some(libc::ELIBACC) => Self::NoLibrary,
            cause => Self::Verb { verb, cause },
        }
    }

    pub(crate) fn errno(&self) -> Option<c_int> {
        match self {
            Self::Verb { cause, .. } => cause.raw_os_error(),
            _ => None,
        }
    }
}

/// Reads the status of a verb. Some return `errno`, and others return -1 and set it.
pub(crate) fn check(verb: &'static str, status: c_int) -> Result<(), Error> {
    match status {
        0 => Ok(()),
        -1 => Err(Error::last(verb)),
        _ => Err(Error::Verb { verb, cause: io::Error::from_raw_os_error(status.abs()) }),
    }
}

/// Reads the result of a verb that makes an object.
pub(crate) fn created<T>(verb: &'static str, object: *mut T) -> Result<*mut T, Error> {
    if object.is_null() { Err(Error::last(verb)) } else { Ok(object) }
}

pub(crate) fn within(
    what: &'static str,
    value: impl Into<u64>,
    range: RangeInclusive<u64>,
) -> Result<(), Error> {
    let (value, least, most) = (value.into(), *range.start(), *range.end());
    if range.contains(&value) {
        Ok(())
    } else {
        Err(Error::OutOfRange { what, value, least, most })
    }
}

/// Why a message was not posted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum PostError {
    /// The card holds every slot of the send queue. The message was not filled in.
    #[error("the send queue is full: try again")]
    Full,
    /// The message is above the queue pair's `max_len`. It was not filled in.
    #[error("the message is above the queue pair's size limit")]
    TooLarge,
    /// The queue pair has stopped for good, and its `failure` says why. The message was filled in,
    /// then dropped.
    #[error("the queue pair has failed: make a new one")]
    Failed,
}
