//! One TOML file that describes a fabric, and all that follows from it.
//!
//! ```
//! use tickwire_fabric::plan::Plan;
//!
//! let plan: Plan = Plan::EXAMPLE.parse()?;
//! # let folder = tempfile::tempdir().unwrap();
//! let update = plan.update(&folder)?;
//! assert!(update.changes().iter().any(|change| change.file == "partitions.conf"));
//! update.apply()?;
//! # Ok::<(), tickwire_fabric::Error>(())
//! ```

mod dcb;
mod diags;
mod folder;
mod lanes;
pub(crate) mod model;
mod opensm;
mod reach;
mod source;
mod units;
mod validate;
mod verify;
mod warnings;

use std::path::Path;
use std::str::FromStr;

pub use folder::{Change, Update};
pub use reach::Membership;

use crate::document::{self, Document};
use crate::{Check, Error, Problem};
use model::{Host, Link, Partition};

const VERSION: u32 = 1;

/// A fabric's hosts, partitions and service levels, checked and ready to be written out.
#[derive(Clone, Debug)]
pub struct Plan {
    pub(crate) link: Link,
    pub(crate) hosts: Vec<Host>,
    pub(crate) partitions: Vec<Partition>,
    /// The master first.
    managers: Vec<Host>,
    install_dir: String,
    routing: Vec<String>,
    mtu: Option<u32>,
    pub(crate) lanes: u8,
    fast_failover: bool,
    congestion_control: bool,
    adaptive_routing: bool,
    warnings: Vec<Problem>,
}

impl Plan {
    /// A futures desk's plan to start from, with each key explained.
    pub const EXAMPLE: &str = include_str!("example.toml");

    /// Reads and checks a plan.
    ///
    /// # Errors
    /// The file cannot be read, is of a newer version, or has mistakes, each given with its line.
    pub fn open(file: impl AsRef<Path>) -> Result<Self, Error> {
        let file = file.as_ref();
        Self::from_document(Document { file, text: &document::read(file)? })
    }

    fn from_document(document: Document) -> Result<Self, Error> {
        validate::plan(document, &document.parse("plan", VERSION)?)
    }

    /// What is allowed but unwise, such as a single manager or orders that share a lane.
    pub fn warnings(&self) -> &[Problem] {
        &self.warnings
    }

    /// Whether the fabric is RoCE, which has no subnet manager.
    pub fn is_roce(&self) -> bool {
        self.link == Link::Roce
    }

    /// Who can talk to whom, and with which URLs, host by host.
    pub fn memberships(&self) -> Vec<Membership> {
        reach::memberships(self)
    }

    /// The commands that give a RoCE interface this plan's priorities, shares and flow control.
    /// Running them takes the link down for some seconds.
    pub fn dcb_commands(&self, interface: &str) -> Vec<String> {
        dcb::commands(self, interface)
    }

    /// Works out what writing OpenSM's files and the hosts' systemd units to `folder` would change.
    ///
    /// # Errors
    /// The folder exists and cannot be read.
    pub fn update(&self, folder: impl AsRef<Path>) -> Result<Update, Error> {
        let text = |lines: Vec<String>| format!("{}\n\n{}\n", folder::HEADER, lines.join("\n"));
        let files = opensm::files(self).into_iter().chain(units::files(self));
        let files = files.map(|(name, lines)| (name, text(lines).into_bytes()));
        Update::to(folder.as_ref(), files.collect())
    }

    /// Compares the live subnet with the plan, by running the programs of `infiniband-diags`.
    /// `through` is a local device such as `mlx5_0`, or a port such as `mlx5_0/2`.
    ///
    /// # Errors
    /// The plan is for RoCE, which has no subnet to ask.
    pub fn verify(&self, through: Option<&str>) -> Result<Vec<Check>, Error> {
        if self.is_roce() {
            let advice = "RoCE has no subnet to verify: run `tickwire doctor --plan` on each host";
            return Err(Error::Option(advice.to_owned()));
        }
        let parts = through.into_iter().flat_map(|name| name.splitn(2, '/'));
        let options = ["-C", "-P"].into_iter().zip(parts).flat_map(<[_; 2]>::from);
        Ok(verify::subnet(self, &diags::Diags(options.map(str::to_owned).collect())))
    }
}

impl FromStr for Plan {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        Self::from_document(Document { file: Path::new("the plan"), text })
    }
}
