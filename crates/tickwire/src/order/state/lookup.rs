//! Finds an order's slot by a key.
//!
//! A general hash table scatters its keys, so each new order would start with cache misses. Here
//! keys that count up, as ids and most references do, fall side by side. Nothing is ever rehashed.

pub(super) const NO_SLOT: u32 = u32::MAX;
/// The venue's own orders are taken beyond any capacity, and must not make long chains.
const MIN_BUCKETS: usize = 4096;

/// A hash under which keys that count up stay side by side, in runs of 256.
#[inline(always)]
pub(super) fn spread(key: u128) -> usize {
    // The halves of a wide product, folded, depend on every bit of both factors.
    let [low, high] = [key as u64 & !0xff, (key >> 64) as u64];
    let wide = u128::from(low ^ 0x243f_6a88_85a3_08d3) * u128::from(high ^ 0x9e37_79b9_7f4a_7c15);
    (wide as u64 ^ (wide >> 64) as u64).wrapping_add(key as u64 & 0xff) as usize
}

/// Maps every page of an empty table, by writing an entry in each part of it.
pub(super) fn touched_table(capacity: usize) -> hashbrown::HashTable<u32> {
    let mut table = hashbrown::HashTable::with_capacity(capacity);
    for position in (0..table.capacity() as u64 * 8 / 7).step_by(64) {
        table.insert_unique(position, 0, |_| 0);
    }
    table.clear();
    table
}

/// A chain of slots for each bucket. The keys stay in the orders.
#[derive(Debug)]
pub(super) struct Lookup {
    /// The newest slot of each bucket. Its length is a power of two.
    heads: Box<[u32]>,
    /// By slot, the next older one in its bucket.
    older: Vec<u32>,
}

impl Lookup {
    pub(super) fn new(capacity: usize) -> Self {
        let buckets = (2 * capacity).next_power_of_two().max(MIN_BUCKETS);
        Self { heads: vec![NO_SLOT; buckets].into(), older: vec![NO_SLOT; capacity] }
    }

    #[inline(always)]
    fn bucket(&self, key: u128) -> usize {
        spread(key) & (self.heads.len() - 1)
    }

    /// The slot that was added under `key`, which `has_key` tells from its neighbours.
    #[inline(always)]
    pub(super) fn find(&self, key: u128, has_key: impl Fn(u32) -> bool) -> Option<u32> {
        let mut slot = self.heads[self.bucket(key)];
        while slot != NO_SLOT && !has_key(slot) {
            slot = self.older[slot as usize];
        }
        (slot != NO_SLOT).then_some(slot)
    }

    #[inline(always)]
    pub(super) fn add(&mut self, key: u128, slot: u32) {
        if slot as usize >= self.older.len() {
            self.older.resize(slot as usize + 1, NO_SLOT);
        }
        self.older[slot as usize] = std::mem::replace(&mut self.heads[self.bucket(key)], slot);
    }

    /// Does nothing if `slot` was not added under `key`.
    #[inline]
    pub(super) fn remove(&mut self, key: u128, slot: u32) {
        let bucket = self.bucket(key);
        if self.heads[bucket] == slot {
            self.heads[bucket] = self.older[slot as usize];
        } else if let Some(newer) = self.find(key, |it| self.older[it as usize] == slot) {
            self.older[newer as usize] = self.older[slot as usize];
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_agrees_with_a_plain_list_when_far_over_its_capacity() {
        let (mut lookup, mut keys) = (Lookup::new(8), vec![None; 5 * MIN_BUCKETS]);
        let mut random = fastrand::Rng::with_seed(5);
        for counter in 0..200_000 {
            let slot = random.u32(..keys.len() as u32);
            match keys[slot as usize] {
                Some(key) => {
                    assert_eq!(lookup.find(key, |it| keys[it as usize] == Some(key)), Some(slot));
                    lookup.remove(key, slot);
                    assert_eq!(lookup.find(key, |it| it == slot), None);
                    keys[slot as usize] = None;
                }
                None => {
                    let key = counter << (slot % 3 * 40);
                    lookup.remove(key, slot);
                    lookup.add(key, slot);
                    keys[slot as usize] = Some(key);
                }
            }
        }
    }

    #[test]
    fn chains_stay_short_wherever_a_key_keeps_its_counter() {
        for shift in 0..112 {
            let (lookup, mut lengths) = (Lookup::new(50_000), vec![0; 1 << 17]);
            (0..50_000).for_each(|counter| lengths[lookup.bucket(counter << shift)] += 1);
            assert!(lengths.iter().all(|&length| length <= 16), "shifted by {shift}");
        }
    }
}
