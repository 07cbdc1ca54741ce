//! Takes one step of an operator's command, on the trading thread.

use super::outbox::Outbox;
use super::views;
use crate::link::Connector;
use crate::order::control::{Command, Denial, GatewayStatus, Job, Verb};
use crate::order::engine::{Engine, is_in_calendar};
use crate::order::record::Recorded;
use crate::order::risk::{AccountMode, encode_limits};
use crate::order::venue::Venue;

pub(super) fn step<V: Venue, L: Connector>(engine: &mut Engine<V, Outbox<L>>, job: &mut Job) {
    let verb = job.command.verb;
    if verb.change().is_none() {
        let (state, time_ns) = (engine.ledger.state(), engine.ledger.time_ns);
        let next = views::list(state, verb, job.cursor as usize, time_ns, &mut job.page);
        (job.cursor, job.page.is_last) = (next.unwrap_or(0) as u64, next.is_none());
    } else {
        if job.cursor == 0 {
            job.page.denial = denial(engine, &job.command)
                .or_else(|| change(engine, job).err().map(|_| Denial::JournalFailed));
        }
        // A checkpoint's cursor is the sequence that it must include.
        let written = engine.ledger.journal.files.last_checkpoint();
        job.page.is_last = written.unwrap_or(0) >= job.cursor;
    }
    let (state, files) = (engine.ledger.state(), &engine.ledger.journal.files);
    job.page.status = GatewayStatus {
        sequence: files.sequence(),
        last_checkpoint: files.last_checkpoint(),
        trading_day: state.day,
        is_halted: state.settings.tripped,
        is_venue_ready: engine.is_venue_ready(),
        held: state.sessions.held.len(),
        cancels_left: state.cancels_left,
        restricted: std::mem::take(&mut job.page.status.restricted),
    };
}

fn denial<V: Venue, L: Connector>(
    engine: &mut Engine<V, Outbox<L>>,
    command: &Command,
) -> Option<Denial> {
    let is_low = engine.ledger.journal.files.is_low();
    let state = engine.ledger.state();
    let is_known = |account| {
        state.settings.limits.find(account).is_some()
            || state.settings.mode(account) != AccountMode::Trading
    };
    match command {
        Command { account: Some(account), .. } if !is_known(account) => {
            Some(Denial::UnknownAccount)
        }
        Command { day: Some(day), .. } if *day < state.day || !is_in_calendar(*day) => {
            Some(Denial::EarlierDay)
        }
        Command { verb: Verb::Limits | Verb::Checkpoint, .. } if is_low => {
            Some(Denial::JournalFull)
        }
        _ => None,
    }
}

fn change<V: Venue, L: Connector>(engine: &mut Engine<V, Outbox<L>>, job: &mut Job) -> Recorded {
    engine.note_command(job.operator, &job.text)?;
    match job.command {
        Command { verb, account: Some(account), .. } => engine.set_mode(
            account,
            match verb {
                Verb::Resume => AccountMode::Trading,
                Verb::ReduceOnly => AccountMode::ReduceOnly,
                _ => AccountMode::Halted,
            },
        ),
        Command { day: Some(day), .. } => engine.roll_day(day),
        Command { verb: Verb::Halt, .. } => engine.set_switch(true),
        Command { verb: Verb::Resume, .. } => engine.set_switch(false),
        Command { verb: Verb::CancelAll, .. } => engine.cancel_all(),
        Command { verb: Verb::Limits, ref limits, .. } => {
            job.page.old_limits = encode_limits(&engine.ledger.state().settings.limits);
            engine.set_limits(limits)
        }
        _ => {
            job.cursor = engine.ledger.journal.files.checkpoint_soon();
            Ok(())
        }
    }
}
