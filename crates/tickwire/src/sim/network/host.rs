//! A simulated process: the links that it makes, and the ways in which it can fail.

use std::time::Duration;

use super::{Network, SimConnector, SimReceiver, SimSender, World};
use crate::clock::Time;
use crate::link::Disconnect;

#[derive(Debug, Default)]
pub(super) struct State {
    /// How many times it has been killed.
    life: u64,
    /// The latest cut.
    pub(super) cut: std::ops::Range<Time>,
    stalled_until: Time,
}

/// One life of one host. A link works only as long as the life that made it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Owner {
    pub(super) host: usize,
    life: u64,
}

impl World {
    pub(super) fn is_alive(&self, owner: Owner) -> bool {
        self.hosts[owner.host].life == owner.life
    }

    pub(super) fn is_running(&self, owner: Owner) -> bool {
        self.is_alive(owner) && self.clock.now() >= self.hosts[owner.host].stalled_until
    }

    pub(super) fn is_cut(&self, owner: Owner) -> bool {
        self.hosts[owner.host].cut.contains(&self.clock.now())
    }
}

/// A process on a [`Network`]. Give its links to a builder's `over`.
#[derive(Clone, Debug)]
pub struct Host {
    network: Network,
    index: usize,
}

impl Host {
    pub(super) fn add_to(network: &Network) -> Self {
        let mut world = network.world();
        world.hosts.push(State::default());
        Self { network: network.clone(), index: world.hosts.len() - 1 }
    }

    fn owner(&self) -> Owner {
        Owner { host: self.index, life: self.network.world().hosts[self.index].life }
    }

    /// A link that sends to every receiver of `group`.
    pub fn sender(&self, group: &str) -> SimSender {
        SimSender::new(&self.network, self.owner(), group)
    }

    /// A link that gets what is sent to `group` from now on. It queues at most 1,024 packets.
    pub fn receiver(&self, group: &str) -> SimReceiver {
        SimReceiver::new(&self.network, self.owner(), group)
    }

    /// Accepts connections at `name`, in place of any earlier listener there.
    pub fn listen(&self, name: &str) -> SimConnector {
        SimConnector::listen(&self.network, self.owner(), name)
    }

    /// Connects to `name`, trying every 10 ms until something listens there.
    pub fn dial(&self, name: &str) -> SimConnector {
        SimConnector::dial(&self.network, self.owner(), name)
    }

    /// Cuts the host off for `duration` from now. Its packets are lost, and its connections carry
    /// nothing meanwhile. They fail once a cut has lasted 500 ms. Zero ends a cut.
    pub fn cut(&self, duration: Duration) {
        let mut world = self.network.world();
        world.fail_cut_pipes();
        let now = world.clock.now();
        let cut = &mut world.hosts[self.index].cut;
        *cut = if cut.contains(&now) { cut.start } else { now }..now + duration;
    }

    /// Freezes the host for `duration` from now: its links give it nothing, and its queues fill.
    /// Do not poll its endpoints while it [`is_stalled`](Self::is_stalled). Zero ends a stall.
    pub fn stall(&self, duration: Duration) {
        let mut world = self.network.world();
        world.hosts[self.index].stalled_until = world.clock.now() + duration;
    }

    /// Whether a stall is going on.
    pub fn is_stalled(&self) -> bool {
        let owner = self.owner();
        !self.network.world().is_running(owner)
    }

    /// Fails all the host's connections now. Of the messages on their way, only the first few
    /// arrive, or none.
    pub fn break_connections(&self) {
        self.network.world().fail_pipes_of(self.index, Disconnect::Fabric("a simulated failure"));
    }

    /// Kills the process. Its links never send or receive again, and its connections end as in
    /// [`break_connections`](Self::break_connections). Links made later belong to its restart.
    pub fn kill(&self) {
        let mut world = self.network.world();
        world.fail_pipes_of(self.index, Disconnect::Closed);
        let state = &mut world.hosts[self.index];
        (state.life, state.stalled_until) = (state.life + 1, Time::ZERO);
    }
}
