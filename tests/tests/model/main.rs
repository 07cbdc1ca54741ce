//! InfiniBand's rules and a card's faults, on the ConnectX model, since Soft-RoCE has none of them.

#![cfg(any(feature = "rdma", feature = "rdma-sys"))]

mod connections;
mod failures;
mod groups;
mod memory;

use tickwire_model::{Device, Fabric, Link, Setup};

/// Runs a test on a host with two cards, `mlx5_0` at 127.0.0.1 and `mlx5_1` at 127.0.1.1.
fn on_two_cards(link: Link, set: impl FnOnce(&mut Setup), test: impl FnOnce(&Fabric)) {
    let mut setup = Setup::new(link, 1);
    setup.hosts[0].devices.push(Device::new(link, 0, 1));
    set(&mut setup);
    tickwire_model::run(setup, test);
}

fn on_infiniband(set: impl FnOnce(&mut Setup), test: impl FnOnce(&Fabric)) {
    on_two_cards(Link::InfiniBand, set, test);
}
