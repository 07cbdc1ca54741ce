//! Model-checks both rings under C11's memory model, which is weaker than x86's, as Arm's is.
//!
//! The rings' own source is compiled here, on `loom`'s atomics in place of mapped memory.
//! `loom` never lets a load see a later store, so it cannot check that the queue's consumer
//! publishes its cursor with `Release`.

#![allow(unsafe_code, dead_code, unreachable_pub, unused_imports)]

#[path = "../src/ring/mod.rs"]
mod ring;

mod cpu {
    /// Each load doubles the model, so the one unpaired word of a cell or record stands for all.
    pub(crate) fn load_pair(_: &[crate::AtomicU64; 2], bytes: &mut [u8; 16]) {
        bytes.fill(0);
    }

    pub(crate) fn store_pair(_: &[crate::AtomicU64; 2], _: &[u8; 16]) {}
    pub(crate) fn prefetch<T>(_: *const T) {}
    pub(crate) fn prefetch_to_write<T>(_: *const T) {}
}

mod words {
    pub(crate) use loom::sync::atomic::{AtomicU64, fence};

    pub type Words = std::sync::Arc<[AtomicU64]>;

    pub struct View(pub Words);
}

use loom::thread;
use ring::{Consumer, Producer, Reader, RingSize, Shape, Writer};
use words::{AtomicU64, View, Words};

const CELLS: usize = 8;
/// Add a message's number to one of these, and it nearly fills one, two or three cells.
const BASE_LENS: [usize; 3] = [47, 104, 160];

fn messages_in_a_lap(base_len: usize) -> u8 {
    (CELLS / base_len.div_ceil(56)) as u8
}

fn memory() -> (Words, Shape) {
    let shape = Shape::new(CELLS, 168).unwrap();
    ((0..shape.words()).map(|_| AtomicU64::new(0)).collect(), shape)
}

/// A load can see any store that the model allows, so one switch of thread already covers every
/// reordering of a finished writer. The bound keeps the interleavings to seconds.
fn check(model: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    (builder.preemption_bound, builder.max_branches) = (Some(1), 10_000);
    builder.check(model);
}

fn fill(number: u8) -> impl FnOnce(&mut [u8]) {
    move |bytes| bytes.fill(number)
}

/// A message's number, which its length and each of its cells must agree on.
fn number_of(bytes: &[u8], base_len: usize) -> u8 {
    let number = (bytes.len() - base_len) as u8;
    let agrees = |cell: &[u8]| cell.iter().max() == Some(&number);
    assert!(bytes.chunks(56).all(agrees), "a torn message: {bytes:?}");
    number
}

/// Add a packet's number to this, and it takes a quarter of the broadcast ring.
const QUARTER: usize = 4070;

fn broadcast() -> (Reader, Writer) {
    let size = RingSize::new(RingSize::LEAST).unwrap();
    let words: Words = (0..size.words()).map(|_| AtomicU64::new(0)).collect();
    (Reader::from_start(View(words.clone()), size).unwrap(), Writer::new(words, size).unwrap())
}

fn read_number(reader: &mut Reader) -> Option<u8> {
    let packet = reader.read()?;
    assert_eq!(packet.len(), QUARTER + usize::from(packet[0]), "a torn packet");
    Some(packet[0])
}

#[test]
fn a_reader_that_is_being_lapped_never_sees_a_torn_message() {
    check(|| {
        let (mut reader, mut writer) = broadcast();
        let mut write = |n| assert!(writer.write(QUARTER + usize::from(n), fill(n)));
        (1..=3).for_each(&mut write);
        let reading = thread::spawn(move || {
            assert!(read_number(&mut reader).is_none_or(|it| it == 1) || reader.lapped() > 0);
        });
        (4..=5).for_each(write);
        reading.join().unwrap();
    });
}

#[test]
fn a_stamp_is_never_seen_before_its_message() {
    check(|| {
        let (mut reader, mut writer) = broadcast();
        let reading = thread::spawn(move || read_number(&mut reader));
        assert!(writer.write(QUARTER + 1, fill(1)));
        assert!(matches!(reading.join().unwrap(), None | Some(1)));
    });
}

/// The last message needs the consumer to have finished with the first.
#[test]
fn the_queue_delivers_whole_messages_and_reuses_only_free_cells() {
    let model = |base_len| {
        let ((words, shape), lap) = (memory(), messages_in_a_lap(base_len));
        let mut producer = Producer::new(words.clone(), shape).unwrap();
        let mut consumer = Consumer::new(words, shape).unwrap();
        let consuming = thread::spawn(move || {
            let mut buffer = [0; 168];
            if let Some(len) = consumer.pop(&mut buffer).unwrap() {
                assert_eq!(number_of(&buffer[..len], base_len), 1);
            }
        });
        for number in 1..=lap + 1 {
            assert!(producer.push(base_len + usize::from(number), fill(number)) || number > lap);
        }
        consuming.join().unwrap();
    };
    BASE_LENS.into_iter().for_each(|base_len| check(move || model(base_len)));
}
