//! The fabric library through its public API.

mod accept;
mod doctor;
mod folder;
mod plan;
mod samples;

use tickwire_fabric::Check;

const PLAN: &str = include_str!("../stored/plan.toml");

/// The one check of this name at this place.
#[track_caller]
fn find<'a>(checks: &'a [Check], name: &str, device: Option<&str>) -> &'a Check {
    let is_it = |check: &&Check| check.name == name && check.device.as_deref() == device;
    match checks.iter().filter(is_it).collect::<Vec<_>>()[..] {
        [check] => check,
        _ => panic!("not one {name} at {device:?} in {checks:#?}"),
    }
}
