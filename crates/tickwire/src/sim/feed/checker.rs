//! Holds one subscriber's events against what was really published.

use std::collections::{BTreeMap, BTreeSet};

use crate::feed::{Delivery, Message, Origin, SubscriberEvent};

/// What one run of the publisher has sent.
#[derive(Debug)]
pub(super) struct Run {
    pub(super) first: u64,
    /// Each message's key, payload type and payload.
    pub(super) messages: Vec<(u64, u16, Vec<u8>)>,
    pub(super) has_ended: bool,
}

impl Run {
    pub(super) fn next(&self) -> u64 {
        self.first + self.messages.len() as u64
    }

    fn get(&self, sequence: u64) -> Option<&(u64, u16, Vec<u8>)> {
        self.messages.get(usize::try_from(sequence.checked_sub(self.first)?).ok()?)
    }
}

/// Every run, by epoch.
pub(super) type Truth = BTreeMap<u64, Run>;
type Book = BTreeMap<(u64, u16), Vec<u8>>;
type Verdict = Result<(), String>;

fn ensure(is_so: bool, otherwise: &str) -> Verdict {
    if is_so { Ok(()) } else { Err(otherwise.to_owned()) }
}

#[derive(Debug, Default)]
pub(super) struct Checker {
    delivery: Delivery,
    keys: Option<BTreeSet<u64>>,
    /// Every epoch followed, the current one last.
    epochs: Vec<u64>,
    /// Everything below `low` is accounted for, and so is what is in `above`.
    low: u64,
    above: BTreeSet<u64>,
    newest: BTreeMap<u64, u64>,
    snapshot: Option<Book>,
    pub(super) has_ended: bool,
    /// Whether a gap has been reported since the last snapshot.
    pub(super) has_lost: bool,
    /// No gap may reach this sequence of this epoch.
    pub(super) safe_from: Option<(u64, u64)>,
}

impl Checker {
    pub(super) fn new(delivery: Delivery, keys: Option<BTreeSet<u64>>) -> Self {
        Self { delivery, keys, ..Self::default() }
    }

    /// Whether it follows this run, and has accounted for all of it.
    pub(super) fn has_caught_up(&self, epoch: u64, run: &Run) -> bool {
        self.epochs.last() == Some(&epoch) && self.first_unaccounted(run, run.next()).is_none()
    }

    fn wants(&self, key: u64) -> bool {
        self.keys.as_ref().is_none_or(|keys| keys.contains(&key))
    }

    fn first_unaccounted(&self, run: &Run, end: u64) -> Option<u64> {
        let is_filtered = |sequence| run.get(sequence).is_some_and(|sent| !self.wants(sent.0));
        (self.low..end).find(|sequence| !self.above.contains(sequence) && !is_filtered(*sequence))
    }

    /// Requires everything below `end` to have been accounted for, and nothing else in order.
    fn settle(&mut self, run: &Run, end: u64) -> Verdict {
        ensure(end >= self.low, "it repeats a sequence")?;
        if let Some(sequence) = self.first_unaccounted(run, end) {
            return Err(format!("sequence {sequence} was passed over in silence"));
        }
        self.low = end;
        self.above = self.above.split_off(&end);
        Ok(())
    }

    pub(super) fn observe(&mut self, event: &SubscriberEvent<'_>, truth: &Truth) -> Verdict {
        let Some(run) = self.epochs.last().and_then(|epoch| truth.get(epoch)) else {
            return match *event {
                SubscriberEvent::Started { epoch, first } => self.follow(epoch, first, truth),
                SubscriberEvent::Link { .. } | SubscriberEvent::RecoveryDown => Ok(()),
                _ => Err("it comes before any start".to_owned()),
            };
        };
        match *event {
            SubscriberEvent::Message(message) if message.origin == Origin::Snapshot => {
                let book = self.snapshot.as_mut().ok_or("no snapshot has started")?;
                let old =
                    book.insert((message.key, message.payload_type), message.payload.to_vec());
                ensure(old.is_none(), "the snapshot has that key twice")
            }
            SubscriberEvent::SnapshotEnded { last } => self.splice(run, last + 1),
            SubscriberEvent::SnapshotFailed => {
                self.snapshot = None;
                Ok(())
            }
            SubscriberEvent::Message(_)
            | SubscriberEvent::Gap { .. }
            | SubscriberEvent::Ended { .. }
            | SubscriberEvent::Restarted { .. }
            | SubscriberEvent::SnapshotStarted { .. }
                if self.snapshot.is_some() =>
            {
                Err("it interrupts a snapshot".to_owned())
            }
            SubscriberEvent::SnapshotStarted { .. } => {
                self.snapshot = Some(Book::new());
                Ok(())
            }
            SubscriberEvent::Message(message) => self.deliver(run, &message),
            SubscriberEvent::Gap { first, count } => self.lose(run, first, first + count),
            SubscriberEvent::Ended { last } => {
                ensure(run.has_ended && last + 1 == run.next(), "the run did not end there")?;
                ensure(!std::mem::replace(&mut self.has_ended, true), "it had already ended")?;
                self.settle(run, last + 1)
            }
            SubscriberEvent::Restarted { epoch, unknown_from } => {
                ensure(unknown_from.is_none() == self.has_ended, "it misstates the old run's end")?;
                self.settle(run, unknown_from.unwrap_or(self.low))?;
                ensure(self.above.is_empty(), "it calls a delivered message unknown")?;
                self.follow(epoch, 1, truth)
            }
            SubscriberEvent::Started { .. } => Err("it had already started".to_owned()),
            _ => Ok(()),
        }
    }

    fn follow(&mut self, epoch: u64, first: u64, truth: &Truth) -> Verdict {
        ensure(truth.contains_key(&epoch) && !self.epochs.contains(&epoch), "that run was left")?;
        self.epochs.push(epoch);
        (self.low, self.has_ended) = (first, false);
        self.newest.clear();
        Ok(())
    }

    fn deliver(&mut self, run: &Run, message: &Message<'_>) -> Verdict {
        let Message { sequence, key, payload_type, payload, .. } = *message;
        let sent =
            run.get(sequence).map(|(key, payload_type, data)| (*key, *payload_type, &data[..]));
        ensure(sent == Some((key, payload_type, payload)), "that is not what was published")?;
        ensure(self.wants(key), "its key was not asked for")?;
        let newest = self.newest.entry(key).or_default();
        ensure(message.is_superseded == (*newest > sequence), "`is_superseded` is wrong")?;
        *newest = sequence.max(*newest);
        ensure(sequence >= self.low && self.above.insert(sequence), "it repeats a sequence")?;
        if self.delivery == Delivery::InOrder { self.settle(run, sequence + 1) } else { Ok(()) }
    }

    fn lose(&mut self, run: &Run, first: u64, end: u64) -> Verdict {
        ensure(first < end && end <= run.next(), "that range was never published")?;
        let safe = self.safe_from.filter(|(epoch, _)| self.epochs.last() == Some(epoch));
        ensure(safe.is_none_or(|(_, from)| end <= from), "nothing should have been lost")?;
        self.settle(run, first)?;
        ensure(self.above.range(..end).next().is_none(), "it covers a delivered message")?;
        (self.low, self.has_lost) = (end, true);
        Ok(())
    }

    fn splice(&mut self, run: &Run, next: u64) -> Verdict {
        let book = self.snapshot.take().ok_or("no snapshot has started")?;
        let reached = self.above.last().map_or(self.low, |last| last + 1);
        ensure(
            (reached..=run.next()).contains(&next),
            "the snapshot is at an impossible sequence",
        )?;
        let covered = run.messages.iter().take(next.saturating_sub(run.first) as usize);
        let wanted = covered.filter(|sent| self.wants(sent.0));
        let expected: Book =
            wanted.map(|(key, kind, data)| ((*key, *kind), data.clone())).collect();
        ensure(book == expected, "the snapshot is not the last message of each key")?;
        (self.low, self.has_lost) = (next, false);
        self.above.clear();
        Ok(())
    }
}
