//! The fields that a column can hold, and the headers that recorders give them.

use std::fmt;
use std::str::FromStr;

use heck::ToSnakeCase;
use itertools::Itertools;
use tickwire::market::Tick;

use crate::time::Zone;

/// What a column holds, named as in `--columns`. A level of the book counts from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Field {
    Instrument,
    Exchange,
    Time,
    Millis,
    Micros,
    Nanos,
    /// A date that is usually the calendar's.
    Date,
    TradingDay,
    ActionDay,
    Received,
    Last,
    LastSize,
    Volume,
    Turnover,
    OpenInterest,
    PreviousSettlement,
    UpperLimit,
    LowerLimit,
    TradingStatus,
    TickKind,
    Bid(usize),
    Ask(usize),
    BidSize(usize),
    AskSize(usize),
}

use Field::*;

/// Each field's headers without case or punctuation, best first.
///
/// `换手率` is a turnover rate, but a much-copied CTP recorder writes the turnover under it.
const HEADERS: [(Field, &str); 20] = [
    (
        Instrument,
        "instrumentid instrument symbol 合约代码 合约 合约编号 contract code 代码 ticker securityid \
         vtsymbol localsymbol orderbookid",
    ),
    (Exchange, "exchangeid exchange 交易所代码 交易所 市场代码 exchg"),
    (
        Time,
        "datetimenano timens tsevent updatetime 最后修改时间 更新时间 exchangetime datetime 日期时间 time \
         时间 行情时间 ticktime actiontime timestamp 北京时间",
    ),
    (
        Millis,
        "updatemillisec updatemillisecond updatemillisecs 最后修改毫秒 更新毫秒 毫秒 millisec \
         millisecond milliseconds millis updatems msec ms",
    ),
    (
        Micros,
        "updatemicrosec 微秒 microsec microsecs microsecond microseconds micros micro usec usecs us",
    ),
    (Nanos, "updatenanosec 纳秒 nanosec nanosecond nanoseconds nanos nsec"),
    (Date, "date 日期"),
    (TradingDay, "tradingday tradingdate tradedate tradeday 交易日 交易日期"),
    (ActionDay, "actionday actiondate 业务日期 自然日 实际日期"),
    (Received, "received tsrecv localtime localtimestamp receivetime recvtime 本地时间 接收时间"),
    (Last, "lastprice last 最新价 最新 lastpx 成交价 price current"),
    (LastSize, "lastvolume lastsize lastqty 现手 现量 size tradesize tradevolume qty quantity"),
    (Volume, "volume totalvolume 成交量 数量 总成交量 vol"),
    (Turnover, "turnover totalturnover amount 成交金额 成交额 换手率"),
    (OpenInterest, "openinterest 持仓量 持仓 oi"),
    (
        PreviousSettlement,
        "presettlementprice previoussettlement presettlement prevsettlement 上次结算价 昨结算价 昨结算",
    ),
    (UpperLimit, "upperlimitprice upperlimit limitup 涨停板价 涨停价"),
    (LowerLimit, "lowerlimitprice lowerlimit limitdown 跌停板价 跌停价"),
    (TradingStatus, "tradingstatus"),
    (TickKind, "tickkind"),
];

type LevelField = fn(usize) -> Field;

/// The same for the book, with the level's number taken out of the header.
const LEVEL_HEADERS: [(LevelField, &str); 4] = [
    (Bid, "bidprice bid bidpx 申买价 买价 bp buyprice bestbid b"),
    (Ask, "askprice ask askpx 申卖价 卖价 ap sellprice bestask offer a s sp"),
    (BidSize, "bidvolume bidsize bidsz bidvol bidqty 申买量 买量 bv buyvolume"),
    (AskSize, "askvolume asksize asksz askvol askqty 申卖量 卖量 av sv sellvolume"),
];

/// The words by which a header names a zone. Those with no zone stand for several, or for one that
/// people also write when summer time makes it wrong.
const ZONE_WORDS: [(&str, &str); 6] = [
    ("et eastern ny newyork", "America/New_York"),
    ("ct central chicago", "America/Chicago"),
    ("berlin frankfurt paris", "Europe/Berlin"),
    ("beijing shanghai singapore bjt hkt sgt 北京时间", "+08:00"),
    ("tokyo jst kst", "+09:00"),
    ("est edt cst cdt mst mdt pst pdt pt cet cest mez bst ist aest msk london", ""),
];

/// The zone that a header names, or as the error a word that could stand for several.
pub(super) fn zone_in(header: &str) -> Option<Result<Zone, String>> {
    let lower = header.to_ascii_lowercase();
    if let Some(at) = lower.find("utc").or(lower.find("gmt")) {
        let offset =
            lower[at + 3..].split(|c: char| !"+-: ".contains(c) && !c.is_ascii_digit()).next();
        return Some(Zone::parse(&format!("UTC{}", offset?)).ok_or_else(|| header[at..].into()));
    }
    let remark = header.split(['(', '（', '[', ')', '）', ']']).nth(1);
    remark.filter(|it| it.contains(['/', '+', '-'])).and_then(Zone::parse).map(Ok).or_else(|| {
        let word = |word: &str| Some(Zone::parse(zone_of(word)?).ok_or_else(|| word.into()));
        header.replace("New York", "NewYork").split(|c: char| !c.is_alphanumeric()).find_map(word)
    })
}

fn zone_of(word: &str) -> Option<&'static str> {
    let names = |words: &str| words.split(' ').any(|known| known.eq_ignore_ascii_case(word));
    ZONE_WORDS.iter().find(|known| names(known.0)).map(|known| known.1)
}

/// A header in lower case, with only its letters and digits, and with no zone or remark in brackets.
pub(super) fn simplify(header: &str) -> String {
    let name = header.split(['(', '（', '[']).next().unwrap_or_default().to_lowercase();
    let of_time = name.contains("time") || name.contains("date");
    let words = name.split(|c: char| !c.is_alphanumeric());
    let kept: String = words.filter(|word| !of_time || zone_of(word).is_none()).collect();
    if of_time { kept.replace("utc", "").replace("gmt", "") } else { kept }
}

/// The number that a table gives the best level of its book. Databento's is 0, and CTP's is 1.
pub(super) fn best_level(headers: &[String]) -> usize {
    let is_level_0 = |header: &String| {
        let header = simplify(header.rsplit('.').next().unwrap_or_default());
        Field::recognise(&header, 0).is_some()
            && Field::recognise(&header, 1).is_none()
            && header.ends_with('0')
    };
    usize::from(!headers.iter().any(is_level_0))
}

impl Field {
    /// The field that a simplified header stands for, and its rank among that field's headers.
    ///
    /// The best level of the book has the number `best`.
    pub(super) fn recognise(header: &str, best: usize) -> Option<(Self, usize)> {
        let rank = |headers: &str, header: &str| headers.split(' ').position(|it| it == header);
        HEADERS.iter().find_map(|it| Some((it.0, rank(it.1, header)?))).or_else(|| {
            let (name, level) = split_level(header, best)?;
            let known = LEVEL_HEADERS.iter().find_map(|it| Some((it.0(level), rank(it.1, &name)?)));
            // A name of two letters needs its level to be told from any other.
            known.filter(|_| name.len() < header.len() || name.len() > 2)
        })
    }

    /// Whether its cell gives a value of a tick with no help from other cells.
    pub(super) fn stands_alone(self) -> bool {
        self.is_number() || matches!(self, Exchange | Received | TradingStatus | TickKind)
    }

    pub(super) fn is_price(self) -> bool {
        matches!(self, Last | Bid(_) | Ask(_) | PreviousSettlement | UpperLimit | LowerLimit)
    }

    pub(super) fn is_number(self) -> bool {
        self.is_price() || self.is_count() || self == Turnover
    }

    pub(super) fn is_count(self) -> bool {
        matches!(self, LastSize | Volume | OpenInterest | BidSize(_) | AskSize(_))
    }
}

/// A header without its level, and the level counted from 0.
fn split_level(header: &str, best: usize) -> Option<(String, usize)> {
    let digit = |c: char| {
        c.to_digit(10).map(|d| d as usize).or("〇一二三四五六七八九十".chars().position(|d| d == c))
    };
    let name = header.chars().filter(|&c| digit(c).is_none()).collect::<String>();
    let level = match header.chars().filter_map(digit).collect::<Vec<_>>()[..] {
        [] => 0,
        [level] | [0, level] => level.checked_sub(best)?,
        _ => return None,
    };
    (level < Tick::DEPTH).then_some((name, level))
}

/// Shows the name that `--columns` takes.
impl fmt::Display for Field {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = format!("{self:?}").split('(').next().unwrap_or_default().to_snake_case();
        match *self {
            Bid(at) | Ask(at) | BidSize(at) | AskSize(at) if at > 0 => {
                write!(f, "{name}{}", at + 1)
            }
            _ => f.write_str(&name),
        }
    }
}

/// Reads a field's own name, or any header that is known to stand for it.
impl FromStr for Field {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        Self::recognise(&simplify(name), 1).map(|(field, _)| field).ok_or_else(|| {
            let names = HEADERS.iter().map(|known| known.0).join(", ");
            format!("{name:?} is not a field: use {names}, or bid, bid_size and so on to ask_size5")
        })
    }
}
