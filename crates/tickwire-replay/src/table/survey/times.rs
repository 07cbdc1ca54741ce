//! What the first rows prove about times: their zone, their form, their fractions and their order.

use std::ops::Range;

use super::sample::Sample;
use crate::table::field::{Field, zone_in};
use crate::table::layout::Layout;
use crate::table::rows::{Fault, Rows};
use crate::time::{
    DAY, DateOrder, HOUR, Moment, Subsecond, Suffix, TimeFormat, TimeReader, Zone, read_date,
};

const DATED: [Field; 4] = [Field::Time, Field::Date, Field::TradingDay, Field::ActionDay];

/// The zone that the flag, the header or the format gives.
pub(super) fn zone(sample: &Sample<'_>) -> Result<Option<Zone>, Fault> {
    let (layout, given) = (sample.layout, sample.options.zone.clone());
    let named = [Field::Time, Field::Date].into_iter().find_map(|field| {
        let column = layout.index(field)?;
        Some((Some(column), zone_in(layout.header(column))?))
    });
    let named = named.or_else(|| {
        let column = layout.named("timezone").or(layout.named("tz"))?;
        let name = sample.rows.first()?.get(column);
        Some((Some(column), Zone::parse(name).map(Ok).or(zone_in(name))?))
    });
    match (named, given) {
        (Some((column, Err(name))), None) => Err(sample
            .refuse(column, format!("{name} could be one of several zones: say which with --tz"))),
        (Some((column, Ok(named))), Some(given)) if !named.agrees_with(&given) => Err(sample
            .refuse(
                column,
                "the header names another zone than --tz: leave --tz out, or correct the header",
            )),
        (Some((_, Ok(named))), None) => Ok(Some(named)),
        (_, given) => Ok(given.or(layout.databento.then_some(Zone::UTC))),
    }
}

/// What bare numbers in the time column are, unless they carry their own date.
///
/// `HHMMSS` is proven where every row fits it, and some row is too large to count from midnight.
pub(super) fn format(sample: &Sample<'_>) -> Result<Option<TimeFormat>, Fault> {
    let reads = |format, cell| TimeReader::new(format, None).read(cell).is_ok();
    let whole = |cell: &str| {
        let (whole, fraction) = cell.split_once(['.', ',']).unwrap_or((cell, "0"));
        fraction.parse::<u64>().and(whole.parse::<i64>()).ok()
    };
    let bare: Vec<_> =
        sample.cells(Field::Time).filter_map(|cell| Some((whole(cell)?, cell))).collect();
    let undated = bare.iter().filter(|(_, cell)| !reads(None, cell)).count();
    // A count from midnight passes through lengths that no time since 1970 has.
    let growing = bare.iter().any(|&(number, _)| matches!(number.checked_ilog10(), Some(10 | 11)));
    let Some(&(largest, cell)) = bare.iter().max() else { return Ok(sample.options.time_format) };
    if sample.options.time_format.is_some()
        || (undated * 2 < sample.rows.len() && !(growing && undated > 1))
    {
        return Ok(sample.options.time_format);
    }
    let (format, day) = if largest < 1_000_000 {
        (TimeFormat::Hhmmss, DAY)
    } else {
        (TimeFormat::Hhmmssmmm, DAY * 1000)
    };
    if largest >= day && bare.iter().all(|(_, cell)| reads(Some(format), cell)) {
        return Ok(Some(format));
    }
    let problem = format!(
        "the rows do not prove what time a number such as {cell:?} is: use --time-format hhmmss or \
         hhmmssmmm, or seconds, millis, micros or nanos for a count since midnight"
    );
    Err(sample.refuse(sample.layout.index(Field::Time), problem))
}

/// The one order in which a cell is a date, if it is one in only one of them.
fn only_order(cell: &str) -> Option<DateOrder> {
    match [DateOrder::MonthFirst, DateOrder::DayFirst]
        .map(|order| read_date(cell, Some(order)).ok().and(Some(order)))
    {
        [one, None] | [None, one] => one,
        _ => None,
    }
}

pub(super) fn has_year_last(sample: &Sample<'_>) -> bool {
    let is_short = |cell: &str| cell.bytes().take(3).any(|byte| b"/-.".contains(&byte));
    DATED.iter().any(|&field| sample.cells(field).any(is_short))
}

/// The order of the first date that has only one. Any later date must then agree.
pub(super) fn date_order(mut rows: Rows<&[u8]>, layout: &Layout) -> Option<DateOrder> {
    let mut latest = DATED.map(|_| String::new());
    while rows.advance().ok()? {
        for (field, latest) in DATED.into_iter().zip(&mut latest) {
            let cell = layout.index(field).map_or("", |column| rows.cells.get(column));
            let date = cell.split([' ', 'T']).next().unwrap_or_default();
            if date != latest {
                date.clone_into(latest);
                if let Some(order) = only_order(date) {
                    return Some(order);
                }
            }
        }
    }
    None
}

/// The seconds from one time to another, the shorter way round the clock if they have no dates.
pub(super) fn seconds_between(earlier: Option<Moment>, later: Option<Moment>) -> Option<i64> {
    match (earlier?, later?) {
        (Moment::Instant(one), Moment::Instant(other)) => Some((other - one) / 1_000_000_000),
        (Moment::Local { second: one, .. }, Moment::Local { second: other, .. }) => {
            Some((other - one + DAY / 2).rem_euclid(DAY) - DAY / 2)
        }
        _ => None,
    }
}

pub(super) fn is_newest_first(sample: &Sample<'_>, moments: &[Option<Moment>]) -> bool {
    let steps =
        sample.steps.iter().filter_map(|&(one, next)| seconds_between(moments[one], moments[next]));
    // A longer step may be a night's pause, which looks the same in both directions.
    let count = |range: Range<i64>| steps.clone().filter(|step| range.contains(step)).count();
    count(-5 * HOUR..0) > count(1..5 * HOUR).max(1)
}

/// Whether the digits after the seconds are a fraction or a count with no zeros before it.
///
/// A count never starts with a zero, and a fraction of varying length never ends with one. Failing
/// those signs, only the right reading keeps an instrument's rows in order within a second.
pub(super) fn subsecond(
    sample: &Sample<'_>,
    moments: &[Option<Moment>],
    newest_first: bool,
) -> Result<Option<Subsecond>, Fault> {
    let (layout, options) = (sample.layout, sample.options);
    let suffix = |at: usize| match moments[at]? {
        Moment::Local { second, suffix, .. } => Some((second, suffix)),
        Moment::Instant(time_ns) => {
            Some((0, Suffix { nanos: (time_ns % 1_000_000_000) as u32, digits: 0 }))
        }
    };
    let all: Vec<_> = (0..moments.len()).filter_map(suffix).map(|(_, suffix)| suffix).collect();
    let unread = [Field::Millis, Field::Micros, Field::Nanos]
        .into_iter()
        .find_map(|field| Some((field, layout.overlooked(field, options)?)));
    if let Some((field, column)) = unread.filter(|_| all.iter().all(|suffix| suffix.nanos == 0)) {
        let problem = format!(
            "it may hold a part of each time: use --columns {field}={} if it does, and --columns {field}= if not",
            column + 1
        );
        return Err(sample.refuse(Some(column), problem));
    }
    let written = || all.iter().filter(|suffix| suffix.digits > 0 && suffix.nanos > 0);
    let widest = written().map(|suffix| suffix.digits).max();
    if options.subsecond.is_some() || layout.has(Field::Millis) {
        return Ok(options.subsecond.or(Some(Subsecond::Fraction)));
    }
    // ISO 8601 has only fractions, so it takes the order of the rows to prove a count.
    let is_iso = moments.iter().any(|it| matches!(it, Some(Moment::Local { offset: Some(_), .. })));
    let Some(widest) = widest else { return Ok(is_iso.then_some(Subsecond::Fraction)) };
    let count = [Subsecond::Millis, Subsecond::Micros, Subsecond::Nanos][(widest as usize - 1) / 3];
    let padded = all.iter().any(|suffix| suffix.digits > 1 && suffix.nanos < 100_000_000);
    let zero_last = !is_iso && written().any(|suffix| suffix.count() % 10 == 0);
    let Some(short) =
        written().filter(|suffix| suffix.digits < widest).max_by_key(|suffix| suffix.count() != 5)
    else {
        // The readings agree on these rows, but a later one may be shorter.
        return Ok(Some(if zero_last && !padded && widest % 3 == 0 {
            count
        } else {
            Subsecond::Fraction
        }));
    };
    let in_order = |value: fn(Suffix) -> u32| {
        let pairs = sample.steps.iter().filter_map(|&(one, next)| suffix(one).zip(suffix(next)));
        pairs.filter(|(one, next)| one.0 == next.0).all(|(one, next)| {
            value(one.1) == value(next.1) || (value(one.1) > value(next.1)) == newest_first
        })
    };
    match (in_order(|suffix| suffix.nanos), in_order(Suffix::count)) {
        _ if padded => Ok(Some(Subsecond::Fraction)),
        // `.5` beside `.500` proves nothing, nor does Java's `.120` beside `.123456`.
        _ if zero_last && written().any(|it| it.count() != 5 && it.digits % 3 != 0) => {
            Ok(Some(count))
        }
        (true, false) => Ok(Some(Subsecond::Fraction)),
        (false, true) => Ok(Some(count)),
        // A count as long as these would soon have ended with a zero.
        _ if is_iso || (!zero_last && written().count() >= 200) => Ok(Some(Subsecond::Fraction)),
        _ => {
            let (digits, unit) = (short.count(), format!("{count:?}").to_lowercase());
            let problem = format!(
                "the rows do not prove whether .{digits} after the seconds is a fraction or a count: use --subsecond fraction or {unit}"
            );
            Err(sample.refuse(layout.index(Field::Time), problem))
        }
    }
}
