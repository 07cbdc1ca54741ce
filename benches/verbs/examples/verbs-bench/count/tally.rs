//! Turns a trace into figures for one message.

use std::fmt;

use anyhow::{Context, Result};

use super::stepper::{REGISTER, code_at, mark_at};

/// The marks: before a call that sends, before a call that polls, and at the start of a callback.
pub(super) const SEND: u8 = 1;
pub(super) const POLL: u8 = 2;
pub(super) const CALLBACK: u8 = 3;

/// The first messages of a trace are passed over, since timers that were due run with them.
pub(super) const SKIPPED: usize = 8;
/// A whole number of the cycles in which sends are signalled and receives are posted again.
pub(super) const COUNTED: usize = if cfg!(test) { 128 } else { 256 };

#[derive(Clone, Copy, Debug)]
pub(super) struct Tally {
    /// The mean, with each message's share of signalling and of posting receives.
    pub(super) instructions: f64,
    pub(super) locked: f64,
    /// The median from the call that sends to its first store to the card.
    pub(super) to_doorbell: u32,
    /// The median from the call that finds a completion to the callback.
    pub(super) to_callback: u32,
}

fn mark(address: u64) -> Option<u8> {
    (address != REGISTER).then(|| mark_at(address))?
}

/// Whether an entry of a trace is an instruction of the program's own.
pub(super) fn is_instruction(address: u64) -> bool {
    address != REGISTER && mark_at(address).is_none()
}

/// The part of a trace that holds the counted messages.
pub(super) fn counted(trace: &[u64]) -> Result<&[u64]> {
    let mut sends = (0..trace.len()).filter(|&index| mark(trace[index]) == Some(SEND));
    let (start, end) =
        sends.nth(SKIPPED).zip(sends.nth(COUNTED - 1)).context("the trace is short")?;
    Ok(&trace[start..end])
}

/// An instruction is locked by its prefix, or by being an exchange with memory.
fn is_locked(mut code: impl Iterator<Item = u8>) -> bool {
    match code.find(|byte| !matches!(byte, 0x26 | 0x2e | 0x36 | 0x3e | 0x40..=0x4f | 0x64..=0x67)) {
        Some(0xf0) => true,
        Some(0x86 | 0x87) => code.next().is_some_and(|operand| operand < 0xc0),
        _ => false,
    }
}

/// The median count of instructions from each `start` mark to the next entry that `is_end` picks.
fn median_span(trace: &[u64], start: u8, is_end: impl Fn(u64) -> bool) -> Result<u32> {
    let starts = (0..trace.len()).filter(|&index| mark(trace[index]) == Some(start));
    let spans = starts.map(|index| trace[index..].iter().take_while(|&&it| !is_end(it)));
    let mut spans: Vec<_> =
        spans.map(|span| span.filter(|&&it| is_instruction(it)).count()).collect();
    spans.sort_unstable();
    Ok(*spans.get(spans.len() / 2).context("the trace has no marks")? as u32)
}

impl Tally {
    pub(super) fn of(trace: &[u64]) -> Result<Self> {
        let trace = counted(trace)?;
        let instructions = || trace.iter().filter(|&&address| is_instruction(address));
        let mean = |count: usize| (count as f64 / COUNTED as f64 * 100.0).round() / 100.0;
        Ok(Self {
            instructions: mean(instructions().count()),
            locked: mean(instructions().filter(|&&address| is_locked(code_at(address))).count()),
            to_doorbell: median_span(trace, SEND, |address| address == REGISTER)?,
            to_callback: median_span(trace, POLL, |address| mark(address) == Some(CALLBACK))?,
        })
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { instructions, locked, to_doorbell, to_callback } = self;
        write!(
            f,
            "{instructions:6.1} instructions, {locked:.2} locked; \
             call to doorbell {to_doorbell:3}, completion to callback {to_callback:3}"
        )
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_lock_prefix_and_an_exchange_with_memory_are_locked() {
        let is_locked = |code: &[u8]| super::is_locked(code.iter().copied());
        assert!(is_locked(&[0xf0, 0xff, 0x0f]), "lock dec [rdi]");
        assert!(is_locked(&[0x48, 0x87, 0x07]), "xchg [rdi], rax");
        assert!(!is_locked(&[0x48, 0x87, 0xc7]), "xchg rdi, rax");
        assert!(!is_locked(&[0x48, 0x89, 0xf0]), "mov rax, rsi");
    }
}
