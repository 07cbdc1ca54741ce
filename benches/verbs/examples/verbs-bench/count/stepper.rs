//! Records each instruction that this thread runs, by the processor's trap flag.
//!
//! Signal handlers run with the flag clear, so the model's work is not recorded. Stepping is
//! thousands of times slower than running, and timers would fire for every message. So the
//! time-stamp counter is made to stand almost still, while the code that reads it is counted.

#![allow(unsafe_code)]

use std::arch::asm;
use std::ffi::{c_int, c_void};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use anyhow::{Result, ensure};
use libc::{REG_RAX, REG_RDX, REG_RIP, siginfo_t, ucontext_t};

/// In a trace, this follows the address of an instruction that reached one of the card's registers.
pub(super) const REGISTER: u64 = 0;

const MOST_STEPS: usize = 1 << 22;
static TRACE: [AtomicU64; MOST_STEPS] = [const { AtomicU64::new(0) }; MOST_STEPS];
static STEPS: AtomicUsize = AtomicUsize::new(0);
static TICKS: AtomicU64 = AtomicU64::new(0);
static MODELS_HANDLER: AtomicUsize = AtomicUsize::new(0);

type Handler = unsafe extern "C" fn(c_int, *mut siginfo_t, *mut c_void);

/// Leaves a `nop` that names a place in the trace, and is not counted.
#[inline(always)]
pub(super) fn mark<const KIND: u8>() {
    // SAFETY: it is a `nop` whose displacement is "tw", then the kind.
    unsafe {
        asm!(".byte 0x0f, 0x1f, 0x80, 0x74, 0x77, {}, 0", const KIND, options(nostack, preserves_flags))
    };
}

/// The kind of the mark at an address from a trace, if there is one.
pub(super) fn mark_at(address: u64) -> Option<u8> {
    let mut code = code_at(address);
    code.by_ref().take(5).eq([0x0f, 0x1f, 0x80, 0x74, 0x77]).then(|| code.next())?
}

/// The bytes from an address in a trace. Take no more than the instruction has.
pub(super) fn code_at(address: u64) -> impl Iterator<Item = u8> {
    // SAFETY: the processor has fetched this instruction, and no library is unloaded.
    (address..).map(|address| unsafe { (address as *const u8).read() })
}

/// The address of each instruction that `work` runs, in order.
pub(super) fn trace(work: impl FnOnce() -> Result<()>) -> Result<Vec<u64>> {
    STEPS.store(0, Relaxed);
    // SAFETY: the handlers have the right type, and the trap flag only raises the signal that one takes.
    let outcome = unsafe {
        TICKS.store(std::arch::x86_64::_rdtsc(), Relaxed);
        handle(libc::SIGTRAP, on_step as *const () as usize);
        MODELS_HANDLER.store(handle(libc::SIGSEGV, on_fault as *const () as usize), Relaxed);
        asm!("pushfq", "or qword ptr [rsp], 0x100", "popfq");
        let outcome = work();
        asm!("pushfq", "and qword ptr [rsp], -0x101", "popfq");
        handle(libc::SIGSEGV, MODELS_HANDLER.load(Relaxed));
        outcome
    };
    let steps = outcome.map(|()| STEPS.load(Relaxed))?;
    ensure!(steps < MOST_STEPS, "the loop ran more than {MOST_STEPS} instructions");
    Ok(TRACE[..steps].iter().map(|address| address.load(Relaxed)).collect())
}

/// Returns the previous handler.
///
/// # Safety
/// `handler` is a [`Handler`].
unsafe fn handle(signal: c_int, handler: usize) -> usize {
    // SAFETY: zeroes are a valid `sigaction`.
    unsafe {
        let [mut action, mut previous] = std::mem::zeroed::<[libc::sigaction; 2]>();
        (action.sa_sigaction, action.sa_flags) = (handler, libc::SA_SIGINFO);
        libc::sigaction(signal, &action, &mut previous);
        previous.sa_sigaction
    }
}

fn record(address: u64) {
    if let Some(place) = TRACE.get(STEPS.load(Relaxed)) {
        place.store(address, Relaxed);
        STEPS.fetch_add(1, Relaxed);
    }
}

unsafe extern "C" fn on_step(_: c_int, _: *mut siginfo_t, context: *mut c_void) {
    const RDTSC: [u8; 2] = [0x0f, 0x31];
    const RDTSCP: [u8; 3] = [0x0f, 0x01, 0xf9];
    // SAFETY: the kernel passes the interrupted thread's registers.
    let registers = unsafe { &mut (*context.cast::<ucontext_t>()).uc_mcontext.gregs };
    let last = STEPS.load(Relaxed).checked_sub(1).map(|index| TRACE[index].load(Relaxed));
    if last.is_some_and(|it| code_at(it).take(2).eq(RDTSC) || code_at(it).take(3).eq(RDTSCP)) {
        let ticks = TICKS.fetch_add(16, Relaxed) as i64;
        (registers[REG_RDX as usize], registers[REG_RAX as usize]) =
            (ticks >> 32, ticks & 0xffff_ffff);
    }
    // A string instruction traps for each repeat, and counts once.
    let next = registers[REG_RIP as usize] as u64;
    if last != Some(next) {
        record(next);
    }
}

/// The model carries out the instruction and passes over it, so no trap announces the next.
unsafe extern "C" fn on_fault(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    // SAFETY: a queue pair is open, so the previous handler is the model's.
    unsafe {
        std::mem::transmute::<usize, Handler>(MODELS_HANDLER.load(Relaxed))(signal, info, context);
        let registers = &(*context.cast::<ucontext_t>()).uc_mcontext.gregs;
        // Other threads read the card's clock, and are not being stepped.
        if registers[libc::REG_EFL as usize] & 0x100 != 0 {
            record(REGISTER);
            record(registers[REG_RIP as usize] as u64);
        }
    }
}
