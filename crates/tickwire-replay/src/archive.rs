//! The files in a zip archive, as streams that can be read side by side.

use std::fs::File;
use std::io::{self, Cursor, Read};
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use zip::{CompressionMethod, ZipArchive};

use crate::error::Error;
use crate::input::{Input, Stream, read_with};
use crate::status::{Origin, Status};

const MAGIC: &[u8; 4] = b"PK\x03\x04";
const MAX_MEMBERS: usize = 1000;
/// The largest archive that is taken from a pipe.
const MAX_PIPED: u64 = 4 << 30;
/// Parts of the names that vendors give to the papers which they pack beside the data.
const PAPERS: [&str; 3] = ["readme", "license", "symbology"];
const PAPER_ENDINGS: [&str; 5] = [".json", ".pdf", ".htm", ".html", ".md"];
const GZIP_HEADER: &[u8] = b"\x1f\x8b\x08\0\0\0\0\0\0\xff";

/// A member's name, the size of its stream, and the stream.
pub(crate) type Member = (String, u64, Stream);

type Members = Result<Vec<Member>, Error>;

/// The file itself, or its members if it is a zip archive.
pub(crate) fn in_file(name: &str, file: io::Result<File>, status: &Status) -> Members {
    let (mut origin, mut magic) = (Origin::new(name, status.clone(), false), [0; MAGIC.len()]);
    let file = file.map_err(|cause| origin.error(format!("cannot open it: {cause}")))?;
    if file.read_exact_at(&mut magic, 0).is_err() || magic != *MAGIC {
        let size = file.metadata().ok().filter(|data| data.is_file()).map(|data| data.len());
        return in_stream(name, Box::new(file), size.unwrap_or(u64::MAX), status);
    }
    members(name, file, &mut origin)
        .map_err(|cause| origin.error(format!("cannot read it as a zip archive: {cause}")))
}

/// The same for a stream, whose `size` is `u64::MAX` if it is not known.
pub(crate) fn in_stream(name: &str, stream: Stream, size: u64, status: &Status) -> Members {
    match Input::new(stream) {
        input if input.magic().starts_with(MAGIC) => in_file(name, spool(input), status),
        input => Ok(vec![(name.into(), size, Box::new(input))]),
    }
}

/// An archive's directory is at its end, so one from a pipe is copied to a temporary file.
fn spool(stream: impl Read) -> io::Result<File> {
    let mut file = tempfile::tempfile()?;
    if io::copy(&mut stream.take(MAX_PIPED), &mut file)? == MAX_PIPED {
        return Err(io::Error::other("a piped zip archive is limited to 4 GiB: name its file"));
    }
    Ok(file)
}

fn members(path: &str, file: File, origin: &mut Origin) -> io::Result<Vec<Member>> {
    let (file, refuse) = (Arc::new(file), |problem: &str| Err(io::Error::other(problem)));
    let (mut archive, mut members) = (ZipArchive::new(&*file)?, Vec::<Member>::new());
    for index in 0..archive.len() {
        let entry = archive.by_index_raw(index)?;
        let name = entry.name()?.into_owned();
        let base = name.rsplit('/').next().unwrap_or_default().to_lowercase();
        let is_paper = PAPERS.iter().any(|paper| base.contains(paper))
            || PAPER_ENDINGS.iter().any(|ending| base.ends_with(ending));
        if base == "[content_types].xml" {
            return refuse("it is an Excel workbook: use the recorder's original file");
        } else if entry.is_dir() || base.starts_with('.') {
            continue;
        } else if entry.size() == 0 || is_paper {
            origin.note("paper", format_args!("{name} holds no ticks, and was left out"));
            continue;
        } else if members.len() == MAX_MEMBERS {
            return refuse(&format!("it has more than {MAX_MEMBERS} files: unpack it"));
        }
        let (at, len) = (entry.data_start().unwrap_or_default(), entry.compressed_size());
        let stream: Stream = if entry.encrypted() {
            return refuse(&format!("{name} is encrypted: unpack it"));
        } else if entry.compression() == CompressionMethod::STORE {
            Box::new(span(Arc::clone(&file), at, len, Some(entry.crc32())))
        } else if entry.compression() == CompressionMethod::DEFLATE {
            // Framed as gzip, it meets the same checksum and the same limit on expansion.
            let trailer = [entry.crc32(), entry.size() as u32].map(u32::to_le_bytes).concat();
            Box::new(
                GZIP_HEADER
                    .chain(span(Arc::clone(&file), at, len, None))
                    .chain(Cursor::new(trailer)),
            )
        } else {
            return refuse(&format!("{name} is not compressed with deflate: unpack it"));
        };
        members.push((format!("{path}/{name}"), len, stream));
    }
    if members.is_empty() { refuse("it holds no file of ticks") } else { Ok(members) }
}

/// The `left` bytes of the archive from `at`, with their checksum if that is to be checked here.
fn span(file: Arc<File>, mut at: u64, mut left: u64, checksum: Option<u32>) -> impl Read {
    let mut sum = flate2::Crc::new();
    read_with(move |buffer| {
        let len = left.min(buffer.len() as u64) as usize;
        let bytes = file.read_at(&mut buffer[..len], at)?;
        (at, left) = (at + bytes as u64, left - bytes as u64);
        sum.update(&buffer[..bytes]);
        if left == 0 && checksum.is_some_and(|right| right != sum.sum()) {
            return Err(io::Error::other("it fails the zip archive's checksum"));
        }
        Ok(bytes)
    })
}
