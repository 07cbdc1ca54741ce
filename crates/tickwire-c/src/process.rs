//! What belongs to the process or the thread: the version, the log, the clock and pinning.

use std::ffi::{c_char, c_void};
use std::io;

use tickwire::clock::Clock;

use crate::boundary::{call, fail, given, tw_status, tw_text};

/// The library's version, such as "0.1.0".
#[unsafe(no_mangle)]
pub extern "C" fn tw_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

/// Takes one line of the log, which starts with its level and has no line break at its end.
pub type tw_log_handler = Option<extern "C" fn(context: *mut c_void, line: tw_text)>;

#[derive(Clone, Copy)]
struct Log {
    handler: extern "C" fn(*mut c_void, tw_text),
    context: *mut c_void,
}

// SAFETY: `tw_set_log` asks for a handler and a context that any thread may use.
unsafe impl Send for Log {}
// SAFETY: as for `Send`.
unsafe impl Sync for Log {}

impl io::Write for Log {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        (self.handler)(self.context, tw_text::lend(String::from_utf8_lossy(line).trim()));
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Sends the log of set-up and faults to `handler`, from any thread, for the rest of the process.
/// It can be called once. Until then nothing is logged.
#[unsafe(no_mangle)]
pub extern "C" fn tw_set_log(handler: tw_log_handler, context: *mut c_void) -> tw_status {
    call(|| {
        let log = Log { handler: given(handler, "handler")?, context };
        let lines = tracing_subscriber::fmt().without_time().with_writer(move || log).finish();
        tracing::subscriber::set_global_default(lines)
            .map_err(|_| fail(tw_status::TW_IN_USE, "the log has a handler already"))
    })
}

/// The time in nanoseconds since 1970 in UTC, on the clock that stamps messages.
/// The first call in a process takes 2 ms.
#[unsafe(no_mangle)]
pub extern "C" fn tw_now_ns() -> i64 {
    thread_local!(static CLOCK: Clock = Clock::new());
    let now = |clock: &Clock| clock.timestamp(clock.now()).as_nanos();
    // A thread that is ending may have dropped its clock already.
    CLOCK.try_with(now).unwrap_or_else(|_| now(&Clock::new()))
}

/// Pins the calling thread to a core. The library's own threads then keep off that core.
#[unsafe(no_mangle)]
pub extern "C" fn tw_pin(core: usize) -> tw_status {
    call(|| Ok(tickwire::thread::pin(core)?))
}
