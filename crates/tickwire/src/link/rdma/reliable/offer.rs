//! What each side of a handshake tells the other, and the check that the two could ever talk.

use std::net::{Ipv6Addr, SocketAddr};
use std::ops::RangeInclusive;

use tickwire_verbs::{LinkLayer, PKey, RcAddress};
use zerocopy::little_endian::{U16, U32};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::error::PeerFault;
use crate::link::RdmaError;
use crate::link::rdma::ports::Chosen;

pub(super) const DEPTHS: RangeInclusive<u32> = 4..=8192;
pub(super) const MAX_LENS: RangeInclusive<u32> = 1024..=1 << 20;

const ETHERNET: u8 = 1;
const NEEDS_GRH: u8 = 2;

/// Whether a side goes on, as one byte.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(transparent)]
pub(super) struct Verdict(pub(super) u8);

impl Verdict {
    /// In the order of their codes, from 1. Any later code is `Other`.
    const FAULTS: [PeerFault; 5] =
        [PeerFault::Other, PeerFault::Port, PeerFault::PKey, PeerFault::Gid, PeerFault::Memlock];

    pub(super) fn of<T>(outcome: &Result<T, RdmaError>) -> Self {
        let fault = match outcome {
            Ok(_) => return Self(0),
            Err(
                RdmaError::PortNotActive { .. }
                | RdmaError::NoDevice { .. }
                | RdmaError::AmbiguousPort { .. }
                | RdmaError::NoInterface { .. },
            ) => PeerFault::Port,
            Err(RdmaError::PKeyAbsent { .. } | RdmaError::PKeyIndex { .. }) => PeerFault::PKey,
            Err(RdmaError::NoGid { .. }) => PeerFault::Gid,
            Err(RdmaError::Memlock { .. }) => PeerFault::Memlock,
            Err(_) => PeerFault::Other,
        };
        Self(1 + Self::FAULTS.iter().position(|&known| known == fault).unwrap_or(0) as u8)
    }

    pub(super) fn check(self, peer: SocketAddr) -> Result<(), RdmaError> {
        let Some(index) = self.0.checked_sub(1) else { return Ok(()) };
        let fault = Self::FAULTS.get(usize::from(index)).copied().unwrap_or(PeerFault::Other);
        Err(RdmaError::PeerFailed { peer: peer.to_string(), fault })
    }
}

/// One side's port and queue pair. After a verdict other than 0 the rest means nothing.
#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(super) struct Offer {
    verdict: Verdict,
    flags: u8,
    service_level: u8,
    reserved: u8,
    pkey: U16,
    lid: U16,
    queue_pair: U32,
    first_psn: U32,
    mtu: U32,
    max_len: U32,
    depth: U32,
    gid: [u8; 16],
}

impl Offer {
    pub(super) const LEN: usize = size_of::<Self>();

    /// All that [`Self::check`] needs, with no queue pair yet.
    pub(super) fn new(chosen: &Chosen, depth: u32, max_len: u32) -> Self {
        let flag = |is_set, flag| if is_set { flag } else { 0 };
        Self {
            flags: flag(chosen.info.link_layer == LinkLayer::Ethernet, ETHERNET)
                | flag(chosen.info.needs_grh, NEEDS_GRH),
            service_level: chosen.path.service_level.get(),
            pkey: chosen.pkey.0.into(),
            lid: chosen.info.lid.into(),
            mtu: chosen.info.active_mtu.into(),
            max_len: max_len.into(),
            depth: depth.into(),
            gid: chosen.gid.octets(),
            ..Self::default()
        }
    }

    pub(super) fn with_queue_pair(self, address: RcAddress) -> Self {
        Self { queue_pair: address.queue_pair.into(), first_psn: address.first_psn.into(), ..self }
    }

    pub(super) fn refusal(verdict: Verdict) -> Self {
        Self { verdict, ..Self::default() }
    }

    pub(super) fn depth(&self) -> u32 {
        self.depth.get()
    }

    pub(super) fn address(&self) -> RcAddress {
        let mut address = RcAddress::default();
        (address.queue_pair, address.first_psn) = (self.queue_pair.get(), self.first_psn.get());
        (address.lid, address.gid) = (self.lid.get(), self.gid.into());
        (address.mtu, address.max_len) = (self.mtu.get(), self.max_len.get());
        address.needs_grh = self.flags & NEEDS_GRH != 0;
        address
    }

    /// Refuses a pair that could never talk. Both sides run it, and so come to the same reason.
    pub(super) fn check(
        &self,
        port: &str,
        theirs: &Self,
        peer: SocketAddr,
    ) -> Result<(), RdmaError> {
        theirs.verdict.check(peer)?;
        let other = peer.to_string();
        if let Some(problem) = theirs.flaw().or_else(|| self.obstacle(theirs)) {
            return Err(RdmaError::Incompatible { other, problem });
        }
        let (our_key, their_key) = (PKey(self.pkey.get()), PKey(theirs.pkey.get()));
        if our_key.partition() != their_key.partition() {
            return Err(RdmaError::PartitionsDiffer {
                other,
                ours: our_key.0,
                theirs: their_key.0,
            });
        }
        if !our_key.is_full() && !their_key.is_full() {
            return Err(RdmaError::BothLimited { port: port.into(), peer: other, pkey: our_key.0 });
        }
        match (self.service_level, theirs.service_level) {
            (ours, theirs) if ours != theirs => {
                Err(RdmaError::ServiceLevelsDiffer { other, ours, theirs })
            }
            _ => Ok(()),
        }
    }

    /// A value that no Tickwire peer sends.
    fn flaw(&self) -> Option<String> {
        let fields = [
            ("depth", self.depth, DEPTHS),
            ("max-len", self.max_len, MAX_LENS),
            ("MTU", self.mtu, 256..=4096),
            ("queue pair", self.queue_pair, 0..=0xff_ffff),
            ("first PSN", self.first_psn, 0..=0xff_ffff),
        ];
        let (name, value, range) =
            fields.into_iter().find(|(_, value, range)| !range.contains(&value.get()))?;
        Some(format!(
            "its {name} is {value}, outside {range:?}: check that it is a Tickwire endpoint"
        ))
    }

    /// Why no packet could get from one port to the other.
    fn obstacle(&self, theirs: &Self) -> Option<String> {
        let [ours, other] = [self, theirs].map(|it| Ipv6Addr::from(it.gid).to_canonical());
        let problem = match (self.flags & ETHERNET, theirs.flags & ETHERNET) {
            (ETHERNET, ETHERNET) if ours.is_ipv4() == other.is_ipv4() => return None,
            (ETHERNET, ETHERNET) => "one is IPv4 and the other IPv6: give `local`",
            (0, 0) if self.gid[..8] == theirs.gid[..8] => return None,
            (0, 0) => "they are in different InfiniBand subnets: give `device` and `port`",
            _ => "one is on InfiniBand and the other on Ethernet: give `device` and `port`",
        };
        Some(format!("of the GIDs {ours} and {other}, {problem}"))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const PEER: SocketAddr =
        SocketAddr::new(std::net::IpAddr::V4(std::net::Ipv4Addr::LOCALHOST), 7000);

    fn stored() -> Offer {
        Offer::read_from_bytes(include_bytes!("../../../../tests/stored/rc-offer-v1.bin")).unwrap()
    }

    #[test]
    fn the_stored_offer_has_its_values() {
        let (offer, address) = (stored(), stored().address());
        assert_eq!((offer.verdict, offer.service_level, offer.pkey.get()), (Verdict(0), 2, 0x8020));
        assert_eq!((address.queue_pair, address.first_psn, address.lid), (0x1234, 0xab_cdef, 7));
        assert_eq!((address.mtu, address.max_len, offer.depth()), (4096, 2048, 64));
        assert_eq!(
            (address.gid.to_string(), address.needs_grh),
            ("fe80::2:c903:0:31".into(), false)
        );
    }

    #[test]
    fn both_sides_come_to_the_same_reason() {
        let full = stored();
        let limited = Offer { pkey: 0x0020.into(), ..full };
        let cases = [
            (limited, limited, "limited member on both"),
            (full, Offer { pkey: 0x8010.into(), ..full }, "choose one partition"),
            (full, Offer { service_level: 3, ..full }, "make them the same"),
            (full, Offer { flags: ETHERNET, ..full }, "the other on Ethernet"),
            (full, Offer { gid: [1; 16], ..full }, "different InfiniBand subnets"),
        ];
        for (a, b, expected) in cases {
            for (ours, theirs) in [(a, b), (b, a)] {
                let reason = ours.check("mlx5_0/1", &theirs, PEER).unwrap_err().to_string();
                assert!(reason.contains(expected), "{reason}");
            }
        }
        full.check("mlx5_0/1", &limited, PEER).unwrap();
    }

    #[test]
    fn a_fault_of_one_side_reaches_the_other_by_kind() {
        let verdict = Verdict::of::<()>(&Err(RdmaError::Memlock { needed: 2, allowed: 1 }));
        assert_eq!(verdict, Verdict(5));
        let heard = stored().check("mlx5_0/1", &Offer::refusal(verdict), PEER);
        assert!(matches!(heard, Err(RdmaError::PeerFailed { fault: PeerFault::Memlock, .. })));
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            cases: 2000,
            ..ProptestConfig::default()
        })]

        #[test]
        fn a_damaged_offer_is_refused_or_within_limits(damage in prop::collection::vec((0..Offer::LEN, any::<u8>()), 1..4)) {
            let mut theirs = stored();
            damage.into_iter().for_each(|(at, byte)| theirs.as_mut_bytes()[at] = byte);
            if stored().check("mlx5_0/1", &theirs, PEER).is_ok() {
                prop_assert!((4..=8192).contains(&theirs.depth()));
                prop_assert!(theirs.address().max_len >= 1024 && theirs.service_level == 2);
            }
        }
    }
}
