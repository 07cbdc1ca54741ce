//! The feed over many seeds, and the checker against planted bugs.

use std::collections::BTreeMap;

use super::*;
use crate::feed::Origin;
use crate::feed::planted::{PLANTED, Site};

/// `TICKWIRE_SEEDS=FIRST..END` runs other seeds.
fn seeds() -> std::ops::Range<u64> {
    let Ok(text) = std::env::var("TICKWIRE_SEEDS") else { return 0..1000 };
    let (first, end) = text.split_once("..").expect("FIRST..END");
    first.parse().unwrap()..end.parse().unwrap()
}

fn kind(event: SubscriberEvent<'_>) -> &'static str {
    match event {
        SubscriberEvent::Message(message) if message.is_superseded => "superseded",
        SubscriberEvent::Message(message) if message.sequence > 1 << 32 => "past 2^32",
        SubscriberEvent::Message(message) if message.payload.len() > 1024 => "split",
        SubscriberEvent::Message(message) if message.origin == Origin::Repair => "repaired",
        SubscriberEvent::Gap { .. } => "gap",
        SubscriberEvent::Restarted { first: 2.., .. } => "return",
        SubscriberEvent::Restarted { unknown_from: None, .. } => "handover",
        SubscriberEvent::Restarted { .. } => "restart",
        SubscriberEvent::TwoPublishers => "two publishers",
        SubscriberEvent::Refused { .. } => "refusal",
        SubscriberEvent::Stale { .. } => "stale",
        SubscriberEvent::LineSilent { .. } => "silent line",
        SubscriberEvent::SnapshotEnded { .. } => "snapshot",
        SubscriberEvent::SnapshotFailed => "failed snapshot",
        SubscriberEvent::RecoveryDown => "recovery down",
        _ => "other",
    }
}

#[test]
fn a_thousand_seeds_keep_the_rule_and_account_for_each_sequence_once() {
    let mut seen = BTreeMap::<_, u64>::new();
    for seed in seeds() {
        let outcome =
            FeedScenario::new(seed).run(|_, event| *seen.entry(kind(event)).or_default() += 1);
        outcome.unwrap_or_else(|violation| panic!("{violation}"));
    }
    let is_varied = seen.len() == 16 && seen.values().all(|&count| count >= 20);
    assert!(is_varied || seeds().count() < 1000, "the seeds have grown tame: {seen:?}");
}

fn with_archive(
    seed: u64,
    handler: impl FnMut(usize, SubscriberEvent<'_>),
) -> Result<(), FeedViolation> {
    let folder = tempfile::tempdir().unwrap();
    FeedScenario::new(seed).archive(folder.path()).run(handler)
}

#[test]
fn a_thousand_seeds_keep_the_rule_with_an_archive_that_crashes() {
    let mut seen = BTreeMap::<_, u64>::new();
    for seed in seeds() {
        let mut was_archived = BTreeMap::new();
        let outcome = with_archive(seed, |number, event| {
            let before = was_archived.get(&number) == Some(&true);
            let kind = match event {
                SubscriberEvent::Message(message) => {
                    let is_archived = message.origin == Origin::Archive;
                    was_archived.insert(number, is_archived);
                    match (before, is_archived) {
                        (_, true) if message.payload.len() > 1024 => "long",
                        (true, false) => "joined the live feed",
                        (false, true) => "went to the archive",
                        _ => return,
                    }
                }
                SubscriberEvent::Started { first: 2.., .. } => "began part-way",
                SubscriberEvent::RunMissed { .. } => "missed a run",
                SubscriberEvent::Gap { .. } if before => "gap",
                SubscriberEvent::Restarted { .. } if before => "earlier run",
                SubscriberEvent::Refused { .. } if before => "refusal",
                SubscriberEvent::Ended { .. } if before => "end",
                _ => return,
            };
            *seen.entry(kind).or_default() += 1;
        });
        outcome.unwrap_or_else(|violation| panic!("{violation}"));
    }
    let is_varied = seen.len() == 9 && seen.values().all(|&count| count >= 20);
    assert!(is_varied || seeds().count() < 1000, "the seeds have grown tame: {seen:?}");
}

#[test]
fn the_checker_catches_a_planted_hole_between_the_archive_and_the_live_feed() {
    PLANTED.set(Some(Site::Merge));
    let mut failures = (0..20).filter_map(|seed| with_archive(seed, |_, _| {}).err());
    assert!(failures.any(|it| it.problem.contains("was passed over in silence")));
    PLANTED.set(None);
}

#[test]
fn a_team_can_run_its_own_payloads_and_options() {
    let scenario = |seed, len| {
        let scenario = FeedScenario::new(seed).start(Start::Snapshot).delivery(Delivery::InOrder);
        scenario.payloads(move |sequence, payload| {
            payload.resize(len, sequence as u8);
            Tag::new(999, sequence)
        })
    };
    let mut messages = 0;
    for seed in 0..20 {
        let handler = |_, event: SubscriberEvent<'_>| {
            if let SubscriberEvent::Message(message) = event {
                assert_eq!((message.payload_type, message.payload.len()), (999, 4096));
                messages += 1;
            }
        };
        assert_eq!(scenario(seed, 4096).run(handler), Ok(()));
    }
    assert!(messages > 5000);
    assert!(scenario(0, 4097).run(|_, _| {}).unwrap_err().problem.contains("keep to 4096"));
}

#[test]
fn a_seed_repeats_its_events() {
    let events = |seed| {
        let mut events = vec![];
        FeedScenario::new(seed)
            .run(|number, event| events.push(format!("{number} {event:?}")))
            .unwrap();
        events
    };
    assert!(events(5) == events(5) && events(5) != events(6));
}

#[test]
fn the_checker_catches_each_planted_bug_and_names_a_seed_that_repeats_it() {
    for (site, complaint) in [
        (Site::HoleSplit, "was passed over in silence"),
        (Site::Splice, "was passed over in silence"),
        (Site::Health, "shows no fault, but"),
    ] {
        let run = |seed| FeedScenario::new(seed).run(|_, _| {});
        PLANTED.set(Some(site));
        let caught =
            (0..20).find_map(|seed| run(seed).err().filter(|it| it.problem.contains(complaint)));
        let caught = caught.expect(complaint);
        assert!(caught.to_string().contains(&format!("FeedScenario::new({})", caught.seed)));
        assert_eq!(run(caught.seed).as_ref(), Err(&caught));
        PLANTED.set(None);
        assert_eq!(run(caught.seed), Ok(()));
    }
}
