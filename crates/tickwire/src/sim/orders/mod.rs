//! Crashes a gateway and its clients at every step of a seeded day's trading, and checks what each
//! side believes against an exchange that never crashes.

mod exchange;
mod strategy;
mod world;

use std::panic::catch_unwind;

use world::{Crash, World};

const SEEDS: u64 = 1000;

/// Runs a seed with no crash, and then again for each record that the gateway wrote and each step
/// in which a client did something, crashing there. Returns how many runs that was.
fn crash_at_every_step(seed: u64) -> u64 {
    let run = |crash| {
        catch_unwind(|| World::run(seed, crash))
            .unwrap_or_else(|_| panic!("TICKWIRE_SEED={seed} repeats this failure, at {crash:?}"))
    };
    let extent = run(Crash::None);
    for record in 0..extent.records {
        run(match (seed + record) % 6 {
            0 => Crash::PowerLoss { record },
            draw => Crash::Gateway { record, commits: draw % 2 == 0 },
        });
    }
    for step in 0..extent.client_steps {
        run(Crash::Client { step });
    }
    1 + extent.records + extent.client_steps
}

fn run_seeds(half: u64) {
    if let Ok(seed) = std::env::var("TICKWIRE_SEED") {
        crash_at_every_step(seed.parse().expect("TICKWIRE_SEED is a number"));
        return;
    }
    let runs: u64 = (half * SEEDS / 2..(half + 1) * SEEDS / 2).map(crash_at_every_step).sum();
    println!("{runs} runs");
    assert!(runs > 20 * SEEDS / 2, "the scenarios are too short to show much");
}

#[test]
fn every_outcome_is_true_wherever_either_side_crashes_in_the_first_500_seeds() {
    run_seeds(0);
}

#[test]
fn every_outcome_is_true_wherever_either_side_crashes_in_the_last_500_seeds() {
    run_seeds(1);
}

#[test]
fn the_checks_catch_a_gateway_that_loses_records_and_does_not_know() {
    let mut complaints = (0..1000).filter_map(|seed| {
        let crash = Crash::Forgetful { record: 5 + seed % 10 };
        catch_unwind(|| World::run(seed, crash)).err()?.downcast::<String>().ok()
    });
    assert!(complaints.any(|text| text.contains("NotApplied is untrue")));
}
