//! The direct path against libmlx5 itself, and the placing of rings, on the model of a card.

use std::fs;

use tickwire_model::{Fabric, Link, Setup};

use crate::queue::QueuePair;
use crate::queue::direct::planted::{Bug, PLANTED};
use crate::self_test::{rc_to_itself, run_once, ud_to_itself};
use crate::{Datapath, Device, Error, Path, ServiceLevel};

const MAX_LEN: usize = 300;

fn path(link: Link, datapath: Datapath) -> Path {
    let gid_index = if link == Link::Roce { 3 } else { 0 };
    Path {
        gid_index,
        datapath,
        traffic_class: 96,
        ..Path::new(1, 0, ServiceLevel::new(3).unwrap())
    }
}

/// Sends the messages to itself, checks what comes back, and returns the entries that the card saw.
fn entries<const UD: bool>(
    fabric: &Fabric,
    path: Path,
    lengths: impl Iterator<Item = usize>,
) -> Result<Vec<Vec<u8>>, String> {
    let device = Device::open("mlx5_0").unwrap();
    let mut pair: QueuePair = if UD {
        ud_to_itself(&device, &path, 16, MAX_LEN)
    } else {
        rc_to_itself(&device, &path, 8, MAX_LEN)
    }
    .unwrap();
    fabric.take_entries();
    for (number, len) in (0_u32..).zip(lengths) {
        let sent: Vec<_> = (0..len as u32).map(|at| (at ^ number) as u8).collect();
        let posted = pair.sends.try_send::<UD>(len, number, |it| it.copy_from_slice(&sent));
        posted.map_err(|error| format!("message {number}: {error}"))?;
        if pair.receives.is_repost_due() {
            pair.receives.repost();
        }
        let heard = pair.receives.next::<UD>();
        if !heard.is_some_and(|it| it.bytes == sent && (UD || it.immediate == number)) {
            return Err(format!("message {number}, of {len} bytes, came back as {heard:?}"));
        }
    }
    let own = pair.resources.buffers();
    let entries = fabric.take_entries().into_iter();
    Ok(entries.map(|entry| neutral::<UD>(entry.bytes, entry.queue_pair, own)).collect())
}

/// Makes an entry's queue pair number, key and buffer address relative to the sender's own. It
/// clears the padding after an inline payload, where both sides leave whatever the ring held, and
/// RoCE's UDP source port, which libmlx5 draws at random for each address.
fn neutral<const UD: bool>(
    mut entry: Vec<u8>,
    number: u32,
    (start, key): (*mut u8, u32),
) -> Vec<u8> {
    let data_at = if UD { 64 } else { 16 };
    let is_pointer = entry.get(data_at).is_some_and(|first| first & 0x80 == 0);
    let fields = [
        (true, 4, 3, number.into()),
        (UD, 25, 3, number.into()),
        (is_pointer, data_at + 4, 4, key.into()),
        (is_pointer, data_at + 8, 8, start.addr() as u64),
    ];
    for (_, at, len, own) in fields.into_iter().filter(|field| field.0) {
        let value = entry[at..at + len].iter().fold(0, |value, &byte| value << 8 | u64::from(byte));
        entry[at..at + len].copy_from_slice(&value.wrapping_sub(own).to_be_bytes()[8 - len..]);
    }
    if !is_pointer && let Some(&[.., high, low]) = entry.get(data_at..data_at + 4) {
        entry[data_at + 4 + usize::from(u16::from_be_bytes([high, low]))..].fill(0);
    }
    if UD && entry[30] >= 0xc0 {
        entry[30..32].fill(0);
    }
    entry
}

/// Compares the direct path's entries with those of `ibv_post_send`, and returns their blocks.
fn compare<const UD: bool>(
    fabric: &Fabric,
    link: Link,
    lengths: impl Iterator<Item = usize> + Clone,
) -> Result<usize, String> {
    let ours = entries::<UD>(fabric, path(link, Datapath::Mlx5), lengths.clone())?;
    let theirs = entries::<UD>(fabric, path(link, Datapath::Classic), lengths.clone()).unwrap();
    assert_eq!([ours.len(), theirs.len()], [lengths.count(); 2]);
    match ours.iter().zip(&theirs).position(|(ours, theirs)| ours != theirs) {
        Some(at) => Err(format!("entry {at} is {:02x?}, not {:02x?}", ours[at], theirs[at])),
        None => Ok(ours.iter().map(|entry| entry.len().div_ceil(64)).sum()),
    }
}

/// Each length five times over, in an order that brings every size of entry to the ring's end.
fn every_length() -> impl Iterator<Item = usize> + Clone {
    (0..5 * (MAX_LEN + 1)).map(|number| number * 37 % (MAX_LEN + 1))
}

fn every_length_is_equal(link: Link) {
    tickwire_model::run(Setup::new(link, 1), |fabric| {
        compare::<false>(fabric, link, every_length()).unwrap();
        compare::<true>(fabric, link, every_length()).unwrap();
    });
}

#[test]
#[ignore = "needs libmlx5: run `cargo xtask test model`"]
fn entries_of_every_length_equal_libmlx5s_on_infiniband() {
    every_length_is_equal(Link::InfiniBand);
}

#[test]
#[ignore = "needs libmlx5: run `cargo xtask test model`"]
fn entries_of_every_length_equal_libmlx5s_on_roce() {
    every_length_is_equal(Link::Roce);
}

#[test]
#[ignore = "needs libmlx5: run `cargo xtask test model`"]
fn entries_equal_libmlx5s_across_a_wrap_of_the_16_bit_counters() {
    tickwire_model::run(Setup::new(Link::InfiniBand, 1), |fabric| {
        // The receive counter counts messages, so there must be more than 65,536 of those.
        let lengths = (0..66_000).map(|number| if number % 16 == 5 { 200 } else { number % 2 * 8 });
        assert!(compare::<false>(fabric, Link::InfiniBand, lengths).unwrap() > 1 << 16);
    });
}

#[test]
#[ignore = "needs libmlx5: run `cargo xtask test model`"]
fn each_planted_bug_fails_the_comparison_and_the_self_test() {
    tickwire_model::run(Setup::new(Link::InfiniBand, 1), |fabric| {
        let direct = path(Link::InfiniBand, Datapath::Mlx5);
        for bug in [Bug::OwnerBit, Bug::Wrap, Bug::Length, Bug::Doorbell] {
            PLANTED.set(Some(bug));
            let rc = compare::<false>(fabric, Link::InfiniBand, every_length());
            let ud = compare::<true>(fabric, Link::InfiniBand, every_length());
            assert!(rc.is_err() && ud.is_err(), "{bug:?}: {rc:?} {ud:?}");
            for is_ud in [false, true] {
                let outcome = run_once(&Device::open("mlx5_0").unwrap(), &direct, is_ud);
                assert!(matches!(outcome, Err(Error::Direct { .. })), "{bug:?}: {outcome:?}");
            }
            fabric.take_violations();
        }
    });
}

/// The policy of the calling thread, as the kernel shows it for a mapping with none of its own.
fn memory_policy() -> String {
    let maps = fs::read_to_string("/proc/thread-self/numa_maps").unwrap();
    maps.split_whitespace().nth(1).unwrap().into()
}

#[test]
#[ignore = "needs libmlx5: run `cargo xtask test model`"]
fn rings_are_first_touched_under_a_preference_for_the_cards_node() {
    tickwire_model::run(Setup::new(Link::InfiniBand, 1), |fabric| {
        let node = fabric.sysfs(0).join("class/infiniband/mlx5_0/device/numa_node");
        let device = Device::open("mlx5_0").unwrap();
        // A host with one node says -1, and node 900 is one that this process may not use.
        for (text, policy) in [("0\n", "prefer:0"), ("-1\n", "default"), ("900\n", "default")] {
            fs::write(&node, text).unwrap();
            let seen = QueuePair::near_the_card(&device, memory_policy);
            assert_eq!([seen, memory_policy()], [policy, "default"]);
        }
    });
}
