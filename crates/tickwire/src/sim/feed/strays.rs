//! Single false packets, made by altering real ones as `docs/wire-feed.md` lays them out.

use super::cast::LINES;
use crate::link::{Receiver, Sender};
use crate::sim::{Network, SimReceiver, SimSender};

const KIND: usize = 3;
const RUN: usize = 8;
const SEQUENCE: usize = 16;
const HEARTBEAT: u8 = 3;
const END: u8 = 4;

#[derive(Clone, Copy, Debug)]
enum Kind {
    UnknownRun,
    Old,
    FarAhead,
    End,
}

#[derive(Debug)]
pub(super) struct Strays {
    tap: SimReceiver,
    sender: SimSender,
    /// A packet from some time ago, the latest packet, and the latest heartbeat.
    old: Vec<u8>,
    latest: Vec<u8>,
    heartbeat: Vec<u8>,
    /// Each kind is sent once, since two false packets that agree are a forgery and no stray.
    unsent: Vec<Kind>,
}

fn add(packet: &mut [u8], offset: usize, amount: u64) {
    if let Some(word) = packet.get_mut(offset..).and_then(<[u8]>::first_chunk_mut) {
        *word = u64::from_le_bytes(*word).wrapping_add(amount).to_le_bytes();
    }
}

impl Strays {
    pub(super) fn new(network: &Network) -> Self {
        let host = network.host();
        Self {
            tap: host.receiver(LINES[0]),
            sender: host.sender(LINES[0]),
            old: Vec::new(),
            latest: Vec::new(),
            heartbeat: Vec::new(),
            unsent: vec![Kind::UnknownRun, Kind::Old, Kind::FarAhead, Kind::End],
        }
    }

    /// Takes note of the real packets, and now and then sends a false one.
    pub(super) fn step(&mut self, network: &Network) {
        let is_true = |packet: &[u8]| packet[KIND] != END && packet[RUN + 4] == 0;
        while let Some(packet) = self.tap.try_recv() {
            if is_true(packet) && packet[SEQUENCE + 6] == 0 {
                packet.clone_into(&mut self.latest);
                if packet[KIND] == HEARTBEAT {
                    packet.clone_into(&mut self.heartbeat);
                }
            }
        }
        if network.chance(0.01) || self.old.is_empty() {
            self.old.clone_from(&self.latest);
        }
        if self.heartbeat.is_empty() || self.unsent.is_empty() || !network.chance(0.008) {
            return;
        }
        let mut packet = self.latest.clone();
        match self.unsent.remove(network.random(0..=self.unsent.len() as u64 - 1) as usize) {
            Kind::UnknownRun => add(&mut packet, RUN, 1 << 32),
            Kind::Old => packet.clone_from(&self.old),
            Kind::FarAhead => add(&mut packet, SEQUENCE, 1 << 48),
            Kind::End => {
                packet.clone_from(&self.heartbeat);
                packet[KIND] = END;
            }
        }
        // A link with no room drops it, as it might any packet.
        self.sender.try_send(packet.len(), |buffer| buffer.copy_from_slice(&packet)).ok();
    }
}
