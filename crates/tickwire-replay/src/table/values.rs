//! Reads a row's prices, sizes and totals into a tick. This is most of the work of reading a table.

use tickwire::market::{Amount, Price, Tick};

use super::Field;
use super::layout::Layout;
use super::number::Numbers;
use super::rows::Rows;
use super::ticks::Fault;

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
    pub(super) fn read<R>(
        &self,
        rows: &Rows<R>,
        numbers: &mut Numbers,
        tick: &mut Tick,
    ) -> Result<(), Fault> {
        let mut cells = Cells { rows, numbers };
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

    /// Makes absent each zero that a recorder wrote for "none".
    ///
    /// A zero with a size is real. Where the table has no size to go by, only a spread's is.
    #[inline]
    pub(super) fn clear_zeros(&self, tick: &mut Tick, spread: bool) {
        let clear = |price: &mut Price, real: bool| {
            if *price == Price::ZERO && !real {
                *price = Price::ABSENT;
            }
        };
        for (level, [bid, ask]) in tick.levels.iter_mut().zip(&self.book) {
            clear(&mut level.bid, level.bid_size > 0 || (spread && bid.1.is_none()));
            clear(&mut level.ask, level.ask_size > 0 || (spread && ask.1.is_none()));
        }
        let unsized_spread = spread && self.totals[0].or(self.last_size).is_none();
        clear(&mut tick.last, tick.volume > 0 || tick.last_size > 0 || unsized_spread);
        let limited = tick.upper_limit > tick.lower_limit;
        clear(&mut tick.upper_limit, limited);
        clear(&mut tick.lower_limit, limited);
        clear(&mut tick.previous_settlement, spread && limited);
    }
}

struct Cells<'a, R> {
    rows: &'a Rows<R>,
    numbers: &'a mut Numbers,
}

impl<R> Cells<'_, R> {
    #[inline(always)]
    fn price(&mut self, column: Column) -> Result<Price, Fault> {
        let Some(column) = column else { return Ok(Price::ABSENT) };
        if let Some(price) = self.rows.word(column).and_then(|word| self.numbers.short_price(word))
        {
            return Ok(price);
        }
        let cell = self.rows.cell(column);
        self.numbers.price(cell).map_err(|problem| Fault::cell(column, cell, problem))
    }

    #[inline(always)]
    fn count<T: TryFrom<u64> + From<u32>>(&mut self, column: Column) -> Result<T, Fault> {
        let Some(column) = column else { return Ok(0.into()) };
        if let Some(count) = self.rows.word(column).and_then(|word| self.numbers.short_count(word))
        {
            return Ok(count.into());
        }
        let cell = self.rows.cell(column);
        self.numbers.count(cell).map_err(|problem| Fault::cell(column, cell, problem))
    }

    #[inline]
    fn amount(&mut self, column: Column) -> Result<Amount, Fault> {
        let Some(column) = column else { return Ok(Amount::ABSENT) };
        let cell = self.rows.cell(column);
        self.numbers.amount(cell).map_err(|problem| Fault::cell(column, cell, problem))
    }
}
