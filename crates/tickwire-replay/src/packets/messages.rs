//! Makes a record of each UDP payload, and accounts for every packet that is left out.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};

use super::frames::{Frames, Halt};
use super::udp::{Datagrams, Filter, Found};
use crate::error::Error;
use crate::input::Input;
use crate::record::{Body, Record};
use crate::status::Origin;

pub(crate) struct Packets {
    frames: Frames,
    datagrams: Datagrams,
    number: u64,
    taken: u64,
    filtered: u64,
    /// How many packets there were of each protocol that is not read.
    others: BTreeMap<&'static str, u64>,
    origin: Origin,
}

impl Packets {
    pub(crate) fn open(input: Input, filter: Filter, origin: Origin) -> Result<Self, Error> {
        let frames = Frames::open(input).map_err(|halt| match halt {
            Halt::Damaged(problem) => {
                origin.error(format!("its pcap header is damaged: {problem}"))
            }
            _ => origin.error("its pcap header is cut short"),
        })?;
        let (datagrams, others) = (Datagrams::new(filter), BTreeMap::new());
        Ok(Self { frames, datagrams, number: 0, taken: 0, filtered: 0, others, origin })
    }

    pub(crate) fn read(&mut self) -> Result<Option<Record>, Error> {
        loop {
            self.number += 1;
            let number = self.number;
            let frame = match self.frames.next() {
                Ok(frame) => frame,
                Err(Halt::Damaged(problem)) => {
                    return Err(self
                        .origin
                        .error(format!("packet {number} is damaged: {problem}")));
                }
                Err(halt) => {
                    if matches!(halt, Halt::Cut) {
                        self.origin.note_cut(format_args!("packet {number}"));
                    }
                    return self.account().map(|()| None);
                }
            };
            match self.datagrams.read(frame.link, frame.bytes, frame.time_ns.unwrap_or(0)) {
                Found::Fragment => {}
                Found::Other(protocol) => *self.others.entry(protocol).or_default() += 1,
                Found::Filtered => self.filtered += 1,
                Found::Bad(problem) => {
                    self.origin.skip(self.origin.error(format!("packet {number} {problem}")))?;
                }
                Found::Payload(to, payload) => {
                    let Some(time_ns) = frame.time_ns else {
                        self.origin
                            .skip(self.origin.error(format!("packet {number} has no time")))?;
                        continue;
                    };
                    self.taken += 1;
                    let body = Body::Message { payload_type: 0, key: key(to), payload };
                    return Ok(Some(Record::new(time_ns, body)));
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
        let counts = std::mem::take(&mut self.others).into_iter();
        let others: Vec<_> =
            counts.map(|(protocol, count)| format!("{count} {protocol}")).collect();
        if !others.is_empty() {
            let problem =
                format!("only UDP is read, which leaves out these packets: {}", others.join(", "));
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
