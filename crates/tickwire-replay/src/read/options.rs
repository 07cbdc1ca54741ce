//! A reader's options, and how each is read from text.

use std::net::{IpAddr, SocketAddr};

use crate::packets::Filter;
use crate::table::TableOptions;
use crate::time::{Day, Moment, TimeReader, Zone, read_date};

#[derive(Clone, Debug, Default)]
pub(super) struct Options {
    pub(super) table: TableOptions,
    pub(super) packets: Filter,
    pub(super) from: Option<Moment>,
    pub(super) until: Option<Moment>,
}

pub(super) fn zone(text: &str) -> Result<Zone, String> {
    Zone::parse(text).ok_or(format!("{text:?} is not a zone: use Asia/Shanghai, UTC or +08:00"))
}

pub(super) fn day(text: &str) -> Result<Day, String> {
    read_date(text, None).map_err(|problem| format!("{text:?} {}", problem.text()))
}

pub(super) fn group(text: &str) -> Result<(IpAddr, Option<u16>), String> {
    let with_port = || text.parse().map(|to: SocketAddr| (to.ip(), Some(to.port())));
    let group = text.parse().map(|address| (address, None)).or_else(|_| with_port());
    group.map_err(|_| format!("{text:?} is not an address: write 224.0.31.1 or 224.0.31.1:14310"))
}

pub(super) fn night(trading_day: &str, evening: &str) -> Result<(Day, Day), String> {
    let (trading_day, evening) = (day(trading_day)?, day(evening)?);
    if evening >= trading_day {
        return Err(format!("the evening {evening} is not before the trading day {trading_day}"));
    }
    Ok((trading_day, evening))
}

/// Reads a date and time. The seconds, or the whole time of day, may be left out.
pub(super) fn moment(text: &str) -> Result<Moment, String> {
    // What is left out goes after the minutes, and so before any offset.
    let after_minutes = text.find(':').and_then(|colon| text.split_at_checked(colon + 3));
    let (head, tail) = after_minutes.unwrap_or((text, ""));
    let read = |rest: &str| TimeReader::default().read(&format!("{head}{rest}{tail}")).ok();
    let dated = |moment: &Moment| !matches!(moment, Moment::Local { day: None, .. });
    let moment = ["", ":00", " 00:00:00"].into_iter().find_map(|rest| read(rest).filter(dated));
    moment.ok_or(format!("{text:?} is not a date and time: write 2024-06-14T21:00:00"))
}
