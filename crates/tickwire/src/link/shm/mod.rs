//! Links between processes on one host: a broadcast ring for feeds, and two queues for orders.

mod connection;
mod receiver;
mod rendezvous;
mod sender;

use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

pub(crate) use connection::ShmConnection;
pub(crate) use receiver::ShmReceiver;
pub(crate) use rendezvous::{dial, listen};
pub(crate) use sender::ShmSender;
use tickwire_shm::ring::{CELL_BYTES, Shape};
use tickwire_shm::segment::{self, Claim};

use super::url::Url;
use crate::Error;

/// Keeps a socket's path under the kernel's 108 bytes.
const NAME_LIMIT: usize = 64;
const RING_BYTES: RangeInclusive<usize> = 32 << 10..=4 << 30;

/// What a `shm://` URL says. Both ends take the same URL, and the end that makes the ring sizes it.
#[derive(Debug)]
struct Place {
    url: String,
    path: PathBuf,
    group: Option<u32>,
    shape: Shape,
}

impl Place {
    fn parse(mut url: Url, kind: &str, ring_bytes: usize, max_len: usize) -> Result<Self, Error> {
        let name = url.target;
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
        if !(1..=NAME_LIMIT).contains(&name.len()) || !name.chars().all(is_plain) {
            let rule = format!("a name is 1 to {NAME_LIMIT} letters, digits, `-`, `_` or `.`");
            return Err(url.error(rule));
        }
        let ring_bytes = url.number("ring", RING_BYTES)?.unwrap_or(ring_bytes);
        let shape = Shape::new(ring_bytes / CELL_BYTES, max_len).ok();
        let shape = shape.filter(|_| ring_bytes.is_power_of_two()).ok_or_else(|| {
            url.error(format!("ring={ring_bytes}: give a power of two of bytes, such as 16m"))
        })?;
        let find_group = |name: String| {
            segment::group_id(&name).ok_or(format!("this host has no group `{name}`"))
        };
        let group = url.value("group")?.map(find_group).transpose().map_err(|it| url.error(it))?;
        url.finish()?;
        let path = Path::new(segment::DIRECTORY).join(format!("tickwire.{kind}.{name}"));
        Ok(Self { url: url.text.to_owned(), path, group, shape })
    }

    fn claim(&self) -> Result<Claim, Error> {
        let claim = Claim::take(&self.path, self.group).map_err(|it| self.fault("claim", it))?;
        claim.ok_or_else(|| Error::InUse { url: self.url.clone() })
    }

    fn fault(&self, verb: &str, cause: impl Into<std::io::Error>) -> Error {
        Error::io(format!("{verb} {} for {}", self.path.display(), self.url), cause)
    }
}

/// The header of a feed's segment, in words. The ring follows it.
mod header {
    /// The magic and the version.
    pub(super) const PREAMBLE: usize = 0;
    pub(super) const CELLS: usize = 1;
    pub(super) const MAX_LEN: usize = 2;
    /// Not zero once nothing more will be written.
    pub(super) const RETIRED: usize = 3;
    pub(super) const WORDS: usize = 16;
}

const FEED: super::handshake::Preamble =
    super::handshake::Preamble { link: *b"sf", version: 1, name: "shared-memory feed" };

fn feed_place(url: Url) -> Result<Place, Error> {
    Place::parse(url, "feed", 16 << 20, 4096)
}
