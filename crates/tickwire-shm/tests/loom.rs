//! Model-checks both rings under C11's memory model, which allows all that Arm does.
//!
//! The rings' own source is compiled here, on `loom`'s atomics in place of mapped memory.

#![allow(unsafe_code, dead_code, unreachable_pub, unused_imports)]

#[path = "../src/ring/mod.rs"]
mod ring;

mod cpu {
    /// Each load doubles the model. The second word is ordered as the first is, and is always zero.
    pub(crate) fn load_pair(words: &[crate::AtomicU64; 2], bytes: &mut [u8; 16]) {
        *bytes = u128::from(words[0].load(std::sync::atomic::Ordering::Relaxed)).to_le_bytes();
    }

    pub(crate) fn prefetch<T>(_: &T) {}
    pub(crate) fn prefetch_to_write<T>(_: *const T) {}
}

mod words {
    pub(crate) use loom::sync::atomic::{AtomicU64, fence};

    pub type Words = std::sync::Arc<[AtomicU64]>;

    pub struct View(pub Words);
}

use loom::thread;
use ring::{Consumer, Producer, Reader, Shape, Writer};
use words::{AtomicU64, View, Words};

fn messages_in_a_lap(base_len: usize) -> u8 {
    if base_len < 56 { 4 } else { 2 }
}

fn memory() -> (Words, Shape) {
    let shape = Shape::new(4, 112).unwrap();
    ((0..shape.words()).map(|_| AtomicU64::new(0)).collect(), shape)
}

/// A load can see any store that the model allows, so one switch of thread already covers every
/// reordering of a finished writer. The bound keeps the interleavings to seconds.
fn check(preemptions: usize, model: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    (builder.preemption_bound, builder.max_branches) = (Some(preemptions), 10_000);
    builder.check(model);
}

/// Only a cell's first word differs between messages, which keeps the model small.
fn fill(number: u8) -> impl FnOnce(&mut [u8]) {
    move |bytes| {
        bytes.fill(0);
        bytes.chunks_mut(56).for_each(|cell| cell[0] = number);
    }
}

/// A message's number, which its length and each of its cells must agree on.
fn number_of(bytes: &[u8], base_len: usize) -> u8 {
    let number = (bytes.len() - base_len) as u8;
    assert!(bytes.chunks(56).all(|cell| cell[0] == number), "a torn message: {bytes:?}");
    number
}

/// The first message is overwritten while it is being read.
fn broadcast(base_len: usize) {
    let lap = messages_in_a_lap(base_len);
    check(1, move || {
        let (words, shape) = memory();
        let mut reader = Reader::from_start(View(words.clone()), shape).unwrap();
        let mut writer = Writer::new(words, shape).unwrap();
        let mut write =
            move |number| assert!(writer.write(base_len + usize::from(number), fill(number)));
        (1..=lap).for_each(&mut write);
        let reading = thread::spawn(move || {
            if let Some(bytes) = reader.read() {
                assert!(number_of(bytes, base_len) == 1 || reader.lapped() > 0);
            }
        });
        write(lap + 1);
        reading.join().unwrap();
    });
}

#[test]
fn a_reader_that_is_being_lapped_never_sees_a_torn_message() {
    broadcast(8);
}

#[test]
fn nor_a_torn_message_of_two_cells() {
    broadcast(60);
}

#[test]
fn a_stamp_is_never_seen_before_its_message() {
    for base_len in [8, 60] {
        check(1, move || {
            let (words, shape) = memory();
            let mut reader = Reader::from_start(View(words.clone()), shape).unwrap();
            let mut writer = Writer::new(words, shape).unwrap();
            let reading = thread::spawn(move || reader.read().map(|it| number_of(it, base_len)));
            assert!(writer.write(base_len + 1, fill(1)));
            assert!(matches!(reading.join().unwrap(), None | Some(1)));
        });
    }
}

/// The last message needs the consumer to have finished with the first.
#[test]
fn the_queue_delivers_whole_messages_in_order_and_reuses_only_free_cells() {
    for base_len in [8, 60] {
        let lap = messages_in_a_lap(base_len);
        check(1, move || {
            let (words, shape) = memory();
            let mut producer = Producer::new(words.clone(), shape).unwrap();
            let mut consumer = Consumer::new(words, shape).unwrap();
            let consuming = thread::spawn(move || {
                let mut buffer = [0; 112];
                if let Some(len) = consumer.pop(&mut buffer).unwrap() {
                    assert_eq!(number_of(&buffer[..len], base_len), 1);
                }
            });
            for number in 1..=lap + 1 {
                assert!(
                    producer.push(base_len + usize::from(number), fill(number)) || number > lap
                );
            }
            consuming.join().unwrap();
        });
    }
}
