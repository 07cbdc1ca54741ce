//! Both rings against a model, from seeds, and against memory that a peer has scribbled on.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::Relaxed;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tickwire_shm::Words;
use tickwire_shm::ring::{Consumer, MAX_PACKET, Producer, Reader, RingSize, Shape, Writer};

const MAX_LEN: usize = 200;

fn queue() -> (Words, Shape) {
    let shape = Shape::new(16, MAX_LEN).unwrap();
    (Words::private(shape.words()), shape)
}

fn broadcast() -> (Words, RingSize) {
    let size = RingSize::new(RingSize::LEAST).unwrap();
    (Words::private(size.words()), size)
}

/// Its first words follow those of the packet before in all the ways that a record may leave out.
fn packet(number: usize, len: usize) -> Vec<u8> {
    let header = [number / 11, number / 17, number + number / 7, number / 5, number];
    let header = header.map(usize::to_le_bytes).concat();
    header.into_iter().chain(message(number, len)).take(len).collect()
}

#[derive(Clone, Debug)]
enum Step {
    Write(usize),
    Read,
    Restart,
    Pad(bool),
    Join,
}

fn broadcast_steps() -> impl Strategy<Value = Vec<Step>> {
    let step = prop_oneof![
        40 => (20..=300usize).prop_map(Step::Write),
        3 => (1..=MAX_PACKET).prop_map(Step::Write),
        30 => Just(Step::Read),
        1 => Just(Step::Restart),
        2 => any::<bool>().prop_map(Step::Pad),
    ];
    prop::collection::vec(prop_oneof![500 => step, 1 => Just(Step::Join)], 0..1000)
}

fn message(number: usize, len: usize) -> Vec<u8> {
    (0..len).map(|at| (number >> (at % 2 * 8)) as u8 ^ (at / 2) as u8).collect()
}

/// `Some` writes a message of that length, and `None` reads.
fn steps() -> impl Strategy<Value = Vec<Option<usize>>> {
    prop::collection::vec(prop::option::weighted(0.55, 2..=MAX_LEN), 0..400)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn the_queue_loses_nothing_and_is_full_only_when_it_is(steps in steps()) {
        let (words, shape) = queue();
        let mut producer = Producer::new(words.clone(), shape).unwrap();
        let mut consumer = Consumer::new(words, shape).unwrap();
        let (mut model, mut buffer) = (VecDeque::<Vec<u8>>::new(), [0; MAX_LEN]);
        for (number, step) in steps.into_iter().enumerate() {
            let Some(len) = step else {
                let popped = consumer.pop(&mut buffer).unwrap().map(|len| buffer[..len].to_vec());
                prop_assert_eq!(popped, model.pop_front());
                continue;
            };
            let used: usize = model.iter().map(|it| it.len().div_ceil(56)).sum();
            let fits = used + len.div_ceil(56) <= shape.cells();
            prop_assert_eq!(producer.push(len, |it| it.copy_from_slice(&message(number, len))), fits);
            model.extend(fits.then(|| message(number, len)));
        }
    }

    #[test]
    fn a_reader_skips_only_when_lapped_and_never_goes_back(steps in broadcast_steps()) {
        let (words, size) = broadcast();
        let mut reader = Reader::from_start(words.view(), size).unwrap();
        let mut writer = Writer::new(words.clone(), size).unwrap();
        let mut unread = VecDeque::new();
        let mut number = 0;
        for step in steps.into_iter().chain(vec![Step::Read; 600]) {
            match step {
                Step::Write(len) => {
                    number += 1;
                    prop_assert!(writer.write(len, |it| it.copy_from_slice(&packet(number, len))));
                    unread.push_back(packet(number, len));
                }
                Step::Restart => writer = Writer::new(words.clone(), size).unwrap(),
                Step::Pad(pads) => writer.set_padding(pads),
                Step::Join => {
                    reader = Reader::from_now(words.view(), size).unwrap();
                    unread.clear();
                }
                Step::Read => {
                    prop_assert_eq!(reader.is_drained(), unread.is_empty());
                    let most_behind: usize = unread.iter().map(|it| it.len() + 72).sum();
                    let (laps, read) = (reader.lapped(), reader.read().map(<[u8]>::to_vec));
                    if reader.lapped() > laps {
                        prop_assert!(most_behind > size.bytes() * 15 / 16);
                        unread.pop_front();
                        while unread.len() > 1 && unread.front() != read.as_ref() {
                            unread.pop_front();
                        }
                    }
                    prop_assert_eq!(read, unread.pop_front());
                }
            }
        }
        prop_assert!(unread.is_empty());
    }

    #[test]
    fn a_scribbled_queue_never_gives_an_impossible_length(
        scribbles in prop::collection::vec((0..144usize, 0..20u64, 0..400u64), 0..200),
    ) {
        let (words, shape) = queue();
        let mut consumer = Consumer::new(words.clone(), shape).unwrap();
        for (index, position, tag) in scribbles {
            words[index & !7].store(position << 16 | tag, Relaxed);
            let popped = consumer.pop(&mut [0; MAX_LEN]).ok().flatten();
            prop_assert!(popped.is_none_or(|len| (1..=MAX_LEN).contains(&len)));
        }
    }

    /// Each scribble is a stamp where the reader waits, and a limit or a checkpoint.
    #[test]
    fn a_scribbled_broadcast_ring_never_gives_an_impossible_length(
        scribbles in prop::collection::vec((any::<u32>(), 0..48usize, any::<u64>(), 0..64u32), 0..50),
    ) {
        let (words, size) = broadcast();
        let mut reader = Reader::from_start(words.view(), size).unwrap();
        for (fields, index, position, shift) in scribbles {
            let stamp = (reader.position() | 1) << 32 | u64::from(fields & 0x30ff_1fff);
            words[first_word(reader.position(), size)].store(stamp, Relaxed);
            words[0].store(reader.position().wrapping_add(64), Relaxed);
            words[index].store(position >> shift, Relaxed);
            prop_assert!(reader.read().is_none_or(|it| (1..=MAX_PACKET).contains(&it.len())));
            prop_assert!(Reader::from_now(words.view(), size).is_some());
            let successor = Writer::new(words.clone(), size);
            prop_assert!(successor.is_none_or(|mut it| it.write(100, |bytes| bytes.fill(1))));
        }
    }
}

fn first_word(position: u64, size: RingSize) -> usize {
    48 + position as usize % size.bytes() / 32 * 4
}

#[test]
fn a_payload_that_looks_like_a_stamp_is_never_read_as_one() {
    let (words, size) = broadcast();
    let mut reader = Reader::from_start(words.view(), size).unwrap();
    let mut writer = Writer::new(words.clone(), size).unwrap();
    for number in 0..2000 {
        // Wherever the next record could start, an earlier lap has left a stamp that fits.
        for position in (1..6).map(|unit| reader.position() + 32 * unit) {
            words[first_word(position, size)].store((position | 1) << 32 | 0x1_0008, Relaxed);
        }
        let sent = packet(number, 40 + number % 60);
        assert!(writer.write(sent.len(), |it| it.copy_from_slice(&sent)));
        assert_eq!(reader.read(), Some(&sent[..]));
        assert_eq!(reader.read(), None);
    }
}

#[test]
fn a_message_of_a_feed_takes_its_payload_and_at_most_one_unit_and_its_padding() {
    for (payload, timed, pads, bytes) in [
        (16, 0, false, 32),
        (16, 0, true, 64),
        (64, 0, false, 96),
        (64, 1, false, 96),
        (256, 1, false, 288),
        (256, 1, true, 320),
    ] {
        let size = RingSize::new(1 << 20).unwrap();
        let words = Words::private(size.words());
        let mut reader = Reader::from_start(words.view(), size).unwrap();
        let mut writer = Writer::new(words, size).unwrap();
        writer.set_padding(pads);
        let positions = [1u64, 2, 3].map(|sequence| {
            let mut sent = [7, 8, sequence, sequence * timed, 9].map(u64::to_le_bytes).concat();
            sent.resize(40 + payload, sequence as u8);
            assert!(writer.write(sent.len(), |it| it.copy_from_slice(&sent)));
            assert_eq!(reader.read(), Some(&sent[..]));
            reader.position()
        });
        assert_eq!(positions[2] - positions[1], bytes);
    }
}

#[test]
fn a_reader_racing_the_writer_never_sees_a_torn_message() {
    const COUNT: usize = 300_000;
    let (words, size) = broadcast();
    let mut reader = Reader::from_start(words.view(), size).unwrap();
    let mut writer = Writer::new(words, size).unwrap();
    let writing = std::thread::spawn(move || {
        for number in 1..=COUNT {
            let fill = |it: &mut [u8]| {
                it.as_chunks_mut().0.fill((number as u64).to_le_bytes());
                it[..16].fill(7);
                it[24..32].fill((number / 3) as u8);
            };
            assert!(writer.write(40 + number % 20 * 8, fill));
        }
    });
    let mut last = 0;
    while last < COUNT {
        let Some(bytes) = reader.read() else {
            std::thread::yield_now();
            continue;
        };
        let words = bytes.as_chunks().0;
        let number = u64::from_le_bytes(words[2]) as usize;
        assert!(number > last && words[4..].iter().all(|word| *word == words[2]));
        assert_eq!([words[0], words[1], words[3]], [[7; 8], [7; 8], [(number / 3) as u8; 8]]);
        assert_eq!(bytes.len(), 40 + number % 20 * 8);
        last = number;
    }
    writing.join().unwrap();
}

#[test]
fn impossible_shapes_are_refused() {
    for (cells, max_len) in [(0, 112), (24, 112), (4, 200), (1 << 20, 65_535), (16, 0)] {
        assert!(Shape::new(cells, max_len).is_err(), "{cells} cells, {max_len} bytes");
    }
    assert!(Writer::new(Words::private(100), broadcast().1).is_none());
    assert!([0, 8192, 48 << 10, 8 << 30].map(RingSize::new).iter().all(Option::is_none));
}
