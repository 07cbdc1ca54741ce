//! Merges the records of several files by time.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::source::Records;

/// The records of all `sources`, up to the first error of any.
pub(super) fn merge(mut sources: Vec<Records>) -> Records {
    if sources.len() == 1 {
        return sources.remove(0);
    }
    // Each source has its next record in `heads` and its time in `order`, or else is `spent`.
    let (mut heads, mut order) = (vec![None; sources.len()], BinaryHeap::new());
    let mut spent: Vec<_> = (0..sources.len()).rev().collect();
    Box::new(std::iter::from_fn(move || {
        while let Some(index) = spent.pop() {
            match sources[index].next().transpose() {
                Ok(head) => heads[index] = head,
                Err(error) => {
                    (spent, order) = Default::default();
                    return Some(Err(error));
                }
            }
            order.extend(heads[index].as_ref().map(|head| Reverse((head.pace_ns, index))));
        }
        let Reverse((_, index)) = order.pop()?;
        spent.push(index);
        heads[index].take().map(Ok)
    }))
}
