//! The `dcb` commands that give a RoCE interface the plan's priorities.

use std::collections::{BTreeMap, BTreeSet};

use super::Plan;
use super::model::{Link, Partition, Traffic};
use crate::check::joined;

pub(super) fn commands(plan: &Plan, interface: &str) -> Vec<String> {
    let priorities = |wanted: fn(&Partition) -> bool| -> BTreeSet<u8> {
        plan.partitions.iter().filter(|it| wanted(it)).map(Partition::priority).collect()
    };
    let strict = priorities(|it| it.traffic == Traffic::Orders);
    let lossless = priorities(|it| it.traffic != Traffic::Management);

    // Traffic class 0 takes every priority that the plan does not use, so it needs a share.
    let mut weights = BTreeMap::new();
    for partition in &plan.partitions {
        *weights.entry(partition.priority()).or_default() += u32::from(partition.weight);
    }
    weights.entry(0).or_insert(Traffic::Management.weight().into());
    weights.retain(|priority, _| !strict.contains(priority));
    let shares = percentages(&weights);

    let dscp = |it: &Partition| match plan.link {
        Link::Roce => it.tclass >> 2,
        Link::Infiniband => it.priority() << 3,
    };
    let dscps: BTreeMap<_, _> =
        plan.partitions.iter().map(|it| (dscp(it), it.priority())).collect();
    let classes = priorities(|_| true).into_iter().map(|priority| (priority, priority));
    let mut commands = vec![
        format!("dcb dcbx set dev {interface} host ieee"),
        format!(
            "dcb ets set dev {interface} willing off prio-tc all:0{} tc-tsa all:strict{} \
             tc-bw all:0{}",
            pairs(classes),
            pairs(shares.keys().map(|&class| (class, "ets"))),
            pairs(shares)
        ),
        format!(
            "dcb pfc set dev {interface} prio-pfc all:off{}",
            pairs(lossless.into_iter().map(|priority| (priority, "on")))
        ),
    ];
    if !dscps.is_empty() {
        commands.push(format!("dcb app replace dev {interface} dscp-prio{}", pairs(dscps)));
    }
    commands
}

fn pairs<V: std::fmt::Display>(entries: impl IntoIterator<Item = (u8, V)>) -> String {
    joined(entries.into_iter().map(|(key, value)| format!(" {key}:{value}")), "")
}

/// Shares that follow the weights, are each at least 1, and sum to exactly 100.
fn percentages(weights: &BTreeMap<u8, u32>) -> BTreeMap<u8, u32> {
    let (total, spare) = (weights.values().sum::<u32>(), 100 - weights.len() as u32);
    let mut shares: BTreeMap<_, _> =
        weights.iter().map(|(&class, weight)| (class, 1 + weight * spare / total)).collect();
    let left = 100 - shares.values().sum::<u32>();
    if let Some(largest) = shares.values_mut().max() {
        *largest += left;
    }
    shares
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn shares_sum_to_100_and_none_is_starved(
            weights in proptest::collection::btree_map(0..8u8, 1..5000u32, 1..8)
        ) {
            let shares = percentages(&weights);
            prop_assert_eq!(shares.values().sum::<u32>(), 100);
            prop_assert!(shares.values().all(|&share| share >= 1));
        }
    }
}
