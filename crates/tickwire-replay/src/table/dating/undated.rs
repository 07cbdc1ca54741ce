//! Dates rows that have only a time of day, by following the clock from one known date.

use super::context::{Context, NEARBY_ROWS};
use crate::error::Error;
use crate::table::names::is_chinese;
use crate::table::row::{Part, Row, Stamp};
use crate::time::{DAY, Day, HOUR};

/// Rows this close to the clock are in its session, even if they step backwards.
const NEAR: i64 = HOUR;

/// Times here are local seconds.
#[derive(Debug, Default)]
pub(super) struct Undated {
    /// The line and time of the first row that is not stale.
    start: Option<(u64, i64)>,
    /// The time of the latest row that is not stale.
    clock: Option<i64>,
}

impl Undated {
    /// Follows a row that has its own date.
    #[inline]
    pub(super) fn set_clock(&mut self, row: &Row, local: i64) {
        if row.live || self.clock.is_none() {
            self.clock = Some(local);
        }
    }

    #[inline]
    pub(super) fn day_of(
        &mut self,
        row: &Row,
        stamp: Stamp,
        has_nights: bool,
        context: &mut Context,
    ) -> Result<Day, Error> {
        let clock =
            self.clock.map_or_else(|| self.find_start(row, stamp, has_nights, context), Ok)?;
        let second = stamp.second;
        let start = self.start.map_or(clock, |(_, start)| start);
        let stale = self.start.is_some_and(|(line, _)| row.line < line);
        let local = match near(clock, second) {
            Some(local) => local,
            None if context.survey.newest_first && row.before.is_some() => {
                step(clock, second, -1, has_nights).at(second)
            }
            None if stale || is_stray(row, clock, context) => {
                return Ok(step(clock, second, -1, has_nights));
            }
            // A file may hold one instrument's whole day, and then the next instrument's.
            None => near(start, second)
                .filter(|_| row.before.is_none())
                .unwrap_or_else(|| step(clock, second, 1, has_nights).at(second)),
        };
        self.clock = Some(if stale { clock } else { local });
        Ok(Day::split(local).0)
    }

    #[cold]
    fn find_start(
        &mut self,
        row: &Row,
        stamp: Stamp,
        has_nights: bool,
        context: &mut Context,
    ) -> Result<i64, Error> {
        // The first live row shows that its instrument's row before it was not stale.
        let mut lines = vec![(row.line, row.tick.instrument, stamp)];
        let limit = if context.survey.newest_first { 0 } else { NEARBY_ROWS };
        let live = context.rows.find(limit, |later| {
            let (instrument, stale) = (later.tick.instrument, later.stamp.filter(|_| !later.live));
            lines.extend(stale.map(|stamp| (later.line, instrument, stamp)));
            later.live.then_some(instrument)
        });
        let first = lines.iter().rfind(|(_, instrument, _)| Some(*instrument) == live);
        let (line, stamp) = first.map_or((row.line, stamp), |&(line, _, stamp)| (line, stamp));
        // Rows that only ever step back may be a close before the next open, or newest first.
        let by_day = lines.iter().all(|it| it.2.part() == Part::Daytime && it.1 == lines[0].1);
        let steps_back = lines.iter().any(|it| it.2.second < stamp.second - NEAR);
        let in_doubt = live.is_none() && by_day && steps_back;
        let dated = context.rows.find(NEARBY_ROWS, |later| later.stamp?.day());
        let day = match (context.options.date.or(dated), context.named) {
            (Some(day), _) => day,
            (None, Some(named)) if in_doubt => return Err(name_in_doubt(named, row, context)),
            (None, Some(named)) => day_from_name(named, row, stamp, has_nights, context)?,
            (None, None) => {
                let problem = "the time has no date, and neither a column nor the file's name gives one: use --date YYYY-MM-DD";
                return Err(context.origin.row_error(row.line, problem));
            }
        };
        let start = day.at(stamp.second);
        (self.start, self.clock) = (Some((line, start)), Some(start));
        Ok(start)
    }
}

/// The date of the `first` row of a file that is named after its trading day.
fn day_from_name(
    named: Day,
    row: &Row,
    first: Stamp,
    has_nights: bool,
    context: &mut Context,
) -> Result<Day, Error> {
    // A night is known to be the named day's only if that day's session is in the file too.
    let follows_night = |it: &Row| {
        (it.before?.part() != Part::Daytime && it.stamp?.part() == Part::Daytime).then_some(())
    };
    let evening = if context.survey.newest_first { named } else { named.weekday_before() };
    let day = match (first.part(), has_nights) {
        _ if named.is_weekend() => Some(named),
        (Part::Evening, true) => context.rows.find(usize::MAX, follows_night).map(|()| evening),
        (Part::AfterMidnight, true) => Some(named.weekday_before().plus(1)),
        (_, false) if is_chinese(row.tick.exchange) => None,
        (_, false) if first.second >= 17 * HOUR && !context.survey.newest_first => None,
        _ => Some(named),
    };
    let day = day.ok_or_else(|| name_in_doubt(named, row, context))?;
    let note = format!(
        "took {named} in its name for the trading day, so that its first row is on {day}: --date overrides that"
    );
    context.origin.note_once("named", note);
    Ok(day)
}

fn name_in_doubt(named: Day, row: &Row, context: &mut Context) -> Error {
    let problem = format!(
        "the rows do not prove whether {named} in the file's name is their calendar date or \
         their trade date: give the first row's calendar date with --date"
    );
    context.unproven(row, problem)
}

/// The time with this `second` of its day that is near `clock`, if there is one.
#[inline]
fn near(clock: i64, second: i64) -> Option<i64> {
    let apart = (second - clock + DAY / 2).rem_euclid(DAY) - DAY / 2;
    (apart.abs() <= NEAR).then_some(clock + apart)
}

/// The first day, forwards or backwards from `clock`, on which trading reaches `second`.
fn step(clock: i64, second: i64, direction: i32, has_nights: bool) -> Day {
    let (today, now) = Day::split(clock);
    let mut day = if (second > now) == (direction > 0) { today } else { today.plus(direction) };
    // A session's hours after midnight belong to the evening before.
    let session =
        |day: Day, second| if Part::of(second) == Part::AfterMidnight { day.plus(-1) } else { day };
    while has_nights && !session(today, now).is_weekend() && session(day, second).is_weekend() {
        day = day.plus(direction);
    }
    day
}

/// Whether a row that is far from the clock stands alone, with trading going on at the clock.
#[cold]
fn is_stray(row: &Row, clock: i64, context: &mut Context) -> bool {
    let resumes = |later: &Row| {
        let own = later.tick.instrument == row.tick.instrument;
        let second = later.stamp?.second;
        (later.live || own).then(|| near(clock, second).is_some() && !(own && later.live))
    };
    let repeats = row.before.zip(row.stamp).is_some_and(|(before, stamp)| before == stamp);
    (!row.live || repeats) && context.rows.find(NEARBY_ROWS, resumes).unwrap_or(repeats)
}
