//! `gateway --fix` in front of QuickFIX's own `ordermatch` and `executor`.

mod cutter;
mod netns;
#[path = "../../../tickwire-fix/tests/scripted/peer.rs"]
mod peer;
#[allow(dead_code, reason = "these tests need only some of it")]
#[path = "../files/program.rs"]
mod program;
mod strategy;
