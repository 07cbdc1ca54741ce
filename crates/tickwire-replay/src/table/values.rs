//! Reads a row's prices, sizes and totals into a tick. This is most of the work of reading a table.

use tickwire::market::{Amount, Price, Tick};

use super::field::Field;
use super::layout::Layout;
use super::number::Numbers;
use super::rows::{Cells, Fault};

type Column = Option<usize>;

/// The column of each number, looked up once so that a row is read in straight-line code.
#[derive(Debug, Default)]
pub(super) struct Values {
    /// The last price, previous settlement, and upper and lower limit.
    prices: [Column; 4],
    /// The volume and open interest.
    totals: [Column; 2],
    last_size: Column,
    turnover: Column,
    /// The price and size of each level's bid and ask, down to the last level that is there.
    book: Vec<[(Column, Column); 2]>,
}

impl Values {
    pub(super) fn new(layout: &Layout) -> Self {
        use Field::*;
        let column = |field| layout.index(field);
        let level =
            |at| [(column(Bid(at)), column(BidSize(at))), (column(Ask(at)), column(AskSize(at)))];
        let mut book: Vec<_> = (0..Tick::DEPTH).map(level).collect();
        while book.pop_if(|level| *level == [(None, None); 2]).is_some() {}
        Self {
            prices: [Last, PreviousSettlement, UpperLimit, LowerLimit].map(column),
            totals: [Volume, OpenInterest].map(column),
            last_size: column(LastSize),
            turnover: column(Turnover),
            book,
        }
    }

    pub(super) fn has_book(&self) -> bool {
        !self.book.is_empty()
    }

    #[inline]
    pub(super) fn read(
        &self,
        row: &Cells,
        numbers: &mut Numbers,
        tick: &mut Tick,
    ) -> Result<(), Fault> {
        let mut cells = NumberCells { row, numbers };
        tick.last = cells.price(self.prices[0])?;
        tick.previous_settlement = cells.price(self.prices[1])?;
        tick.upper_limit = cells.price(self.prices[2])?;
        tick.lower_limit = cells.price(self.prices[3])?;
        tick.volume = cells.count(self.totals[0])?;
        tick.open_interest = cells.count(self.totals[1])?;
        tick.last_size = cells.count(self.last_size)?;
        tick.turnover = cells.amount(self.turnover)?;
        for (level, &[bid, ask]) in tick.levels.iter_mut().zip(&self.book) {
            (level.bid, level.bid_size) = (cells.price(bid.0)?, cells.count(bid.1)?);
            (level.ask, level.ask_size) = (cells.price(ask.0)?, cells.count(ask.1)?);
        }
        Ok(())
    }

    /// Makes absent each 0 or -1 that a recorder wrote for "none".
    ///
    /// A price with a size is real. Where the table has no size to go by, only a spread's is, or a
    /// -1 among other `negatives`.
    #[inline]
    pub(super) fn clear_placeholders(&self, tick: &mut Tick, spread: bool, negatives: bool) {
        let clear = |price: &mut Price, zero_is_real: bool, minus_one_is_real: bool| {
            if (*price == Price::ZERO && !zero_is_real)
                || (*price == Price::from_int(-1) && !minus_one_is_real)
            {
                *price = Price::ABSENT;
            }
        };
        let signed = spread || negatives;
        for (level, [bid, ask]) in tick.levels.iter_mut().zip(&self.book) {
            for (price, size, column) in
                [(&mut level.bid, level.bid_size, bid.1), (&mut level.ask, level.ask_size, ask.1)]
            {
                clear(
                    price,
                    size > 0 || (spread && column.is_none()),
                    size > 0 || (signed && column.is_none()),
                );
            }
        }
        let no_size = self.totals[0].or(self.last_size).is_none();
        let traded = tick.volume > 0 || tick.last_size > 0;
        clear(
            &mut tick.last,
            traded || (spread && no_size),
            tick.last_size > 0 || (signed && (traded || no_size)),
        );
        let limited = tick.upper_limit > tick.lower_limit;
        clear(&mut tick.upper_limit, limited, limited);
        clear(&mut tick.lower_limit, limited, limited);
        clear(&mut tick.previous_settlement, spread && limited, signed);
    }
}

struct NumberCells<'a> {
    row: &'a Cells,
    numbers: &'a mut Numbers,
}

impl NumberCells<'_> {
    #[inline(always)]
    fn price(&mut self, column: Column) -> Result<Price, Fault> {
        let Some(at) = column else { return Ok(Price::ABSENT) };
        self.numbers.price(self.row.get(at)).map_err(|problem| self.row.bad_cell(at, problem))
    }

    #[inline(always)]
    fn count<T: TryFrom<u64> + Default>(&mut self, column: Column) -> Result<T, Fault> {
        let Some(at) = column else { return Ok(T::default()) };
        self.numbers.count(self.row.get(at)).map_err(|problem| self.row.bad_cell(at, problem))
    }

    #[inline]
    fn amount(&mut self, column: Column) -> Result<Amount, Fault> {
        let Some(at) = column else { return Ok(Amount::ABSENT) };
        self.numbers.amount(self.row.get(at)).map_err(|problem| self.row.bad_cell(at, problem))
    }
}
