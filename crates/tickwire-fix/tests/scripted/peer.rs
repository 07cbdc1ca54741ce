//! One end of a FIX session that a test writes by hand. It shares no code with the engine.

use std::collections::BTreeMap;
use std::io::{ErrorKind, Read, Write};
use std::net::TcpStream;

pub(crate) type Fields = BTreeMap<u32, String>;

pub(crate) struct Peer {
    stream: TcpStream,
    /// The BeginString, the sender and the target.
    names: [&'static str; 3],
    unread: String,
    pub(crate) next_number: u64,
}

impl Peer {
    pub(crate) fn new(stream: TcpStream, names: [&'static str; 3], next_number: u64) -> Self {
        stream.set_nonblocking(true).unwrap();
        stream.set_nodelay(true).unwrap();
        Self { stream, names, unread: String::new(), next_number }
    }

    /// Sends the next message, whose fields are parted by `|`.
    pub(crate) fn send(&mut self, msg_type: &str, fields: &str) {
        self.next_number += 1;
        self.send_as(self.next_number - 1, msg_type, fields);
    }

    pub(crate) fn send_as(&mut self, number: u64, msg_type: &str, fields: &str) {
        let [version, sender, target] = self.names;
        let header =
            format!("35={msg_type}|34={number}|49={sender}|56={target}|52=20260101-00:00:00");
        let body = format!("{header}|{fields}|").replace("||", "|");
        let text = format!("8={version}|9={}|{body}", body.len()).replace('|', "\x01");
        let checksum = text.bytes().fold(0, u8::wrapping_add);
        self.stream.write_all(format!("{text}10={checksum:03}\x01").as_bytes()).unwrap();
    }

    /// The next message, if the whole of it has arrived.
    pub(crate) fn receive(&mut self) -> Option<Fields> {
        let mut buffer = [0; 4096];
        match self.stream.read(&mut buffer) {
            Ok(len) => self.unread += str::from_utf8(&buffer[..len]).unwrap(),
            Err(error) => assert_eq!(error.kind(), ErrorKind::WouldBlock),
        }
        let end =
            self.unread.find("\x0110=").map(|at| at + 8).filter(|&it| it <= self.unread.len())?;
        let text: String = self.unread.drain(..end).collect();
        let pairs = text.split('\x01').filter_map(|field| field.split_once('='));
        Some(pairs.map(|(tag, value)| (tag.parse().unwrap(), value.into())).collect())
    }
}
