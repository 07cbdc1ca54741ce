//! The lots that an account holds, and what a trade or its bust does to them.

use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::market::{Account, Instrument, Side};
use crate::order::stored::stored;

/// The lots that an account holds in an instrument. A venue that nets positions uses one side.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
#[non_exhaustive]
pub struct Position {
    /// Whose it is.
    pub account: Account,
    /// What is held.
    pub instrument: Instrument,
    /// Long lots that were opened today.
    pub long_today: u32,
    /// Long lots that were opened before today.
    pub long_yesterday: u32,
    /// Short lots that were opened today.
    pub short_today: u32,
    /// Short lots that were opened before today.
    pub short_yesterday: u32,
}

/// Which lots a trade closes before it opens any.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Closes {
    Nothing,
    TodayFirst,
    YesterdayFirst,
}

/// The lots that a trade closed: today's, then yesterday's.
pub(crate) type Closed = [u32; 2];

/// A side's place in an array that has buys first, then sells.
#[inline(always)]
pub(crate) fn side_index(side: Side) -> usize {
    usize::from(side != Side::BUY)
}

/// Takes as many of `lots` from `held` as it has, and returns how many that was.
fn take(held: &mut u32, lots: &mut u32) -> u32 {
    let taken = (*lots).min(*held);
    (*held, *lots) = (*held - taken, *lots - taken);
    taken
}

impl Position {
    /// A position of no lots.
    #[inline]
    pub fn new(account: Account, instrument: Instrument) -> Self {
        Self { account, instrument, ..Self::default() }
    }

    /// All long lots.
    #[inline]
    pub fn long(&self) -> i64 {
        i64::from(self.long_today) + i64::from(self.long_yesterday)
    }

    /// All short lots.
    #[inline]
    pub fn short(&self) -> i64 {
        i64::from(self.short_today) + i64::from(self.short_yesterday)
    }

    /// Long lots less short lots.
    #[inline]
    pub fn net(&self) -> i64 {
        self.long() - self.short()
    }

    pub(crate) fn pair(&self) -> (Account, Instrument) {
        (self.account, self.instrument)
    }

    #[inline]
    pub(crate) fn is_flat(&self) -> bool {
        self.lots() == [[0; 2]; 2]
    }

    /// The long lots and the short lots, each as today's and then yesterday's.
    #[inline(always)]
    pub(crate) fn lots(&self) -> [[u32; 2]; 2] {
        [[self.long_today, self.long_yesterday], [self.short_today, self.short_yesterday]]
    }

    fn set_lots(&mut self, lots: [[u32; 2]; 2]) {
        [[self.long_today, self.long_yesterday], [self.short_today, self.short_yesterday]] = lots;
    }

    /// Adds another row of the same position.
    pub(crate) fn add(&mut self, row: &Self) {
        let (own, more) = (self.lots(), row.lots());
        self.set_lots(
            [0, 1].map(|side| [0, 1].map(|day| own[side][day].saturating_add(more[side][day]))),
        );
    }

    /// Makes today's lots yesterday's.
    pub(crate) fn roll(&mut self) {
        self.set_lots(self.lots().map(|[today, earlier]| [0, earlier.saturating_add(today)]));
    }

    /// Applies a trade. Lots that find nothing to close open instead, so the net is always right.
    pub(crate) fn trade(
        &mut self,
        side: Side,
        closes: Closes,
        mut lots: u32,
        is_today: bool,
    ) -> Closed {
        let (own, mut held, mut closed) = (side_index(side), self.lots(), [0; 2]);
        let days: &[usize] = match closes {
            Closes::Nothing => &[],
            Closes::TodayFirst if is_today => &[0, 1],
            _ => &[1, 0],
        };
        for &day in days {
            closed[day] = take(&mut held[1 - own][day], &mut lots);
        }
        let opened = &mut held[own][usize::from(!is_today)];
        *opened = opened.saturating_add(lots);
        self.set_lots(held);
        closed
    }

    /// Undoes a trade of `lots`, which closed `closed` of them and opened the rest.
    /// `nets` says that the venue never holds both sides.
    pub(crate) fn bust(
        &mut self,
        side: Side,
        lots: u32,
        closed: Closed,
        is_today: bool,
        nets: bool,
    ) {
        let (own, day, mut held) = (side_index(side), usize::from(!is_today), self.lots());
        let mut opened = lots - closed[0] - closed[1];
        for from in [day, 1 - day] {
            take(&mut held[own][from], &mut opened);
        }
        // Lots that the trade opened and a later one has closed leave that one with lots of its own.
        for (to, mut back) in [(0, opened), (day, closed[0]), (1, closed[1])] {
            for from in [0, 1].into_iter().filter(|_| nets) {
                take(&mut held[own][from], &mut back);
            }
            held[1 - own][to] = held[1 - own][to].saturating_add(back);
        }
        self.set_lots(held);
    }
}

stored!(raw Position);
