//! What the first rows prove about times: their zone, their form, their fractions and their order.

use std::cmp::Ordering;

use itertools::Itertools;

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
        Some((Some(column), zone_in(&layout.headers[column])?))
    });
    let named = named.or_else(|| {
        let column = layout.named("timezone").or(layout.named("tz"))?;
        let name = sample.rows.first()?.get(column);
        Some((Some(column), Zone::parse(name).map(Ok).or(zone_in(name))?))
    });
    let titled = || Some((None, Err(format!("the title {:?}", zone_in_title(sample)?))));
    match (named.or_else(titled), given) {
        (Some((at, Err(name))), None) => {
            Err(sample.refuse(at, format!("{name} leaves the zone in doubt: give it with --tz")))
        }
        (Some((at, Ok(named))), Some(given)) if !named.agrees_with(&given) => {
            Err(sample.refuse(at, "it names another zone than --tz: leave --tz out, or correct it"))
        }
        (Some((_, Ok(named))), None) => Ok(Some(named)),
        (_, given) => Ok(given.or(layout.databento.then_some(Zone::UTC))),
    }
}

/// A title that speaks of a zone other than China's, above times that have none of their own.
///
/// It proves nothing, since it may be about the exchange or the time of the export.
fn zone_in_title(sample: &Sample<'_>) -> Option<String> {
    sample.moments.iter().find(|it| matches!(it, Some(Moment::Local { offset: None, .. })))?;
    sample.start.titles.iter().map(|cells| cells.join(" ")).find(|title| match zone_in(title) {
        Some(zone) => !zone.is_ok_and(|zone| zone.agrees_with(&Zone::CHINA)),
        None => title.to_lowercase().contains("zone") || title.contains("时区"),
    })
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
    let is_bare = undated * 2 >= sample.rows.len() || (growing && undated > 1);
    let given = sample.options.time_format;
    let Some(&(largest, cell)) = bare.iter().max().filter(|_| is_bare && given.is_none()) else {
        return Ok(given);
    };
    let (format, day) = match largest {
        ..1_000_000 => (TimeFormat::Hhmmss, DAY),
        _ => (TimeFormat::Hhmmssmmm, DAY * 1000),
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
    let orders = [DateOrder::MonthFirst, DateOrder::DayFirst].into_iter();
    orders.filter(|&order| read_date(cell, Some(order)).is_ok()).exactly_one().ok()
}

pub(super) fn has_year_last(sample: &Sample<'_>) -> bool {
    let is_short = |cell: &str| cell.bytes().take(3).any(|byte| b"/-.".contains(&byte));
    DATED.iter().any(|&field| sample.cells(field).any(is_short))
}

/// The order of the first date that has only one. Any later date must then agree.
pub(super) fn date_order(mut rows: Rows<&[u8]>, layout: &Layout) -> Option<DateOrder> {
    let mut latest = DATED.map(|field| (layout.index(field), String::new()));
    while rows.advance().ok()? {
        for (column, latest) in &mut latest {
            let cell = column.map_or("", |column| rows.cells.get(column));
            let date = cell.split([' ', 'T']).next().unwrap_or_default();
            if let Some(order) = (date != latest).then(|| only_order(date)).flatten() {
                return Some(order);
            }
            date.clone_into(latest);
        }
    }
    None
}

/// A row's fraction of a second as it is written.
fn suffix(sample: &Sample<'_>, at: usize) -> Option<Suffix> {
    Some(match sample.moments[at]? {
        Moment::Local { suffix, .. } => suffix,
        Moment::Instant(time_ns) => Suffix { nanos: (time_ns % 1_000_000_000) as u32, digits: 0 },
    })
}

/// Whether more rows step back than forwards within a day.
pub(super) fn is_newest_first(sample: &Sample<'_>) -> bool {
    let day = |at| match sample.moments[at] {
        Some(Moment::Local { day: Some(day), .. }) => (Some(day), ["", ""]),
        _ => (None, [Field::Date, Field::TradingDay].map(|field| sample.cell(at, field))),
    };
    let millis = |at| sample.cell(at, Field::Millis).parse::<u32>().ok();
    let direction = |&(one, next): &(usize, usize)| {
        // A longer step may be a night's pause, which looks the same in both directions.
        let seconds = sample.seconds_between(one, next).filter(|it| it.abs() < 5 * HOUR)?;
        let (before, after) = suffix(sample, one).zip(suffix(sample, next))?;
        let fraction = if before.digits == after.digits {
            after.nanos.cmp(&before.nanos)
        } else {
            Ordering::Equal
        };
        (day(one) == day(next))
            .then(|| seconds.cmp(&0).then(fraction).then(millis(next).cmp(&millis(one))) as i64)
    };
    sample.steps.iter().filter_map(direction).sum::<i64>() < 0
}

/// Whether the digits after the seconds are a fraction or a count with no zeros before it.
///
/// A count never starts with a zero, and a fraction of varying length never ends with one. Failing
/// those signs, only the right reading keeps an instrument's rows in order within a second.
pub(super) fn subsecond(sample: &Sample<'_>) -> Result<Option<Subsecond>, Fault> {
    let Sample { layout, options, moments, .. } = sample;
    let all: Vec<_> = (0..moments.len()).filter_map(|at| suffix(sample, at)).collect();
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
    let short = written().filter(|it| it.digits < widest).max_by_key(|it| it.count() != 5);
    let Some(short) = short else {
        // The readings agree on these rows, but a later one may be shorter.
        let is_count = zero_last && !padded && widest % 3 == 0;
        return Ok(Some(if is_count { count } else { Subsecond::Fraction }));
    };
    let in_order = |value: fn(Suffix) -> u32| {
        let mut pairs =
            sample.steps.iter().filter(|it| sample.seconds_between(it.0, it.1) == Some(0));
        pairs.all(|it| suffix(sample, it.0).map(value) <= suffix(sample, it.1).map(value))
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
