//! Tells a price of 0 or -1 from the same number written for "none".

use tickwire::market::{Price, Tick};

use super::field::Field::{AskSize, BidSize, LastSize, Volume};
use super::layout::Layout;

/// Makes absent each 0 or -1 that is no price.
///
/// A price with a size is real. Where the table has no size to go by, only a spread's is, or a -1
/// among other `negatives`.
#[inline]
pub(super) fn clear(tick: &mut Tick, layout: &Layout, spread: bool, negatives: bool) {
    let signed = spread || negatives;
    for (at, level) in tick.levels.iter_mut().enumerate() {
        let side = |price: &mut Price, size, field| {
            let no_size = signed && !layout.has(field);
            keep_if(price, size > 0 || (spread && no_size), size > 0 || no_size);
        };
        side(&mut level.bid, level.bid_size, BidSize(at));
        side(&mut level.ask, level.ask_size, AskSize(at));
    }
    let no_size = signed && !layout.has(Volume) && !layout.has(LastSize);
    let traded = tick.volume > 0 || tick.last_size > 0;
    let minus_one_is_real = tick.last_size > 0 || (signed && traded) || no_size;
    keep_if(&mut tick.last, traded || (spread && no_size), minus_one_is_real);
    let limited = tick.upper_limit > tick.lower_limit;
    keep_if(&mut tick.upper_limit, limited, limited);
    keep_if(&mut tick.lower_limit, limited, limited);
    keep_if(&mut tick.previous_settlement, spread && limited, signed);
}

#[inline]
fn keep_if(price: &mut Price, zero: bool, minus_one: bool) {
    if (*price == Price::ZERO && !zero) || (*price == Price::from_int(-1) && !minus_one) {
        *price = Price::ABSENT;
    }
}
