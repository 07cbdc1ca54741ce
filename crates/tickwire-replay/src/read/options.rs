//! A reader's options, as given and as checked.

use std::net::{IpAddr, SocketAddr};

use tickwire::market::Instrument;

use crate::error::Error;
use crate::packets::Filter;
use crate::table::TableOptions;
use crate::time::{Day, Moment, TimeReader, Zone, read_date};

/// What a builder was given. Text is kept as text until a file is opened.
#[derive(Clone, Debug, Default)]
pub(super) struct Given {
    pub(super) instruments: Vec<String>,
    pub(super) date: Option<String>,
    pub(super) zone: Option<String>,
    pub(super) columns: Vec<(String, String)>,
    pub(super) nights: Vec<(String, String)>,
    pub(super) from: Option<String>,
    pub(super) until: Option<String>,
    pub(super) groups: Vec<String>,
    pub(super) ports: Vec<u16>,
    /// The options of tables that need no check.
    pub(super) table: TableOptions,
}

pub(super) struct Options {
    pub(super) table: TableOptions,
    pub(super) packets: Filter,
    pub(super) from: Option<Moment>,
    pub(super) until: Option<Moment>,
}

impl Given {
    pub(super) fn check(&self, merging: bool) -> Result<Options, Error> {
        let instrument = |name: &String| {
            Instrument::new(name).map_err(|error| Error::option("instrument", error.to_string()))
        };
        let zone = |zone: &str| {
            let problem = format!("{zone:?} is not a zone: use Asia/Shanghai, UTC or +08:00");
            Zone::parse(zone).ok_or_else(|| Error::option("tz", problem))
        };
        let column = |(field, header): &(String, String)| Ok((field.parse()?, header.clone()));
        let groups = self.groups.iter().map(|text| group(text)).collect::<Result<_, _>>()?;
        Ok(Options {
            table: TableOptions {
                instruments: self.instruments.iter().map(instrument).collect::<Result<_, _>>()?,
                date: self.date.as_deref().map(|date| day("date", date)).transpose()?,
                zone: self.zone.as_deref().map(zone).transpose()?,
                columns: self.columns.iter().map(column).collect::<Result<_, Error>>()?,
                nights: self.nights.iter().map(night).collect::<Result<_, _>>()?,
                merging,
                ..self.table.clone()
            },
            packets: Filter { groups, ports: self.ports.clone() },
            from: self.from.as_deref().map(|time| moment("from", time)).transpose()?,
            until: self.until.as_deref().map(|time| moment("until", time)).transpose()?,
        })
    }
}

fn day(option: &'static str, text: &str) -> Result<Day, Error> {
    read_date(text, None)
        .map_err(|problem| Error::option(option, format!("{text:?} {}", problem.text())))
}

fn group(text: &str) -> Result<(IpAddr, Option<u16>), Error> {
    let with_port = || text.parse().map(|to: SocketAddr| (to.ip(), Some(to.port())));
    text.parse().map(|address| (address, None)).or_else(|_| with_port()).map_err(|_| {
        Error::option(
            "group",
            format!("{text:?} is not an address: write 224.0.31.1 or 224.0.31.1:14310"),
        )
    })
}

fn night((trading_day, evening): &(String, String)) -> Result<(Day, Day), Error> {
    let (trading_day, evening) = (day("night", trading_day)?, day("night", evening)?);
    if evening >= trading_day {
        let problem = format!("the evening {evening} is not before the trading day {trading_day}");
        return Err(Error::option("night", problem));
    }
    Ok((trading_day, evening))
}

/// Reads a date and time. The seconds, or the whole time of day, may be left out.
fn moment(option: &'static str, text: &str) -> Result<Moment, Error> {
    // What is left out goes after the minutes, and so before any offset.
    let after_minutes = text.find(':').and_then(|colon| text.split_at_checked(colon + 3));
    let (head, tail) = after_minutes.unwrap_or((text, ""));
    let read = |rest: &str| TimeReader::default().read(&format!("{head}{rest}{tail}")).ok();
    let dated = |moment: &Moment| !matches!(moment, Moment::Local { day: None, .. });
    match ["", ":00", " 00:00:00"].into_iter().find_map(|rest| read(rest).filter(dated)) {
        Some(moment) => Ok(moment),
        None => {
            let problem = format!("{text:?} is not a date and time: write 2024-06-14T21:00:00");
            Err(Error::option(option, problem))
        }
    }
}
