//! Gives a lane to each SL that is too high to have the lane of its own number.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use super::Plan;
use super::model::Traffic;

/// How much a kind of traffic suffers from a neighbour on its lane.
fn sensitivity(traffic: Traffic) -> u8 {
    match traffic {
        Traffic::Storage | Traffic::Tenant => 1,
        Traffic::Management => 2,
        Traffic::Risk => 3,
        Traffic::MarketData => 4,
        Traffic::Orders => 5,
    }
}

/// Moves each SL of `unplaced` to a free lane, or else beside the least sensitive traffic. The most
/// sensitive SL chooses first.
pub(super) fn place(plan: &mut Plan, mut unplaced: BTreeSet<u8>) {
    let mut order: Vec<_> = plan.partitions.iter().map(|it| (it.traffic, it.sl)).collect();
    order.sort_by_key(|&(traffic, _)| Reverse(sensitivity(traffic)));
    for (traffic, sl) in order {
        if !unplaced.contains(&sl) {
            continue;
        }
        let harm = |&lane: &u8| {
            let placed = plan.partitions.iter().filter(|it| !unplaced.contains(&it.sl));
            let neighbours = placed.filter(|it| it.lane == lane).map(|it| it.traffic);
            // Lane 0 carries subnet administration, and all traffic that the plan leaves out.
            let neighbours = neighbours.chain((lane == 0).then_some(Traffic::Management));
            // A lane with bulk traffic is the worst place for anything else.
            let cost = |other: Traffic| match other.is_bulk() && !traffic.is_bulk() {
                true => u8::MAX,
                false => sensitivity(other),
            };
            (neighbours.map(cost).max(), lane != sl % plan.lanes)
        };
        let lane = (0..plan.lanes).min_by_key(harm).unwrap_or(0);
        plan.partitions.iter_mut().filter(|it| it.sl == sl).for_each(|it| it.lane = lane);
        unplaced.remove(&sl);
    }
}
