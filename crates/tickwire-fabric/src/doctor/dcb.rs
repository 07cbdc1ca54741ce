//! Reads an interface's PFC, ETS and DCBX state over netlink, as `<linux/dcbnl.h>` lays it out.

use std::io;
use std::time::Duration;

use rustix::net::sockopt::{Timeout, set_socket_timeout};
use rustix::net::{self, AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType};

const NLMSG_ERROR: u16 = 2;
const NLM_F_REQUEST: u16 = 1;
const RTM_GETDCB: u16 = 78;
const DCB_CMD_IEEE_GET: u8 = 21;
const DCB_ATTR_IFNAME: u16 = 1;
const DCB_ATTR_IEEE: u16 = 13;
const DCB_ATTR_DCBX: u16 = 14;
const DCB_ATTR_IEEE_ETS: u16 = 1;
const DCB_ATTR_IEEE_PFC: u16 = 2;
const DCB_ATTR_IEEE_APP_TABLE: u16 = 3;
const DCB_ATTR_IEEE_APP: u16 = 1;
const APP_SELECTOR_DSCP: u8 = 5;
/// `struct nlmsghdr`, then `struct dcbmsg`.
const HEADERS: usize = 16 + 4;

/// What the driver reported. It may leave out any part.
#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Dcb {
    /// One bit for each priority that has PFC on.
    pub(super) pfc: Option<u8>,
    pub(super) pauses: Option<Pauses>,
    pub(super) ets: Option<Ets>,
    /// DSCP values with their priorities.
    pub(super) dscp: Vec<(u8, u8)>,
    /// The `DCB_CAP_DCBX_*` bits.
    pub(super) dcbx: Option<u8>,
}

/// PFC frames by priority, counted since the driver was loaded.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Pauses {
    pub(super) sent: [u64; 8],
    pub(super) received: [u64; 8],
}

#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Ets {
    /// Whether the switch's settings replace the host's.
    pub(super) willing: bool,
    /// By traffic class.
    pub(super) percent: [u8; 8],
    /// By traffic class: 0 is strict priority and 2 is ETS.
    pub(super) algorithm: [u8; 8],
    /// By priority.
    pub(super) class: [u8; 8],
}

/// Asks the kernel. Reading needs no privilege.
pub(super) fn query(interface: &str) -> io::Result<Dcb> {
    let socket =
        net::socket_with(AddressFamily::NETLINK, SocketType::RAW, SocketFlags::CLOEXEC, None)?;
    set_socket_timeout(&socket, Timeout::Recv, Some(Duration::from_millis(300)))?;
    net::send(&socket, &request(interface), SendFlags::empty())?;
    let mut reply = vec![0; 32 << 10];
    let (len, _) = net::recv(&socket, &mut reply[..], RecvFlags::empty())?;
    parse(&reply[..len])
}

fn attribute(kind: u16, payload: &[u8]) -> Vec<u8> {
    let len = 4 + payload.len();
    let mut bytes = [&(len as u16).to_ne_bytes(), &kind.to_ne_bytes(), payload].concat();
    bytes.resize(len.next_multiple_of(4), 0);
    bytes
}

fn message(attributes: &[u8]) -> Vec<u8> {
    let len = ((HEADERS + attributes.len()) as u32).to_ne_bytes();
    let (kind, flags) = (RTM_GETDCB.to_ne_bytes(), NLM_F_REQUEST.to_ne_bytes());
    [&len[..], &kind, &flags, &[0; 8], &[0, DCB_CMD_IEEE_GET, 0, 0], attributes].concat()
}

fn request(interface: &str) -> Vec<u8> {
    message(&attribute(DCB_ATTR_IFNAME, &[interface.as_bytes(), &[0]].concat()))
}

fn array<const N: usize>(bytes: &[u8], at: usize) -> Option<[u8; N]> {
    bytes.get(at..)?.first_chunk().copied()
}

/// Each attribute's kind and payload, up to the first that is cut short.
fn attributes(mut bytes: &[u8]) -> impl Iterator<Item = (u16, &[u8])> {
    std::iter::from_fn(move || {
        let len = usize::from(u16::from_ne_bytes(array(bytes, 0)?));
        // The top two bits are flags.
        let found = (u16::from_ne_bytes(array(bytes, 2)?) & 0x3fff, bytes.get(4..len)?);
        bytes = bytes.get(len.next_multiple_of(4)..).unwrap_or_default();
        Some(found)
    })
}

fn find(bytes: &[u8], wanted: u16) -> Option<&[u8]> {
    attributes(bytes).find(|&(kind, _)| kind == wanted).map(|(_, payload)| payload)
}

fn parse(reply: &[u8]) -> io::Result<Dcb> {
    let body = match (array(reply, 4).map(u16::from_ne_bytes), array(reply, 16)) {
        (Some(RTM_GETDCB), Some(_)) => &reply[HEADERS..],
        (Some(NLMSG_ERROR), Some(code)) => {
            return Err(io::Error::from_raw_os_error(i32::from_ne_bytes(code).saturating_neg()));
        }
        _ => return Err(io::ErrorKind::InvalidData.into()),
    };
    let ieee = find(body, DCB_ATTR_IEEE).unwrap_or_default();
    let ets = |bytes: &[u8]| {
        let (percent, algorithm, class) = (array(bytes, 3)?, array(bytes, 19)?, array(bytes, 27)?);
        Some(Ets { willing: bytes[0] != 0, percent, algorithm, class })
    };
    let dscp = |(kind, bytes): (u16, &[u8])| {
        let [selector, priority, low, high] = array(bytes, 0)?;
        let value = u8::try_from(u16::from_ne_bytes([low, high])).ok()?;
        (kind == DCB_ATTR_IEEE_APP && selector == APP_SELECTOR_DSCP)
            .then_some((value, priority & 7))
    };
    let counts = |bytes: &[u8], at: usize| {
        let all: [u8; 64] = array(bytes, at)?;
        Some(std::array::from_fn(|priority| u64::from_ne_bytes(all.as_chunks().0[priority])))
    };
    let pauses = |bytes| Some(Pauses { sent: counts(bytes, 8)?, received: counts(bytes, 72)? });
    let table = find(ieee, DCB_ATTR_IEEE_APP_TABLE).unwrap_or_default();
    Ok(Dcb {
        pfc: find(ieee, DCB_ATTR_IEEE_PFC).and_then(|bytes| bytes.get(1).copied()),
        pauses: find(ieee, DCB_ATTR_IEEE_PFC).and_then(pauses),
        ets: find(ieee, DCB_ATTR_IEEE_ETS).and_then(ets),
        dscp: attributes(table).filter_map(dscp).collect(),
        dcbx: find(body, DCB_ATTR_DCBX).and_then(|bytes| bytes.first().copied()),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reply() -> Vec<u8> {
        let (percent, algorithm) = ([30, 70, 0, 0, 0, 0, 0, 0], [2, 2, 0, 0, 0, 0, 0, 0]);
        let class = [0, 0, 0, 1, 0, 0, 0, 0];
        let ets = [&[1, 8, 0][..], &percent, &[9; 8], &algorithm, &class, &[9; 24]].concat();
        let app = |selector, value: u16| {
            attribute(DCB_ATTR_IEEE_APP, &[[selector, 3], value.to_ne_bytes()].concat())
        };
        let counts: Vec<u8> = (0..16u64).flat_map(u64::to_ne_bytes).collect();
        let ieee = [
            attribute(DCB_ATTR_IEEE_ETS, &ets),
            attribute(DCB_ATTR_IEEE_PFC, &[&[8, 0b1000, 0, 0, 0, 0, 0, 0][..], &counts].concat()),
            attribute(DCB_ATTR_IEEE_APP_TABLE, &[app(2, 22), app(5, 26)].concat()),
        ];
        let name = attribute(DCB_ATTR_IFNAME, b"eth0\0");
        let nested = attribute(DCB_ATTR_IEEE | 0x8000, &ieee.concat());
        message(&[name, nested, attribute(DCB_ATTR_DCBX, &[9])].concat())
    }

    #[test]
    fn a_reply_gives_each_part() {
        let dcb = parse(&reply()).unwrap();
        assert_eq!((dcb.pfc, dcb.dcbx, dcb.dscp), (Some(0b1000), Some(9), vec![(26, 3)]));
        assert_eq!(dcb.pauses.map(|it| (it.sent[3], it.received[3])), Some((3, 11)));
        let ets = dcb.ets.unwrap();
        assert_eq!((ets.willing, ets.class[3], ets.algorithm[1], ets.percent[1]), (true, 1, 2, 70));
    }

    #[test]
    fn a_reply_that_is_cut_short_gives_less_and_never_something_else() {
        let reply = reply();
        for len in 0..reply.len() {
            let dcb = parse(&reply[..len]).unwrap_or_default();
            assert!([None, Some(0b1000)].contains(&dcb.pfc) && [None, Some(9)].contains(&dcb.dcbx));
        }
    }

    mod rdma {
        use super::*;

        #[test]
        #[ignore = "needs a kernel with DCB, as a host with an RDMA device has"]
        fn the_kernel_understands_the_request() {
            let errno = |interface| query(interface).unwrap_err().raw_os_error().unwrap();
            assert_eq!(errno("lo"), rustix::io::Errno::OPNOTSUPP.raw_os_error());
            assert_eq!(errno("absent0"), rustix::io::Errno::NODEV.raw_os_error());
        }
    }
}
