//! Describes a P_Key table, and compares it with the planned one.

use std::collections::BTreeSet;

use crate::check::commas;

/// The bit that marks a full member.
pub(crate) const FULL: u16 = 0x8000;
/// The partition that every port is in, so that it can reach the subnet manager.
pub(crate) const DEFAULT: u16 = 0x7fff;

/// Whether a slot holds a P_Key. Both 0x0000 and 0x8000 mark a hole.
pub(crate) fn is_used(pkey: u16) -> bool {
    pkey & !FULL != 0
}

fn membership(pkey: u16) -> &'static str {
    if pkey & FULL == 0 { "limited" } else { "full" }
}

pub(crate) fn describe(pkey: u16) -> String {
    format!("{:#06x} {}", pkey & !FULL, membership(pkey))
}

/// Each way in which `found` differs from `planned`, or `None` if they are the same.
pub(crate) fn drift(planned: &BTreeSet<u16>, found: &BTreeSet<u16>) -> Option<String> {
    let flipped = |pkey: u16| !planned.contains(&pkey) && planned.contains(&(pkey ^ FULL));
    let missing = planned.difference(found).filter(|&&pkey| !found.contains(&(pkey ^ FULL)));
    let missing = missing.map(|&pkey| format!("{} is missing", describe(pkey)));
    let extra = found.difference(planned).map(|&pkey| match flipped(pkey) {
        true => format!("{} is planned as {}", describe(pkey), membership(pkey ^ FULL)),
        false => format!("{} is not in the plan", describe(pkey)),
    });
    (planned != found).then(|| commas(missing.chain(extra)))
}
