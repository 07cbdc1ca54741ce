//! A file's bytes, through gzip or zstd if need be, and never expanding without limit.

use std::io::{self, ErrorKind, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::status::Status;

/// Enough for the magic number of every format. That of a tar archive comes last.
const MAGIC_LEN: usize = 265;
const TAR_MAGIC_AT: usize = 257;
/// How many layers of compression are undone.
const MAX_LAYERS: usize = 2;
/// A file may expand this far whatever its ratio.
const FREE_EXPANSION: u64 = 32 << 20;
/// Tick files compress by 5 to 50 times, and gzip's bombs by 1,000.
pub(crate) const DEFAULT_MAX_EXPANSION: u64 = 500;

/// Containers that are not read, each with what to do instead.
const FOREIGN: [(&[u8], &str); 7] = [
    (b"PK\x03\x04", "it is a zip archive inside another archive: unpack it"),
    (b"\xfd7zXZ\0", "it is compressed with xz: pipe `xz -dc` to -"),
    (b"BZh91AY", "it is compressed with bzip2: pipe `bzip2 -dc` to -"),
    (b"7z\xbc\xaf", "it is a 7-Zip archive: unpack it"),
    (b"Rar!\x1a", "it is a RAR archive: unpack it"),
    (b"\xd0\xcf\x11\xe0", "it is an Excel workbook: use the recorder's original file"),
    (b"PAR1\x15", "it is a Parquet file: export it as CSV"),
];

pub(crate) type Stream = Box<dyn Read + Send>;

/// A stream whose first bytes can be looked at before it is read.
pub(crate) struct Input {
    /// What has been looked at, of which the first `taken` bytes have since been read.
    start: Vec<u8>,
    taken: usize,
    /// The error that stopped a look. It is given after the bytes before it.
    failure: Option<io::Error>,
    rest: Stream,
}

impl Input {
    pub(crate) fn new(stream: impl Read + Send + 'static) -> Self {
        let mut input = Self { start: Vec::new(), taken: 0, failure: None, rest: Box::new(stream) };
        input.peek(MAGIC_LEN);
        input
    }

    /// The first `len` bytes or more, or the whole of a shorter stream.
    pub(crate) fn peek(&mut self, len: usize) -> &[u8] {
        if self.failure.is_none() {
            let missing = len.saturating_sub(self.start.len()) as u64;
            self.failure = self.rest.by_ref().take(missing).read_to_end(&mut self.start).err();
        }
        &self.start
    }

    pub(crate) fn magic(&self) -> &[u8] {
        &self.start
    }

    /// The error that stopped a look, which explains why too little was seen.
    pub(crate) fn failure(&self) -> Option<&io::Error> {
        self.failure.as_ref()
    }
}

impl Read for Input {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.taken < self.start.len() {
            let bytes = (&self.start[self.taken..]).read(buffer)?;
            self.taken += bytes;
            return Ok(bytes);
        }
        self.start = Vec::new();
        self.failure.take().map_or_else(|| self.rest.read(buffer), Err)
    }
}

/// A stream that a closure reads.
pub(crate) fn read_with(read: impl FnMut(&mut [u8]) -> io::Result<usize>) -> impl Read {
    struct With<F>(F);
    impl<F: FnMut(&mut [u8]) -> io::Result<usize>> Read for With<F> {
        fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
            self.0(buffer)
        }
    }
    With(read)
}

pub(crate) fn open(mut file: Stream, status: Status, max_ratio: u64) -> io::Result<Input> {
    let packed = Arc::new(AtomicU64::new(0));
    let counter = Arc::clone(&packed);
    let mut input = Input::new(read_with(move |buffer| {
        let bytes = file.read(buffer)?;
        status.count_bytes(bytes);
        counter.fetch_add(bytes as u64, Relaxed);
        Ok(bytes)
    }));
    for _ in 0..MAX_LAYERS {
        let (name, mut decoder): (_, Stream) = match input.magic() {
            [0x1f, 0x8b, ..] => ("gzip or zip", Box::new(flate2::read::MultiGzDecoder::new(input))),
            // A zstd stream may start with a frame that is there to be skipped.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
                ("zstd", Box::new(zstd::Decoder::new(input)?))
            }
            _ => break,
        };
        let (packed, mut expanded) = (Arc::clone(&packed), 0);
        input = Input::new(read_with(move |buffer| {
            if expanded > FREE_EXPANSION.max(packed.load(Relaxed).saturating_mul(max_ratio)) {
                return Err(io::Error::other(format!(
                    "its {name} data expands past the limit of {max_ratio} times its size, as a \
                     compression bomb does: if you trust it, raise --max-expansion"
                )));
            }
            let bytes = decoder.read(buffer).map_err(|cause| {
                io::Error::new(cause.kind(), format!("cannot undo its {name} compression: {cause}"))
            })?;
            expanded += bytes as u64;
            Ok(bytes)
        }));
    }
    let tar_magic = input.magic().get(TAR_MAGIC_AT..).unwrap_or_default();
    if tar_magic.starts_with(b"ustar\0") || tar_magic.starts_with(b"ustar  \0") {
        return Err(io::Error::other("it is a tar archive: unpack it, or pipe `tar -xOf` to -"));
    }
    match FOREIGN.iter().find(|(magic, _)| input.magic().starts_with(magic)) {
        Some((_, advice)) => Err(io::Error::other(*advice)),
        None => Ok(input),
    }
}

/// Reads on until `block` has `len` bytes. It is false if the stream ended before an empty block.
pub(crate) fn extend(stream: &mut impl Read, block: &mut Vec<u8>, len: usize) -> io::Result<bool> {
    let mut filled = block.len();
    block.resize(len.max(filled), 0);
    while filled < len {
        match stream.read(&mut block[filled..]) {
            Ok(0) if filled == 0 => {
                block.clear();
                return Ok(false);
            }
            Ok(bytes @ 1..) => filled += bytes,
            Err(cause) if cause.kind() == ErrorKind::Interrupted => {}
            Err(cause) if cause.kind() != ErrorKind::UnexpectedEof => return Err(cause),
            _ => {
                return Err(io::Error::new(
                    ErrorKind::UnexpectedEof,
                    "it is cut short: fetch it again",
                ));
            }
        }
    }
    Ok(true)
}
