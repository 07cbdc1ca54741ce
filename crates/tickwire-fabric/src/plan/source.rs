//! A plan as its file gives it, with the place of each value.

use std::collections::BTreeMap;

use serde::Deserialize;
use toml::Spanned;

use super::model::{Link, Traffic};

pub(super) type Text = Spanned<String>;
/// Any whole number, so that one out of range gets a message of ours.
pub(super) type Number = Spanned<i64>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Source {
    #[serde(rename = "version")]
    _version: Option<u32>,
    pub(super) hosts: BTreeMap<Text, Text>,
    pub(super) subnet: Spanned<Subnet>,
    #[serde(default)]
    pub(super) rates: BTreeMap<Text, Number>,
    #[serde(default)]
    pub(super) partitions: BTreeMap<Text, Partition>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Subnet {
    #[serde(default)]
    pub(super) link: Link,
    pub(super) managers: Option<Spanned<Vec<Text>>>,
    pub(super) install_dir: Option<Text>,
    #[serde(default)]
    pub(super) routing: Vec<Text>,
    pub(super) rate_gbps: Option<Number>,
    pub(super) mtu: Option<Number>,
    pub(super) lanes: Option<Number>,
    pub(super) fast_failover: Option<bool>,
    pub(super) congestion_control: Option<Spanned<bool>>,
    pub(super) adaptive_routing: Option<Spanned<bool>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Partition {
    pub(super) pkey: Option<Number>,
    pub(super) sl: Number,
    pub(super) traffic: Option<Traffic>,
    #[serde(default)]
    pub(super) full: Vec<Text>,
    #[serde(default)]
    pub(super) limited: Vec<Text>,
    #[serde(default)]
    pub(super) groups: Vec<Text>,
    #[serde(default)]
    pub(super) addresses: BTreeMap<Text, Text>,
    pub(super) prefix_len: Option<Number>,
    pub(super) port: Option<Number>,
    pub(super) lane: Option<Number>,
    pub(super) weight: Option<Number>,
    pub(super) tclass: Option<Number>,
    pub(super) rate_gbps: Option<Number>,
    pub(super) mtu: Option<Number>,
    #[serde(default)]
    pub(super) srp_targets: Vec<Text>,
    #[serde(default)]
    pub(super) iser: bool,
}

/// A table's entries in the order of the file.
pub(super) fn in_order<V>(table: &BTreeMap<Text, V>) -> Vec<(&Text, &V)> {
    let mut entries: Vec<_> = table.iter().collect();
    entries.sort_by_key(|(name, _)| name.span().start);
    entries
}
