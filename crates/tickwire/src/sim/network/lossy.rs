//! Simulated one-to-many links.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use super::faults::chance;
use super::host::Owner;
use super::{Faults, Network, World};
use crate::SendError;
use crate::clock::Time;
use crate::link::{LinkEvent, Losses, Receiver, Sender};

/// How many packets a receiver's ring holds.
const RING: usize = 1024;

#[derive(Debug, Default)]
pub(super) struct Group {
    pub(super) faults: Option<Faults>,
    /// How many more packets the current burst takes.
    burst_left: u32,
    members: BTreeMap<u64, Member>,
    members_made: u64,
}

#[derive(Debug)]
struct Member {
    owner: Owner,
    /// In order of arrival.
    queue: VecDeque<(Time, Arc<[u8]>)>,
    losses: Losses,
}

/// What both ends keep.
#[derive(Debug)]
struct Port {
    network: Network,
    owner: Owner,
    group: String,
    was_cut: bool,
}

impl Port {
    fn new(network: &Network, owner: Owner, group: &str) -> Self {
        Self { network: network.clone(), owner, group: group.to_owned(), was_cut: false }
    }

    fn maintain(&mut self) -> Option<LinkEvent> {
        let is_cut = self.network.world().is_cut(self.owner);
        let event = if is_cut { LinkEvent::Down("a simulated cut") } else { LinkEvent::Up };
        (std::mem::replace(&mut self.was_cut, is_cut) != is_cut).then_some(event)
    }
}

/// The sending end of a simulated group, from [`Host::sender`](super::Host::sender).
#[derive(Debug)]
pub struct SimSender {
    port: Port,
    max_len: usize,
}

impl SimSender {
    pub(super) fn new(network: &Network, owner: Owner, group: &str) -> Self {
        Self { port: Port::new(network, owner, group), max_len: network.world().max_len }
    }
}

impl Sender for SimSender {
    fn max_len(&self) -> usize {
        self.max_len
    }

    fn try_send(&mut self, len: usize, fill: impl FnOnce(&mut [u8])) -> Result<(), SendError> {
        if len > self.max_len {
            return Err(SendError::TooLarge { len, max: self.max_len });
        }
        let mut packet = vec![0; len];
        fill(&mut packet);
        let mut world = self.port.network.world();
        if !world.is_alive(self.port.owner) || world.is_cut(self.port.owner) {
            return Ok(());
        }
        world.multicast(&self.port.group, packet.into())
    }

    fn maintain(&mut self, _: Time) -> Option<LinkEvent> {
        self.port.maintain()
    }
}

impl World {
    fn multicast(&mut self, group: &str, packet: Arc<[u8]>) -> Result<(), SendError> {
        let Self { groups, random, hosts, .. } = self;
        let Some(group) = groups.get_mut(group) else { return Ok(()) };
        let (now, faults) = (self.clock.now(), group.faults.unwrap_or(self.faults));
        if chance(random, faults.back_pressure) {
            return Err(SendError::Full);
        }
        group.burst_left = group.burst_left.min(faults.burst.1);
        if group.burst_left == 0 && chance(random, faults.burst.0) {
            group.burst_left = faults.burst.1;
        }
        if group.burst_left > 0 {
            group.burst_left -= 1;
            return Ok(());
        }
        for member in group.members.values_mut() {
            if hosts[member.owner.host].cut.contains(&now) || chance(random, faults.loss) {
                continue;
            }
            for _ in 0..=u8::from(chance(random, faults.duplication)) {
                member.queue(now + faults.transit(random), packet.clone());
            }
        }
        Ok(())
    }

    fn member(&mut self, group: &str, number: u64) -> Option<&mut Member> {
        self.groups.get_mut(group)?.members.get_mut(&number)
    }
}

impl Member {
    fn queue(&mut self, arrives: Time, packet: Arc<[u8]>) {
        if self.queue.len() == RING {
            self.losses.ring_dry += 1;
        } else {
            let at = self.queue.partition_point(|&(other, _)| other <= arrives);
            self.queue.insert(at, (arrives, packet));
        }
    }
}

/// A receiving end of a simulated group, from [`Host::receiver`](super::Host::receiver).
#[derive(Debug)]
pub struct SimReceiver {
    port: Port,
    number: u64,
    lent: Option<Arc<[u8]>>,
}

impl SimReceiver {
    pub(super) fn new(network: &Network, owner: Owner, name: &str) -> Self {
        let mut world = network.world();
        let group = world.groups.entry(name.to_owned()).or_default();
        group.members_made += 1;
        let member = Member { owner, queue: VecDeque::new(), losses: Losses::default() };
        group.members.insert(group.members_made, member);
        Self { port: Port::new(network, owner, name), number: group.members_made, lent: None }
    }
}

impl Receiver for SimReceiver {
    fn try_recv(&mut self) -> Option<&[u8]> {
        let mut world = self.port.network.world();
        let now = world.is_running(self.port.owner).then(|| world.clock.now())?;
        let queue = &mut world.member(&self.port.group, self.number)?.queue;
        queue.front().filter(|&&(arrives, _)| arrives <= now)?;
        self.lent = queue.pop_front().map(|(_, packet)| packet);
        self.lent.as_deref()
    }

    fn maintain(&mut self, _: Time) -> Option<LinkEvent> {
        self.port.maintain()
    }

    fn losses(&self) -> Losses {
        let mut world = self.port.network.world();
        world.member(&self.port.group, self.number).map(|member| member.losses).unwrap_or_default()
    }
}

impl Drop for SimReceiver {
    fn drop(&mut self) {
        if let Some(group) = self.port.network.world().groups.get_mut(&self.port.group) {
            group.members.remove(&self.number);
        }
    }
}
