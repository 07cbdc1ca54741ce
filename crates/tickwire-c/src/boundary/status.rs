//! Errors as stable codes, with the whole message kept for the calling thread.

use std::any::Any;
use std::cell::RefCell;
use std::ffi::c_char;
use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};

use tickwire::market::MarketError;
use tickwire::order::OrderError;
use tickwire::{Error, SendError};

use super::text::Text;

/// How a call ended. `tw_last_error` has the message of any status but `TW_OK`.
/// A code never changes its meaning, and a later release may add some.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum tw_status {
    /// It succeeded.
    TW_OK = 0,
    /// Nothing was sent, because there is no room: poll, then try again.
    TW_FULL = 1,
    /// Nothing was sent, because there is no connection or the feed has ended.
    TW_CLOSED = 2,
    /// Nothing was sent, because a feed that guards the session is not fit to trade on.
    TW_GUARDED = 3,
    /// Nothing was sent, because the message is above the endpoint's limit.
    TW_TOO_LARGE = 4,
    /// There is no such counter, order or saved key.
    TW_NOT_FOUND = 5,
    /// A null pointer, a bad length or size, an unknown code, or a name or price that is not valid.
    TW_INVALID = 6,
    /// The handle's own callback made a call that has to wait until the callback has returned.
    TW_BUSY = 7,
    /// A bug in the library stopped the call. The handle can only be freed.
    TW_PANIC = 8,
    /// The URL is malformed.
    TW_ENDPOINT = 9,
    /// An option is outside its limits.
    TW_OPTION = 10,
    /// Nothing answers at the endpoint yet, or it has no room for another client.
    TW_UNREACHABLE = 11,
    /// A running process has the endpoint or the journal.
    TW_IN_USE = 12,
    /// The peer speaks another protocol, or another version of this one.
    TW_PROTOCOL = 13,
    /// A connection ended.
    TW_DISCONNECTED = 14,
    /// The operating system refused a step.
    TW_IO = 15,
    /// A fault of an RDMA endpoint.
    TW_RDMA = 16,
    /// A fault of a feed.
    TW_FEED = 17,
    /// A login was refused, or a key is missing or bad.
    TW_LOGIN = 18,
    /// Another client has logged in as this session. The handle can only be freed.
    TW_FENCED = 19,
    /// The journal is missing, damaged or of a newer version, or cannot be written.
    TW_JOURNAL = 20,
    /// The file of limits cannot be used.
    TW_LIMITS = 21,
    /// Any other failure.
    TW_FAILED = 22,
}

use tw_status::*;

thread_local! {
    static LAST_ERROR: RefCell<Text<4096>> = const { RefCell::new(Text::EMPTY) };
}

/// The message of the calling thread's last failed call. It lasts until that thread's next failure.
#[unsafe(no_mangle)]
pub extern "C" fn tw_last_error() -> *const c_char {
    LAST_ERROR.with_borrow(Text::as_ptr)
}

pub(crate) fn last_error() -> String {
    LAST_ERROR.with_borrow(|text| text.as_str().to_owned())
}

/// A failure whose message has been kept for `tw_last_error`.
#[derive(Debug)]
pub(crate) struct Failed(pub(crate) tw_status);

#[cold]
pub(crate) fn fail(status: tw_status, message: impl Display) -> Failed {
    LAST_ERROR.with_borrow_mut(|text| text.set(message));
    Failed(status)
}

#[cold]
pub(crate) fn invalid(message: impl Display) -> Failed {
    fail(TW_INVALID, message)
}

/// Runs the body of a function that C has called. A panic stops here.
#[inline(always)]
pub(crate) fn call(body: impl FnOnce() -> Result<(), Failed>) -> tw_status {
    match catch_unwind(AssertUnwindSafe(body)) {
        Ok(Ok(())) => TW_OK,
        Ok(Err(Failed(status))) => status,
        Err(panic) => panicked(panic),
    }
}

#[cold]
fn panicked(panic: Box<dyn Any + Send>) -> tw_status {
    let message = panic.downcast_ref::<String>().map(String::as_str);
    let message = message.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no message");
    fail(TW_PANIC, format_args!("Tickwire has a bug, so free this handle: {message}")).0
}

impl From<SendError> for Failed {
    #[cold]
    fn from(error: SendError) -> Self {
        let status = match error {
            SendError::Full => TW_FULL,
            SendError::Closed => TW_CLOSED,
            SendError::Guarded(_) => TW_GUARDED,
            SendError::TooLarge { .. } => TW_TOO_LARGE,
            _ => TW_FAILED,
        };
        fail(status, error)
    }
}

impl From<MarketError> for Failed {
    #[cold]
    fn from(error: MarketError) -> Self {
        invalid(error)
    }
}

impl From<Error> for Failed {
    #[cold]
    fn from(error: Error) -> Self {
        let status = match &error {
            Error::Send(error) => return Self::from(*error),
            Error::Market(_) => TW_INVALID,
            Error::Endpoint { .. } => TW_ENDPOINT,
            Error::Option { .. } => TW_OPTION,
            Error::Unreachable { .. } => TW_UNREACHABLE,
            Error::InUse { .. } => TW_IN_USE,
            Error::NotTickwire { .. } | Error::WireVersion { .. } => TW_PROTOCOL,
            Error::Disconnected(_) => TW_DISCONNECTED,
            Error::Io { .. } => TW_IO,
            Error::Rdma(_) => TW_RDMA,
            Error::Feed(_) => TW_FEED,
            Error::Order(error) => status_of(error),
            _ => TW_FAILED,
        };
        fail(status, error)
    }
}

fn status_of(error: &OrderError) -> tw_status {
    use OrderError as E;
    match error {
        E::ServerFull { .. } | E::NoAnswer { .. } => TW_UNREACHABLE,
        E::LoginRefused { .. } | E::NeedsKeys | E::BadKey { .. } => TW_LOGIN,
        E::Fenced { .. } => TW_FENCED,
        E::BadLimits { .. } => TW_LIMITS,
        E::EarlierDay { .. } => TW_INVALID,
        E::JournalInUse { .. } => TW_IN_USE,
        E::NoJournal { .. }
        | E::JournalDamaged { .. }
        | E::JournalVersion { .. }
        | E::JournalFailed { .. } => TW_JOURNAL,
        _ => TW_FAILED,
    }
}
