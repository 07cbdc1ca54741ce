//! Reads a capture's frames. A tail that was cut short is noted, and damage is an error.

use std::io::BufReader;

use tickwire::feed::capture::format::{Head, Header, VERSION, kind};
use zerocopy::{FromZeros, IntoBytes};

use super::MAX_PAYLOAD;
use crate::error::Error;
use crate::input::{Filled, Input, fill};
use crate::record::{Body, Record};
use crate::status::Origin;

pub(crate) struct Frames {
    input: BufReader<Input>,
    /// Where the next frame starts.
    offset: u64,
    runs: u64,
    finished: bool,
    origin: Origin,
}

impl Frames {
    pub(crate) fn open(input: Input, origin: Origin) -> Result<Self, Error> {
        let mut input = BufReader::with_capacity(1 << 16, input);
        let mut header = Header::new_zeroed();
        if fill(&mut input, header.as_mut_bytes()).map_err(|cause| origin.error(cause))?
            != Filled::Whole
        {
            return Err(origin.error("the capture's header is cut short, so it holds nothing"));
        }
        if header.version != VERSION {
            return Err(origin.error(format_args!(
                "it is a capture of version {}, and this build reads version {VERSION}: upgrade Tickwire",
                header.version
            )));
        }
        Ok(Self { input, offset: size_of::<Header>() as u64, runs: 0, finished: false, origin })
    }

    fn damaged(&self, offset: u64, problem: &str) -> Error {
        self.origin.error(format_args!("the frame at byte {offset} is damaged: {problem}"))
    }

    fn fill(&mut self, bytes: &mut [u8]) -> Result<Filled, Error> {
        fill(&mut self.input, bytes).map_err(|cause| self.damaged(self.offset, &cause))
    }

    /// The next frame that has a right head and all its bytes.
    fn frame(&mut self) -> Result<Option<(Head, Vec<u8>)>, Error> {
        let mut head = Head::default();
        match self.fill(head.as_mut_bytes())? {
            Filled::Empty if self.finished => return Ok(None),
            Filled::Empty => {
                let note = "its recorder did not finish, so the last messages may be missing";
                self.origin.note_once("cut", note);
                return Ok(None);
            }
            Filled::Whole if head.head_sum == head.sum() => {
                let len = head.len.get() as usize;
                if len > MAX_PAYLOAD {
                    let problem =
                        format!("{len} bytes is above the limit of {} MiB", MAX_PAYLOAD >> 20);
                    return Err(self.damaged(self.offset, &problem));
                }
                let mut payload = vec![0; len];
                if self.fill(&mut payload)? == Filled::Whole {
                    return Ok(Some((head, payload)));
                }
            }
            Filled::Whole if !self.is_zeros_to_the_end(head)? => {
                return Err(self.damaged(
                    self.offset,
                    "its head fails its checksum, so nothing after it can be read",
                ));
            }
            _ => {}
        }
        self.origin.note_cut(format_args!("the frame at byte {}", self.offset));
        Ok(None)
    }

    /// A power cut can leave zeros in place of the last writes.
    fn is_zeros_to_the_end(&mut self, head: Head) -> Result<bool, Error> {
        let mut bytes = head.as_bytes().to_vec();
        while bytes.iter().all(|&byte| byte == 0) {
            bytes.resize(4096, 0);
            if self.fill(&mut bytes)? == Filled::Empty {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub(crate) fn read(&mut self) -> Result<Option<Record>, Error> {
        while let Some((head, payload)) = self.frame()? {
            let offset = self.offset;
            self.offset += (size_of::<Head>() + payload.len()) as u64;
            self.finished = head.kind == kind::END;
            let (first, key) = (head.sequence.get(), head.key.get());
            let body = match head.kind.get() {
                _ if head.payload_sum != crc32fast::hash(&payload) => {
                    self.origin.skip(self.damaged(offset, "its payload fails its checksum"))?;
                    Body::Lost { first, count: 1 }
                }
                kind::MESSAGE => {
                    Body::Message { payload_type: head.payload_type.get(), key, payload }
                }
                kind::GAP | kind::OVERFLOW => Body::Lost { first, count: key },
                kind::RUN => {
                    self.runs += 1;
                    if self.runs > 1 {
                        let note = format_args!(
                            "the publisher restarted at byte {offset}, where sequences begin again"
                        );
                        self.origin.note("restart", note);
                    }
                    continue;
                }
                kind::REFUSED => {
                    let note = format_args!(
                        "the publisher's inbox refused {key} messages, which are lost"
                    );
                    self.origin.note("refused", note);
                    continue;
                }
                kind::RUN_MISSED => {
                    self.origin.note("missed", "a whole run of the publisher is missing");
                    continue;
                }
                _ => continue,
            };
            return Ok(Some(Record::new(head.received_ns.get(), body)));
        }
        Ok(None)
    }
}
