//! Makes a record of each UDP payload, and accounts for every packet that is left out.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};

use itertools::Itertools;

use super::frames::Frames;
use super::udp::{Datagrams, Filter, Found};
use crate::error::Error;
use crate::input::Input;
use crate::record::{Body, Record};
use crate::status::Origin;

pub(crate) struct Packets {
    frames: Frames,
    datagrams: Datagrams,
    taken: u64,
    filtered: u64,
    /// How many packets there were of each protocol that is not read.
    others: BTreeMap<&'static str, u64>,
    origin: Origin,
}

impl Packets {
    pub(crate) fn new(input: Input, filter: Filter, origin: Origin) -> Self {
        let (frames, datagrams) = (Frames::new(input), Datagrams::new(filter));
        Self { frames, datagrams, taken: 0, filtered: 0, others: BTreeMap::new(), origin }
    }

    pub(crate) fn read(&mut self) -> Result<Option<Record>, Error> {
        loop {
            let number = self.datagrams.frames + 1;
            let end =
                |cause| self.origin.end_at(&format!("packet {number}"), &cause).map(|()| None);
            let Some(frame) = self.frames.next().or_else(end)? else {
                return self.account().map(|()| None);
            };
            match self.datagrams.read(&frame) {
                Ok(Found::Fragment) => {}
                Ok(Found::Other(protocol)) => *self.others.entry(protocol).or_default() += 1,
                Ok(Found::Filtered) => self.filtered += 1,
                Ok(Found::Payload(time_ns, to, payload)) => {
                    self.taken += 1;
                    let body = Body::Message { payload_type: 0, key: key(to), payload };
                    return Ok(Some(Record::new(time_ns, body)));
                }
                Err(why) => {
                    self.origin.skip(self.origin.error(format!("packet {number} {why}")))?
                }
            }
        }
    }

    /// Says what was left out. A capture of nothing but other protocols is refused.
    fn account(&mut self) -> Result<(), Error> {
        if let (0, filtered @ 1..) = (self.taken, self.filtered) {
            let note = format!("none of its {filtered} UDP packets matches --group and --port");
            self.origin.note_once("filtered", note);
        }
        if let lacking @ 1.. = self.datagrams.incomplete() {
            let note = format!("{lacking} fragmented datagrams lack a fragment, and were left out");
            self.origin.note_once("fragments", note);
        }
        let others = self.others.iter().map(|(name, count)| format!("{count} {name}")).join(", ");
        if !others.is_empty() {
            let problem = format!("only UDP is read, which leaves out these packets: {others}");
            if self.taken + self.filtered == 0 {
                return Err(self.origin.error(format!("it has no UDP payload, and {problem}")));
            }
            self.origin.note_once("others", problem);
        }
        Ok(())
    }
}

/// The feed key of a destination: the last 48 bits of its address, then its port.
fn key(to: SocketAddr) -> u64 {
    let address = match to.ip() {
        IpAddr::V4(address) => address.to_bits().into(),
        IpAddr::V6(address) => address.to_bits() as u64,
    };
    address << 16 | u64::from(to.port())
}
