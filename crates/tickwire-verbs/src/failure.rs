//! A failed completion in words.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use crate::sys::ibv_wc_status as Status;

/// How many different texts are kept. Any further kind of failure is described without its codes.
const TEXT_LIMIT: usize = 1024;

macro_rules! meanings {
    ($status:expr, $($name:ident => $meaning:expr,)*) => {
        match $status {
            $(Status::$name => (stringify!($name), $meaning),)*
            _ => ("another status", "the card reported an error"),
        }
    };
}

/// What happened, then the status and the vendor's code, which the vendor's support asks for.
///
/// Each text is made once and kept for good, so that the events that carry it can be `Copy`.
#[cold]
pub(crate) fn describe(status: Status::Type, vendor_err: u32) -> &'static str {
    static TEXTS: Mutex<BTreeMap<(Status::Type, u32), &str>> = Mutex::new(BTreeMap::new());
    let (name, meaning) = meanings! { status,
        IBV_WC_RETRY_EXC_ERR =>
            "retries ran out: the peer is gone, the link is cut, or the partition does not reach it",
        IBV_WC_RNR_RETRY_EXC_ERR => "the peer had no receive posted",
        IBV_WC_WR_FLUSH_ERR => "the queue pair went into the error state",
        IBV_WC_LOC_LEN_ERR => "a message was larger than its buffer or the MTU",
        IBV_WC_LOC_QP_OP_ERR => "the card could not carry out a request",
        IBV_WC_LOC_PROT_ERR => "the card could not reach a buffer",
        IBV_WC_LOC_ACCESS_ERR => "the peer tried to reach this host's memory",
        IBV_WC_MW_BIND_ERR => "the card could not bind a memory window",
        IBV_WC_BAD_RESP_ERR => "the peer's card gave an answer that made no sense",
        IBV_WC_REM_INV_REQ_ERR => "the peer's card refused a message",
        IBV_WC_REM_ACCESS_ERR => "the peer's card could not reach a buffer",
        IBV_WC_REM_OP_ERR => "the peer's card failed",
        IBV_WC_REM_ABORT_ERR => "the peer's card abandoned a message",
        IBV_WC_RESP_TIMEOUT_ERR => "the peer's card did not answer in time",
        IBV_WC_FATAL_ERR => "the card reported a fatal error",
        IBV_WC_GENERAL_ERR => "the card reported an error",
    };
    let mut texts = TEXTS.lock().unwrap_or_else(PoisonError::into_inner);
    if texts.len() >= TEXT_LIMIT {
        return texts.get(&(status, vendor_err)).copied().unwrap_or(meaning);
    }
    let text = || &*format!("{meaning} ({name}, vendor_err {vendor_err:#04x})").leak();
    texts.entry((status, vendor_err)).or_insert_with(text)
}
