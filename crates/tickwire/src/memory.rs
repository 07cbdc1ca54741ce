//! Collections whose pages are mapped when they are made, so that using them never faults.

use std::hash::Hash;
use std::hint::black_box;

use rustc_hash::FxHashMap;

/// Zeroed bytes would not be mapped until they are written.
pub(crate) fn touched(len: usize) -> Box<[u8]> {
    vec![0xff; len].into()
}

/// An empty vector with room for `len` items. `filler` must not be all zeros.
pub(crate) fn reserved<T: Clone>(len: usize, filler: T) -> Vec<T> {
    let mut items = black_box(vec![filler; len]);
    items.clear();
    items
}

/// An empty map with room for `len` entries. `filler` makes a different key from each number.
pub(crate) fn reserved_map<K: Eq + Hash, V>(
    len: usize,
    filler: impl FnMut(u64) -> (K, V),
) -> FxHashMap<K, V> {
    let mut map: FxHashMap<K, V> = black_box((0..len as u64).map(filler).collect());
    map.clear();
    map
}
