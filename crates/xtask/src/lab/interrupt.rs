//! Holds back Ctrl-C while guests run, so that they are ended and their folders removed first.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use anyhow::{Result, anyhow};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::{flag, low_level};

#[derive(Debug)]
struct Signals {
    /// How many labs are running in this process.
    labs: Mutex<usize>,
    /// True while there are none: a signal then has its usual effect at once.
    idle: Arc<AtomicBool>,
    /// The signal that is being held back, or 0.
    held: Arc<AtomicUsize>,
}

static SIGNALS: LazyLock<std::io::Result<Signals>> = LazyLock::new(|| {
    let signals =
        Signals { labs: Mutex::new(0), idle: Arc::new(true.into()), held: Arc::default() };
    for signal in [SIGINT, SIGTERM] {
        flag::register_conditional_default(signal, signals.idle.clone())?;
        flag::register_usize(signal, signals.held.clone(), signal as usize)?;
    }
    Ok(signals)
});

/// While one exists, a signal is only noted. It takes effect when the last one is dropped.
pub(super) struct Deferred(&'static Signals);

impl Deferred {
    pub(super) fn begin() -> Result<Self> {
        let signals = SIGNALS.as_ref().map_err(|error| anyhow!("cannot catch Ctrl-C: {error}"))?;
        let mut labs = signals.labs.lock().unwrap_or_else(PoisonError::into_inner);
        *labs += 1;
        signals.idle.store(false, SeqCst);
        Ok(Self(signals))
    }

    pub(super) fn is_pending(&self) -> bool {
        self.0.held.load(SeqCst) != 0
    }
}

impl Drop for Deferred {
    fn drop(&mut self) {
        let mut labs = self.0.labs.lock().unwrap_or_else(PoisonError::into_inner);
        *labs -= 1;
        if *labs == 0 {
            self.0.idle.store(true, SeqCst);
            if self.is_pending() {
                let _ = low_level::emulate_default_handler(self.0.held.load(SeqCst) as i32);
            }
        }
    }
}
