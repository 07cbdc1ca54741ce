//! What the adapter keeps in the gateway's journal. It has no file of its own, so its sequence
//! numbers can never be ahead of the fills that the gateway has counted.

use tickwire::market::{Account, ExchangeOrderId, Instrument, NewOrder, Price};
use tickwire::order::{Answer, Answers};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::cl_ord_id::ClOrdId;

/// A key's top byte is the version of its layout. The keys below `NUMBERS` are those of requests.
const VERSION_1: u128 = 1 << 120;
const NUMBERS: u128 = VERSION_1 | 1 << 64;
const LAST_FILLED: u128 = NUMBERS + 1;
/// The low half of each of these is an order's reference.
const LOTS: u128 = VERSION_1 | 2 << 64;
const STRANGERS: u128 = VERSION_1 | 3 << 64;
const CANCELLED: u128 = VERSION_1 | 4 << 64;

fn references_under(table: u128, answers: &Answers<'_>) -> Vec<u128> {
    answers.all_saved().map(|(key, _)| key ^ table).filter(|it| it >> 64 == 0).collect()
}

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

/// What it takes to read an order's CumQty. Most orders have the default, which is not saved.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct Lots {
    /// Those that filled under the orders which a cancel and a new order have taken the place of.
    pub(crate) earlier: u32,
    /// The fills up to this many were lost, and have been made up from CumQty.
    pub(crate) made_up: u32,
    /// It is 1 from a reset of the numbers, which may have lost reports, until its status is known.
    pub(crate) is_unsure: u32,
}

impl Lots {
    pub(crate) fn load(answers: &Answers<'_>, reference: u128) -> Self {
        answers
            .saved(LOTS | reference)
            .and_then(|it| Self::read_from_bytes(it).ok())
            .unwrap_or_default()
    }

    pub(crate) fn references(answers: &Answers<'_>) -> Vec<u128> {
        references_under(LOTS, answers)
    }

    pub(crate) fn save(&self, reference: u128, answers: &mut Answers<'_>) {
        let bytes = if *self == Self::default() { &[] } else { self.as_bytes() };
        answers.give(Answer::save(LOTS | reference, bytes));
    }
}

/// An order whose terms and ClOrdID come from no request in the journal: it was placed or replaced
/// by hand, or the request's record was lost.
#[derive(Clone, Debug)]
pub(crate) struct Stranger {
    pub(crate) order: NewOrder,
    pub(crate) id: ExchangeOrderId,
    /// Whether the gateway has it in the journal.
    pub(crate) is_adopted: bool,
    pub(crate) cl_ord_id: String,
}

impl Stranger {
    pub(crate) fn load(answers: &Answers<'_>, reference: u128) -> Option<Self> {
        let (order, rest) =
            NewOrder::read_from_prefix(answers.saved(STRANGERS | reference)?).ok()?;
        let (id, rest) = ExchangeOrderId::read_from_prefix(rest).ok()?;
        let (&flag, text) = rest.split_first()?;
        Some(Self {
            order,
            id,
            is_adopted: flag != 0,
            cl_ord_id: str::from_utf8(text).ok()?.into(),
        })
    }

    pub(crate) fn references(answers: &Answers<'_>) -> Vec<u128> {
        references_under(STRANGERS, answers)
    }

    pub(crate) fn save(&self, reference: u128, answers: &mut Answers<'_>) {
        let flag = [u8::from(self.is_adopted)];
        let parts = [self.order.as_bytes(), self.id.as_bytes(), &flag, self.cl_ord_id.as_bytes()];
        answers.give(Answer::save(STRANGERS | reference, parts.concat()));
    }

    pub(crate) fn forget(reference: u128, answers: &mut Answers<'_>) {
        answers.give(Answer::save(STRANGERS | reference, &[][..]));
    }
}

/// An order whose cancel came in a resend. That may have been the first half of a replace whose
/// records were lost. It is kept until the login after, since the second half's answer may be late.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct Cancelled {
    /// The [`ClOrdId::rank`] that the order had.
    pub(crate) rank: u64,
    /// It is 1 once its own login has ended.
    pub(crate) is_old: u64,
}

impl Cancelled {
    pub(crate) fn load(answers: &Answers<'_>, reference: u128) -> Option<Self> {
        Self::read_from_bytes(answers.saved(CANCELLED | reference)?).ok()
    }

    pub(crate) fn save(&self, reference: u128, answers: &mut Answers<'_>) {
        answers.give(Answer::save(CANCELLED | reference, self.as_bytes()));
    }

    pub(crate) fn age_all(answers: &mut Answers<'_>) {
        for reference in references_under(CANCELLED, answers) {
            match Self::load(answers, reference).filter(|it| it.is_old == 0) {
                Some(it) => Self { is_old: 1, ..it }.save(reference, answers),
                None => answers.give(Answer::save(CANCELLED | reference, &[][..])),
            }
        }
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

    pub(crate) fn id(&self) -> ClOrdId {
        ClOrdId::new(self.reference, self.sequence)
    }

    pub(crate) fn load(answers: &Answers<'_>, id: ClOrdId) -> Option<Self> {
        let saved = Self::read_from_bytes(answers.saved(VERSION_1 | u128::from(id.request))?);
        saved.ok().filter(|it| it.reference == id.reference)
    }

    /// The replace of an open order, if it has one that has not been answered.
    pub(crate) fn replace_of(answers: &Answers<'_>, reference: u128) -> Option<Self> {
        Self::load(
            answers,
            ClOrdId::new(reference, answers.open_order(reference)?.pending_replace?),
        )
    }

    pub(crate) fn all(answers: &Answers<'_>, is_chosen: impl Fn(&Self) -> bool) -> Vec<Self> {
        let requests = answers.all_saved().filter(|(key, _)| (VERSION_1..NUMBERS).contains(key));
        requests
            .filter_map(|(_, bytes)| Self::read_from_bytes(bytes).ok())
            .filter(is_chosen)
            .collect()
    }

    pub(crate) fn save(&self, answers: &mut Answers<'_>) {
        answers.give(Answer::save(VERSION_1 | u128::from(self.id().request), self.as_bytes()));
    }

    pub(crate) fn forget(&self, answers: &mut Answers<'_>) {
        answers.give(Answer::save(VERSION_1 | u128::from(self.id().request), &[][..]));
    }
}
