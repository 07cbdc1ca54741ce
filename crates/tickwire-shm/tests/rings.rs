//! Both rings against a model, from seeds, and against memory that a peer has scribbled on.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::Relaxed;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tickwire_shm::Words;
use tickwire_shm::ring::{Consumer, Producer, Reader, Shape, Writer};

const MAX_LEN: usize = 200;

fn ring() -> (Words, Shape) {
    let shape = Shape::new(16, MAX_LEN).unwrap();
    (Words::private(shape.words()), shape)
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
        let (words, shape) = ring();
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

    /// The run starts just short of where positions wrap.
    #[test]
    fn a_reader_skips_only_when_lapped_and_never_goes_back(steps in steps(), early in 0..100u64) {
        let (words, shape) = ring();
        let start = 0u64.wrapping_sub(early << 16);
        words.iter().for_each(|word| word.store(start, Relaxed));
        let mut reader = Reader::from_now(words.view(), shape).unwrap();
        let mut writer = Writer::new(words, shape).unwrap();
        let mut unread = VecDeque::new();
        for (number, step) in steps.into_iter().chain([None; 17]).enumerate() {
            if let Some(len) = step {
                prop_assert!(writer.write(len, |it| it.copy_from_slice(&message(number, len))));
                unread.push_back(message(number, len));
                continue;
            }
            let behind: usize = unread.iter().map(|it| it.len().div_ceil(56)).sum();
            let (laps, read) = (reader.lapped(), reader.read().map(<[u8]>::to_vec));
            prop_assert_eq!(reader.lapped() > laps, behind > shape.cells());
            while reader.lapped() > laps && unread.len() > 1 && unread.front() != read.as_ref() {
                unread.pop_front();
            }
            prop_assert_eq!(read, unread.pop_front());
        }
        prop_assert!(unread.is_empty() && reader.is_drained());
    }

    #[test]
    fn scribbled_memory_never_gives_an_impossible_length(
        scribbles in prop::collection::vec((0..144usize, 0..20u64, 0..400u64), 0..200),
    ) {
        let (words, shape) = ring();
        let mut reader = Reader::from_start(words.view(), shape).unwrap();
        let mut consumer = Consumer::new(words.clone(), shape).unwrap();
        for (index, position, tag) in scribbles {
            words[index & !7].store(position << 16 | tag, Relaxed);
            let popped = consumer.pop(&mut [0; MAX_LEN]).ok().flatten();
            for len in reader.read().map(<[u8]>::len).into_iter().chain(popped) {
                prop_assert!((1..=MAX_LEN).contains(&len));
            }
        }
    }
}

#[test]
fn a_reader_racing_the_writer_never_sees_a_torn_message() {
    const COUNT: usize = 300_000;
    let (words, shape) = ring();
    let mut reader = Reader::from_start(words.view(), shape).unwrap();
    let mut writer = Writer::new(words, shape).unwrap();
    let writing = std::thread::spawn(move || {
        for number in 1..=COUNT {
            let fill = |it: &mut [u8]| it.as_chunks_mut().0.fill((number as u64).to_ne_bytes());
            assert!(writer.write(8 + number % 20 * 8, fill));
        }
    });
    let mut last = 0;
    while last < COUNT {
        let Some(bytes) = reader.read() else {
            std::thread::yield_now();
            continue;
        };
        let words = bytes.as_chunks().0;
        let number = u64::from_ne_bytes(words[0]) as usize;
        assert!(number > last && words.iter().all(|word| *word == words[0]));
        assert_eq!(bytes.len(), 8 + number % 20 * 8);
        last = number;
    }
    writing.join().unwrap();
}

#[test]
fn impossible_shapes_are_refused() {
    for (cells, max_len) in [(0, 112), (24, 112), (4, 200), (1 << 20, 65_535), (16, 0)] {
        assert!(Shape::new(cells, max_len).is_err(), "{cells} cells, {max_len} bytes");
    }
    assert!(Writer::new(Words::private(100), ring().1).is_err());
}
