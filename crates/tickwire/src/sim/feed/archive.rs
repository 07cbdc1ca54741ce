//! A scenario's archive, which crashes and comes back to files that have been harmed meanwhile.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use super::cast::Plan;
use crate::clock::Time;
use crate::feed::Archive;
use crate::sim::{Host, Network, SimReceiver};

/// A capture's header is left alone, since an archive refuses to open a later version.
const HEADER_LEN: u64 = 16;

#[derive(Debug)]
pub(super) struct ArchiveHost {
    folder: PathBuf,
    pub(super) host: Host,
    archive: Option<Archive<SimReceiver>>,
    open_at: Time,
}

impl ArchiveHost {
    pub(super) fn new(folder: PathBuf, network: &Network) -> Self {
        Self { folder, host: network.host(), archive: None, open_at: Time::ZERO }
    }

    pub(super) fn step(&mut self, network: &Network, plan: &Plan) -> Result<(), String> {
        if self.archive.is_none() && network.now() >= self.open_at {
            let archive = plan.archive(network, &self.host, &self.folder);
            self.archive = Some(archive.map_err(|error| error.to_string())?);
        }
        let archive = self.archive.as_mut().filter(|_| !self.host.is_stalled());
        let polled = archive.map(|archive| archive.poll(256, |_| {})).transpose();
        polled.map(drop).map_err(|error| format!("the archive failed: {error}"))
    }

    /// Kills it part-way through a write. With `may_damage`, older bytes suffer too.
    pub(super) fn crash(&mut self, network: &Network, may_damage: bool) -> Result<(), String> {
        self.host.kill();
        self.archive = None;
        self.open_at = network.now() + Duration::from_millis(network.random(0..=60));
        self.harm(network, may_damage).map_err(|error| format!("cannot harm the archive: {error}"))
    }

    fn harm(&self, network: &Network, may_damage: bool) -> std::io::Result<()> {
        let paths = fs::read_dir(&self.folder)?.map(|entry| Ok(entry?.path()));
        let mut paths = paths.collect::<std::io::Result<Vec<_>>>()?;
        paths.sort();
        let Some(newest) = paths.last() else { return Ok(()) };
        let len = fs::metadata(newest)?.len().saturating_sub(network.random(0..=600));
        fs::File::options().write(true).open(newest)?.set_len(len)?;
        let victim = &paths[network.random(0..=paths.len() as u64 - 1) as usize];
        let mut bytes = fs::read(victim)?;
        if !may_damage || bytes.len() as u64 <= HEADER_LEN {
            return Ok(());
        }
        let at = network.random(HEADER_LEN..=bytes.len() as u64 - 1) as usize;
        match network.random(0..=5) {
            0 => return fs::remove_file(victim),
            1 => bytes.truncate(at),
            _ => bytes[at] ^= 1 << network.random(0..=7),
        }
        fs::write(victim, bytes)
    }
}
