//! What the adapter keeps in the gateway's journal. It has no file of its own, so its sequence
//! numbers can never be ahead of the fills that the gateway has counted.

use tickwire::market::{Account, Instrument, Price};
use tickwire::order::{Answer, Answers};
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// A key's top byte is the version of its layout. The keys below these two are requests' sequences.
const VERSION_1: u128 = 1 << 120;
const NUMBERS: u128 = VERSION_1 | 1 << 64;
const LAST_FILLED: u128 = NUMBERS + 1;

/// The session's next MsgSeqNum in each direction.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct Numbers {
    /// A hash of the version and the CompIDs that these belong to.
    pub(crate) session: u64,
    pub(crate) outgoing: u64,
    pub(crate) incoming: u64,
    /// When they were last reset, in seconds since 1970.
    pub(crate) since: i64,
}

impl Numbers {
    pub(crate) fn load(answers: &Answers<'_>) -> Option<Self> {
        Self::read_from_bytes(answers.saved(NUMBERS)?).ok()
    }

    pub(crate) fn save(&self, answers: &mut Answers<'_>) {
        answers.give(Answer::save(NUMBERS, self.as_bytes()));
    }
}

/// The order that was filled last. If that fill is resent after a crash, the order may have ended,
/// and the fill must still be given the same names to be known as a repeat.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct LastFilled {
    pub(crate) reference: [u8; 16],
    pub(crate) account: Account,
    pub(crate) instrument: Instrument,
}

impl LastFilled {
    pub(crate) fn load(answers: &Answers<'_>) -> Option<Self> {
        Self::read_from_bytes(answers.saved(LAST_FILLED)?).ok()
    }

    pub(crate) fn save(&self, answers: &mut Answers<'_>) {
        answers.give(Answer::save(LAST_FILLED, self.as_bytes()));
    }
}

/// What a request's message asks for.
pub(crate) mod step {
    pub(crate) const NEW: u32 = 1;
    pub(crate) const CANCEL: u32 = 2;
    pub(crate) const REPLACE: u32 = 3;
    /// The two halves of a replace that is done as a cancel and a new order.
    pub(crate) const CANCEL_TO_REPLACE: u32 = 4;
    pub(crate) const NEW_TO_REPLACE: u32 = 5;
}

/// A request that the counterpart has not answered.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct Pending {
    pub(crate) reference: u128,
    /// The request's sequence in the journal.
    pub(crate) sequence: u64,
    /// Its message's MsgSeqNum, or one of the two constants.
    pub(crate) number: u64,
    /// The terms that the order is to have.
    pub(crate) price: Price,
    pub(crate) stop_price: Price,
    pub(crate) quantity: u32,
    pub(crate) step: u32,
    pub(crate) reserved: u64,
}

impl Pending {
    /// The message has not left, or the counterpart has said that it never arrived.
    pub(crate) const UNDELIVERED: u64 = 0;
    /// The message may have left, under a number that no longer means anything.
    pub(crate) const UNTRACEABLE: u64 = u64::MAX;

    pub(crate) fn load(answers: &Answers<'_>, sequence: u64) -> Option<Self> {
        Self::read_from_bytes(answers.saved(VERSION_1 | u128::from(sequence))?).ok()
    }

    pub(crate) fn all(answers: &Answers<'_>, is_chosen: impl Fn(&Self) -> bool) -> Vec<Self> {
        let requests = answers.all_saved().filter(|(key, _)| (VERSION_1..NUMBERS).contains(key));
        requests
            .filter_map(|(_, bytes)| Self::read_from_bytes(bytes).ok())
            .filter(is_chosen)
            .collect()
    }

    pub(crate) fn save(&self, answers: &mut Answers<'_>) {
        answers.give(Answer::save(VERSION_1 | u128::from(self.sequence), self.as_bytes()));
    }

    pub(crate) fn forget(&self, answers: &mut Answers<'_>) {
        answers.give(Answer::save(VERSION_1 | u128::from(self.sequence), &[][..]));
    }
}
