//! Before the direct path is used on a device, a queue pair sends itself messages through the card.
//!
//! They are addressed to the port that sends them, so none leaves the host.

use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use crate::queue::{QueuePair, Shape};
use crate::{Datapath, Device, Error, PKey, Path, PostError, RcAddress, Retry, attributes};

/// Enough for every ring to wrap more than once.
const MESSAGES: u32 = 80;
/// Inside a completion entry and not, inline in each number of blocks, and from a buffer. The
/// largest fits the smallest MTU.
const LENGTHS: [usize; 10] = [1, 32, 33, 188, 100, 236, 256, 150, 61, 8];
const MAX_LEN: usize = 256;
const DEPTH: u32 = 4;
const QKEY: u32 = 0x7477;
/// How long each message may take.
const PATIENCE: Duration = Duration::from_secs(2);

/// Does nothing unless the path is the direct one, and has not yet passed on this device.
pub(crate) fn run_once(device: &Device, path: &Path, is_ud: bool) -> Result<(), Error> {
    if path.datapath == Datapath::Mlx5 && !device.has_passed(is_ud).load(Relaxed) {
        run(device, *path, is_ud)?;
        device.has_passed(is_ud).store(true, Relaxed);
    }
    Ok(())
}

fn run(device: &Device, mut path: Path, is_ud: bool) -> Result<(), Error> {
    // A limited member cannot hear itself. On a port with no full membership at all, datagrams
    // are sent and dropped, and only their completions can be checked.
    let keys = device.pkeys(path.port)?;
    let is_full = |index: &u16| {
        keys.get(usize::from(*index)).is_some_and(|&key| key.is_full() && key != PKey(0x8000))
    };
    let full = [path.pkey_index].into_iter().chain(0..keys.len() as u16).find(is_full);
    path.pkey_index = full.unwrap_or(path.pkey_index);
    let outcome = if is_ud || full.is_none() {
        exchange::<true>(ud_to_itself(device, &path, DEPTH, MAX_LEN)?, full.is_some())
    } else {
        exchange::<false>(rc_to_itself(device, &path, DEPTH, MAX_LEN)?, true)
    };
    outcome.map_err(|problem| device.refuses_direct(format!("it failed its self-test: {problem}")))
}

pub(crate) fn ud_to_itself(
    device: &Device,
    path: &Path,
    depth: u32,
    max_len: usize,
) -> Result<QueuePair, Error> {
    let port = device.address(path)?;
    let mut pair = QueuePair::new(device, path, Shape::ud(depth, depth, max_len))?;
    for step in attributes::ud(path, QKEY) {
        pair.resources.modify(step)?;
    }
    pair.post_receives()?;
    pair.aim(attributes::route(path, &port, &port), pair.resources.number(), QKEY)?;
    Ok(pair)
}

pub(crate) fn rc_to_itself(
    device: &Device,
    path: &Path,
    depth: u32,
    max_len: usize,
) -> Result<QueuePair, Error> {
    let mut pair = QueuePair::new(device, path, Shape::rc(depth, max_len))?;
    let own = RcAddress { queue_pair: pair.resources.number(), ..device.address(path)? };
    pair.resources.modify(attributes::rc_init(path))?;
    pair.post_receives()?;
    pair.resources.modify(attributes::rc_receive(path, &own, &own))?;
    pair.resources.modify(attributes::rc_send(&own, Retry::default()))?;
    Ok(pair)
}

fn exchange<const UD: bool>(mut pair: QueuePair, is_heard: bool) -> Result<(), String> {
    for (number, len) in (1..=MESSAGES).zip(LENGTHS.into_iter().cycle()) {
        let sent: Vec<_> = (0..len as u32).map(|at| (at + 7 * number) as u8).collect();
        let about = |problem| format!("message {number}, of {len} bytes, {problem}");
        wait(&mut pair, |pair| {
            let fill = |buffer: &mut [u8]| buffer.copy_from_slice(&sent);
            (pair.sends.try_send::<UD>(len, number, fill) != Err(PostError::Full)).then_some(())
        })
        .map_err(|cause| about(format!("found no room: {cause}")))?;
        if is_heard {
            let is_right = wait(&mut pair, |pair| {
                pair.receives.repost();
                let heard = pair.receives.next::<UD>()?;
                Some(heard.bytes == sent && (UD || heard.immediate == number))
            });
            if !is_right.map_err(|cause| about(format!("did not come back: {cause}")))? {
                return Err(about("came back changed".into()));
            }
        }
    }
    wait(&mut pair, |pair| pair.sends.settle().then_some(()))
        .map_err(|cause| format!("the last send did not complete: {cause}"))
}

fn wait<T>(
    pair: &mut QueuePair,
    mut attempt: impl FnMut(&mut QueuePair) -> Option<T>,
) -> Result<T, &'static str> {
    let start = Instant::now();
    loop {
        // The time is read first, so that a thread which was held up still gets one more attempt.
        let is_late = start.elapsed() > PATIENCE;
        let outcome = attempt(pair);
        pair.sends.reap();
        match (pair.failure(), outcome) {
            (Some(failure), _) => return Err(failure),
            (None, Some(value)) => return Ok(value),
            (None, None) if is_late => return Err("the card did nothing for 2 seconds"),
            (None, None) => thread::sleep(Duration::from_micros(20)),
        }
    }
}
