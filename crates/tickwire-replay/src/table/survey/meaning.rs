//! Checks that columns mean what their headers suggest, since vendors use one word for two things.

use std::collections::BTreeSet;

use tickwire::market::Tick;

use super::sample::Sample;
use crate::table::field::{Field, simplify};
use crate::table::number::Numbers;
use crate::table::rows::Fault;
use crate::time::MINUTE;

/// A day's total starts again only after a pause that is longer than this, in seconds.
const LONGEST_STEP: i64 = 10 * MINUTE;
/// The sizes of trades do not rise so many times without a fall.
const RISES_OF_A_TOTAL: usize = 8;
/// The headers of a column that says what kind of row it is.
const TYPE_HEADERS: &str = "type ticktype eventtype event rowtype datatype marketdatatype \
    mdentrytype updatetype msgtype recordtype";

/// A field, and the field that its column really holds, if any.
pub(crate) type Correction = (Field, Option<Field>);

pub(super) fn corrections(sample: &Sample<'_>, numbers: Numbers) -> Result<Vec<Correction>, Fault> {
    let (layout, mut corrections) = (sample.layout, Vec::new());
    if layout.own || layout.databento {
        return Ok(corrections);
    }
    let count = |at, field| { numbers }.count::<u64>(sample.cell(at, field)).unwrap_or(0);
    // What traded at the bid and at the ask adds up to what traded.
    let adds_up = |size| {
        let sides = |at| count(at, Field::BidSize(0)).saturating_add(count(at, Field::AskSize(0)));
        let rows = || 0..sample.rows.len();
        let whole = |&at: &usize| !sample.rows[at].open_end;
        rows().filter(|&at| sides(at) > 0).count() > 1
            && rows().filter(whole).all(|at| sides(at) == count(at, size))
    };
    let traded = adds_up(Field::Volume) || adds_up(Field::LastSize);
    if volume_is_of_trades(sample, count, traded)? {
        let meant = (!layout.has(Field::LastSize)).then_some(Field::LastSize);
        corrections.push((Field::Volume, meant));
        // A turnover that falls too is each trade's, for which a tick has no field.
        let turnover = |at| { numbers }.amount(sample.cell(at, Field::Turnover)).ok()?.nanos();
        let falls = |&(one, next): &(usize, usize)| turnover(next) < turnover(one);
        if !sample.options.chose(Field::Turnover) && sample.steps.iter().any(falls) {
            corrections.push((Field::Turnover, None));
        }
    }
    let sides =
        |at| [(at, Field::Bid(at), Field::BidSize(at)), (at, Field::Ask(at), Field::AskSize(at))];
    for (level, price, size) in (0..Tick::DEPTH).flat_map(sides) {
        if !sample.options.chose(size) && (!layout.has(price) || (traded && level == 0)) {
            corrections.push((size, None));
        }
    }
    Ok(corrections)
}

/// Refuses a table whose one price column holds quotes as well as trades.
///
/// Gives a column of types that has had only one value so far, which later rows must keep to.
pub(super) fn row_type(sample: &Sample<'_>) -> Result<Option<(String, String)>, Fault> {
    let (layout, mut only) = (sample.layout, None);
    if layout.own || layout.databento || layout.has(Field::Bid(0)) || layout.has(Field::Ask(0)) {
        return Ok(None);
    }
    for column in layout.unread().filter(|&column| layout.wanted.iter().all(|it| it.0 != column)) {
        let values: BTreeSet<_> = sample.rows.iter().map(|row| row.get(column)).collect();
        let words: Vec<_> = values.iter().take(20).map(|value| simplify(value)).collect();
        let has =
            |known: &str| words.iter().any(|word| known.split(' ').any(|known| known == word));
        let header = simplify(&layout.headers[column]);
        let headed = |parts: &[&str]| parts.iter().any(|part| header.contains(part));
        let of_rows = TYPE_HEADERS.split(' ').any(|known| known == header);
        let quotes =
            has("bid ask offer quote bestbid bestask bestoffer bidprice askprice 买价 卖价 报价");
        let sides = words.iter().all(|word| ["buy", "sell", "b", "s", ""].contains(&word.as_str()));
        let mixed = has("trade t last 成交") && (quotes || has("b a q"));
        let quoted = quotes && !headed(&["aggress", "taker", "direction"]);
        if mixed || quoted || (of_rows && words.len() > 1 && !sides) {
            let (shown, number): (Vec<_>, _) = (values.iter().take(5).collect(), column + 1);
            let problem = format!(
                "its values {shown:?} may tell quotes from trades, which share one price column: choose the trades with --rows {number}=VALUE"
            );
            return Err(sample.refuse(Some(column), problem));
        } else if of_rows && !sides {
            only = values.first().map(|&value| (layout.headers[column].clone(), value.into()));
        }
    }
    Ok(only)
}

/// Whether the column that is headed as a volume has each trade's size, and not the day's total.
fn volume_is_of_trades(
    sample: &Sample<'_>,
    count: impl Fn(usize, Field) -> u64,
    split_by_side: bool,
) -> Result<bool, Fault> {
    let layout = sample.layout;
    let Some(column) = layout.index(Field::Volume).filter(|_| !sample.options.chose(Field::Volume))
    else {
        return Ok(false);
    };
    // A snapshot of the market has a last price, where a list of trades has a price.
    let last = layout.index(Field::Last).map(|last| simplify(&layout.headers[last]));
    let headed = |words: &[&str]| last.iter().any(|it| words.iter().any(|word| it.contains(word)));
    let listed = split_by_side || (last.is_some() && !headed(&["last", "最新", "current"]));
    let is_snapshot = layout.has(Field::Bid(0)) && headed(&["lastprice", "最新", "current"]);
    let totals = [Field::LastSize, Field::Turnover, Field::OpenInterest];
    let has_totals = totals.iter().any(|&field| layout.has(field))
        || ["total", "总"].iter().any(|word| simplify(&layout.headers[column]).contains(word));
    let (mut rises, mut falls) = (0, 0);
    for &(one, next) in &sample.steps {
        let (before, after) = (count(one, Field::Volume), count(next, Field::Volume));
        let near = sample.seconds_between(one, next).is_some_and(|it| it.abs() <= LONGEST_STEP);
        let price = |at| sample.cell(at, Field::Last);
        // A total cannot stand still while the price of the last trade changes.
        let stalled = price(one) != price(next) && !has_totals && !is_snapshot;
        if before != 0 && after != 0 {
            rises += usize::from(after > before);
            falls += usize::from(near && (after < before || (after == before && stalled)));
        }
    }
    let unused = (0..sample.rows.len()).all(|at| count(at, Field::Volume) == 0);
    if falls * 10 > rises || unused || has_totals || !listed || rises >= RISES_OF_A_TOTAL {
        return Ok(falls * 10 > rises);
    }
    let problem = format!(
        "the rows do not prove whether it is the day's total or each trade's size: use --columns volume={0} or last_size={0}",
        column + 1
    );
    Err(sample.refuse(Some(column), problem))
}
