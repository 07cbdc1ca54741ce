//! Bytes kept in atomic words, which is how safe code shares them between threads with no lock.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// Words whose pages are already mapped.
pub(super) fn touched(len: usize) -> Box<[AtomicU64]> {
    (0..len).map(|_| AtomicU64::new(u64::MAX)).collect()
}

/// `words` must have room for all of `bytes`.
#[inline]
pub(super) fn store(words: &[AtomicU64], bytes: &[u8]) {
    let (whole, rest) = bytes.as_chunks();
    for (word, chunk) in words.iter().zip(whole) {
        word.store(u64::from_le_bytes(*chunk), Relaxed);
    }
    if !rest.is_empty() {
        let last = rest.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte));
        words[whole.len()].store(last, Relaxed);
    }
}

/// `words` must hold enough to fill `bytes`.
#[inline]
pub(super) fn load(words: &[AtomicU64], bytes: &mut [u8]) {
    let (whole, rest) = bytes.as_chunks_mut();
    for (word, chunk) in words.iter().zip(&mut *whole) {
        *chunk = word.load(Relaxed).to_le_bytes();
    }
    if !rest.is_empty() {
        rest.copy_from_slice(&words[whole.len()].load(Relaxed).to_le_bytes()[..rest.len()]);
    }
}
