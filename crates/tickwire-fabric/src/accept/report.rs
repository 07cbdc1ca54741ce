//! What an acceptance test measured. Saved to a file, it is a baseline.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::Error;
use crate::document::{self, Document};

const VERSION: u32 = 1;

pub(super) type Versions = BTreeMap<String, String>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Figure {
    Mean,
    P99,
    Bandwidth,
    Cpu,
    Kernel,
    FloodRate,
    Loss,
    FloodP99,
}

impl Figure {
    pub(super) const ALL: [Self; 8] = [
        Self::Mean,
        Self::P99,
        Self::Bandwidth,
        Self::Cpu,
        Self::Kernel,
        Self::FloodRate,
        Self::Loss,
        Self::FloodP99,
    ];

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Mean => "latency_mean_us",
            Self::P99 => "latency_p99_us",
            Self::Bandwidth => "bandwidth_gbps",
            Self::Cpu => "cpu_percent",
            Self::Kernel => "kernel_percent",
            Self::FloodRate => "flood_per_second",
            Self::Loss => "multicast_loss_percent",
            Self::FloodP99 => "flood_latency_p99_us",
        }
    }
}

/// What must be the same for two runs to be compared.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Setup {
    pub(super) link: String,
    pub(super) bulk_bytes: usize,
    pub(super) flood_rate: u32,
}

/// The figures of one run, with both hosts' firmware, driver and kernel versions.
#[derive(Clone, Debug, PartialEq)]
pub struct Report(pub(super) Record);

/// A report as its file has it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Record {
    version: u32,
    pub(super) setup: Setup,
    figures: BTreeMap<String, f64>,
    pub(super) local: Versions,
    pub(super) peer: Versions,
}

impl Report {
    pub(super) fn new(setup: Setup, local: Versions, peer: Versions) -> Self {
        Self(Record { version: VERSION, setup, figures: BTreeMap::new(), local, peer })
    }

    pub(super) fn set(&mut self, figure: Figure, value: f64) {
        self.0.figures.insert(figure.name().to_owned(), value);
    }

    /// A figure by the name of its check, such as `latency_p99_us`, if it was measured.
    pub fn figure(&self, name: &str) -> Option<f64> {
        self.0.figures.get(name).copied().filter(|value| value.is_finite() && *value >= 0.0)
    }

    /// Reads a baseline.
    ///
    /// # Errors
    /// The file cannot be read, is not a baseline, or is of a newer version.
    pub fn open(file: impl AsRef<Path>) -> Result<Self, Error> {
        let file = file.as_ref();
        let document = Document { file, text: &document::read(file)? };
        let report = Self(document.parse("baseline", VERSION)?);
        // Every run measures these. Without them a comparison would pass whatever had happened.
        let mut always =
            [Figure::Mean, Figure::P99, Figure::Bandwidth].map(Figure::name).into_iter();
        match always.find(|name| report.figure(name).is_none()) {
            Some(name) => {
                let message = format!("the baseline has no usable {name}: save a new one");
                Err(document.invalid(vec![document.problem(&(0..0), message)]))
            }
            None => Ok(report),
        }
    }

    /// Writes this run as a baseline, in one step.
    ///
    /// # Errors
    /// The file cannot be written.
    pub fn save(&self, file: impl AsRef<Path>) -> Result<(), Error> {
        let file = file.as_ref();
        let text = toml::to_string(&self.0).map_err(std::io::Error::other);
        document::replace(file, text.map_err(Error::io("write", file))?.as_bytes())
    }
}
