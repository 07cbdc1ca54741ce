//! A file's bytes, counted as they are read.

use std::io::{self, Cursor, Read};

use super::Status;

/// Enough for the magic number of every format.
const MAGIC_LEN: u64 = 16;

/// A stream whose first bytes can be looked at before it is read.
pub(crate) struct Input(io::Chain<Cursor<Vec<u8>>, Box<dyn Read + Send>>);

impl Input {
    fn new(mut stream: impl Read + Send + 'static) -> io::Result<Self> {
        let mut magic = Vec::new();
        stream.by_ref().take(MAGIC_LEN).read_to_end(&mut magic)?;
        Ok(Self(Cursor::new(magic).chain(Box::new(stream))))
    }

    pub(crate) fn magic(&self) -> &[u8] {
        self.0.get_ref().0.get_ref()
    }
}

impl Read for Input {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer)
    }
}

pub(super) fn open(stream: impl Read + Send + 'static, status: Status) -> io::Result<Input> {
    Input::new(Counted { stream, status })
}

struct Counted<R> {
    stream: R,
    status: Status,
}

impl<R: Read> Read for Counted<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.stream.read(buffer).inspect(|&bytes| self.status.count_bytes(bytes))
    }
}
