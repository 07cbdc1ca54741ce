//! Which column holds which field, from a header or from the order of CTP's struct.

use tickwire::market::Tick;

use super::field::{Field, best_level, simplify, zone_in};
use super::names::split_symbol;
use super::options::TableOptions;
use super::rows::{Cells, Fault};
use crate::error::{Error, printable};
use crate::status::Origin;
use crate::time::{TimeReader, read_date};

/// The members of CTP's `CThostFtdcDepthMarketDataField` before the book, and after it.
const STRUCT_HEAD: &str = "TradingDay InstrumentID ExchangeID ExchangeInstID LastPrice \
    PreSettlementPrice PreClosePrice PreOpenInterest OpenPrice HighestPrice LowestPrice Volume \
    Turnover OpenInterest ClosePrice SettlementPrice UpperLimitPrice LowerLimitPrice PreDelta \
    CurrDelta UpdateTime UpdateMillisec";
const STRUCT_TAIL: &str = "AveragePrice ActionDay";
const STRUCT_TIME: usize = 20;
const STRUCT_LEN: usize = 44;
/// The headers of times that need no second clock.
const EXACT_TIMES: [&str; 3] = ["datetimenano", "timens", "tsevent"];
/// No table of ticks has more columns than this, and a wider row is not looked at as a header.
pub(super) const MAX_COLUMNS: usize = 1000;

/// The header of an empty last column that marks a table as Tickwire's own, before its version.
pub(super) const OWN_MARK: &str = "tickwire_v";
pub(super) const OWN_VERSION: u32 = 1;

#[derive(Clone, Debug, Default)]
pub(super) struct Layout {
    /// Each field that the table has, with its column.
    pub(super) columns: Vec<(Field, usize)>,
    /// One for each cell that a row must have. They are empty for a column with no name.
    pub(super) headers: Vec<String>,
    /// The instrument that TqSdk puts before each header.
    pub(super) symbol: Option<String>,
    pub(super) databento: bool,
    /// Tickwire wrote the table, so each value is exactly as meant.
    pub(super) own: bool,
    /// The row that the layout was found from is a tick, and no header.
    pub(super) headerless: bool,
    /// The columns of `--rows`, each with a value that chooses a row.
    pub(super) wanted: Vec<(usize, String)>,
}

impl Layout {
    /// The layout that the current row gives, if it is a header or a row of CTP's struct.
    ///
    /// The error says why a row that surely starts a table cannot be used.
    pub(super) fn find(row: &Cells, options: &TableOptions) -> Result<Option<Self>, String> {
        if !(2..=MAX_COLUMNS).contains(&row.len()) {
            return Ok(None);
        }
        let time = options.columns.iter().find(|pair| pair.0 == Field::Time);
        let time =
            time.and_then(|pair| Some(row.get(pair.1.parse::<usize>().ok()?.checked_sub(1)?)));
        let (headers, headerless) = match time {
            Some(cell) if is_time(cell) => (vec![String::new(); row.used().len()], true),
            _ if is_struct(row) => (struct_headers(row), true),
            _ => (row.used(), false),
        };
        let mut layout = Self { headers, headerless, ..Self::default() };
        for (field, header) in options.columns.iter().filter(|pair| !pair.1.is_empty()) {
            let Some(index) = layout.named(header) else { return Ok(None) };
            layout.columns.retain(|column| column.0 != *field);
            layout.columns.push((*field, index));
        }
        let marks = ["rtype", "publisher_id", "instrument_id", "action"];
        layout.databento = layout.heads("ts_event") && marks.iter().any(|it| layout.heads(it));
        if layout.databento {
            layout.check_schema()?;
        }
        let clash = layout.recognise(options);
        let priced =
            [Field::Last, Field::Bid(0), Field::Ask(0)].iter().any(|&field| layout.has(field));
        // Columns that are chosen by number fit any row, so a tick with a bad time gets this far.
        let heads_with_a_value =
            |it: &(Field, usize)| it.0.is_number() && is_number(&layout.headers[it.1]);
        let is_tick = !headerless && layout.columns.iter().any(heads_with_a_value);
        if !layout.has(Field::Time) || !priced || is_tick {
            return Ok(None);
        }
        layout.own = layout.check_version()?;
        for (header, value) in &options.rows {
            let absent = || format!("there is no column {header:?}: correct --rows");
            layout.wanted.push((layout.named(header).ok_or_else(absent)?, value.clone()));
        }
        clash.map_or(Ok(Some(layout)), Err)
    }

    /// Whether `--rows` chooses the row.
    #[inline]
    pub(super) fn takes(&self, row: &Cells) -> bool {
        let fits = |(column, value): &(usize, String)| row.get(*column).eq_ignore_ascii_case(value);
        self.wanted.is_empty() || self.wanted.iter().any(fits)
    }

    /// Gives each field that was not chosen its best column, and tells of two that tie.
    fn recognise(&mut self, options: &TableOptions) -> Option<String> {
        let (mut found, best) = (Vec::new(), best_level(&self.headers));
        for (index, header) in self.headers.iter().enumerate() {
            let whole = Field::recognise(&simplify(header), best).map(|known| (known, None));
            let prefixed = || {
                let (symbol, name) = header.rsplit_once('.')?;
                Some((Field::recognise(&simplify(name), best)?, Some(symbol)))
            };
            let Some(((field, rank), symbol)) = whole.or_else(prefixed) else { continue };
            // Databento's `instrument_id` is a number, and its `symbol` is the name.
            let is_id = self.databento && simplify(header) == "instrumentid";
            if !options.chose(field) && self.columns.iter().all(|column| column.1 != index) {
                found.push((if is_id { usize::MAX } else { rank }, index, field));
            }
            if symbol.is_some_and(|it| split_symbol(it).1.is_some() || it.contains('@')) {
                self.symbol = symbol.map(String::from);
            }
        }
        found.sort_by_key(|&(rank, index, _)| (rank, index));
        let mut clash = None;
        for &(rank, index, field) in &found {
            match self.index(field) {
                None => self.columns.push((field, index)),
                Some(best) if found.contains(&(rank, best, field)) => {
                    let (one, other) = (self.describe(best), self.describe(index));
                    clash = Some(format!(
                        "columns {one} and {other} both hold `{field}`: choose with --columns {field}={}",
                        best + 1
                    ));
                }
                // Beside the exchange's time of day, a recorder's own clock may hold the only date.
                Some(best) if field == Field::Time && self.lacks(Field::Received, options) => {
                    let is_exact = EXACT_TIMES.contains(&simplify(&self.headers[best]).as_str());
                    self.columns.extend((!is_exact).then_some((Field::Received, index)));
                }
                Some(_) => {}
            }
        }
        clash
    }

    /// The columns that hold no field.
    pub(super) fn unread(&self) -> impl Iterator<Item = usize> {
        (0..self.width()).filter(|&index| self.columns.iter().all(|column| column.1 != index))
    }

    /// A column that is not read and seems to hold `field`, which the table would otherwise lack.
    pub(super) fn overlooked(&self, field: Field, options: &TableOptions) -> Option<usize> {
        let hints = match field {
            _ if !self.lacks(field, options) => return None,
            Field::Bid(_) => ["bid", "买"],
            Field::Ask(_) => ["ask", "卖"],
            Field::Millis => ["milli", "毫秒"],
            Field::Micros => ["micros", "微秒"],
            _ => ["nano", "纳秒"],
        };
        let of_another_clock = ["local", "rec", "latency", "delay", "本地"];
        self.unread().find(|&index| {
            let has = |word: &&str| self.headers[index].to_lowercase().contains(word);
            hints.iter().any(has) && !of_another_clock.iter().any(has)
        })
    }

    fn check_schema(&self) -> Result<(), String> {
        const MARKS: [(&str, &str); 6] = [
            ("order_id", "mbo"),
            ("close", "ohlcv"),
            ("stat_type", "statistics"),
            ("min_price_increment", "definition"),
            ("is_trading", "status"),
            ("paired_qty", "imbalance"),
        ];
        let has = |header| self.heads(header);
        // A user may add `order_id` to ticks. Each row's `rtype` is checked as it is read.
        let ticks = has("bid_px_00") || has("depth") || (has("rtype") && !has("channel_id"));
        let schema =
            MARKS.iter().find(|&&(header, schema)| has(header) && !(schema == "mbo" && ticks));
        schema.map_or(Ok(()), |(_, schema)| Err(crate::databento::no_ticks_in(schema)))
    }

    /// Whether Tickwire wrote the table.
    fn check_version(&self) -> Result<bool, String> {
        let version =
            |header: &String| header.to_lowercase().strip_prefix(OWN_MARK)?.parse::<u32>().ok();
        match self.headers.iter().find_map(version) {
            Some(newer) if newer > OWN_VERSION => Err(format!(
                "it is a Tickwire table of version {newer}, and this build reads up to version \
                 {OWN_VERSION}: upgrade Tickwire"
            )),
            version => Ok(version.is_some()),
        }
    }

    /// The column with this header, in any letter case, or with this number.
    pub(super) fn named(&self, name: &str) -> Option<usize> {
        let (simple, headers) = (simplify(name), || self.headers.iter());
        let numbered =
            || name.parse::<usize>().ok()?.checked_sub(1).filter(|&at| at < self.width());
        let alike = || headers().position(|it| !simple.is_empty() && simplify(it) == simple);
        headers().position(|header| header == name).or_else(numbered).or_else(alike)
    }

    pub(super) fn heads(&self, name: &str) -> bool {
        self.named(name).is_some()
    }

    /// Whether no column holds `field`, and the user has not said that none does.
    fn lacks(&self, field: Field, options: &TableOptions) -> bool {
        !self.has(field) && !options.chose(field)
    }

    pub(super) fn index(&self, field: Field) -> Option<usize> {
        self.columns.iter().find(|column| column.0 == field).map(|column| column.1)
    }

    pub(super) fn has(&self, field: Field) -> bool {
        self.index(field).is_some()
    }

    #[inline]
    pub(super) fn width(&self) -> usize {
        self.headers.len()
    }

    /// The field in the last column.
    pub(super) fn last_field(&self) -> Option<Field> {
        self.columns.iter().find(|column| column.1 + 1 == self.width()).map(|column| column.0)
    }

    pub(super) fn error(&self, fault: Fault, origin: &Origin) -> Error {
        origin.cell_error(fault.line, fault.column.map(|at| self.describe(at)), &fault.problem)
    }

    /// A column's number and header, for a message.
    pub(super) fn describe(&self, index: usize) -> String {
        match self.headers.get(index).filter(|header| !header.is_empty()) {
            Some(header) => format!("{} ({})", index + 1, printable(header)),
            None => (index + 1).to_string(),
        }
    }
}

/// Whether a cell is meant for a time, even a bad one, and is no header such as `Time (UTC+8:00)`.
fn is_time(cell: &str) -> bool {
    let fits = cell.contains(':') || is_number(cell) || TimeReader::default().read(cell).is_ok();
    fits && (cell.starts_with(char::is_numeric) || zone_in(cell).is_none())
}

fn is_number(cell: &str) -> bool {
    cell.replace(',', "").parse::<f64>().is_ok()
}

fn is_struct(row: &Cells) -> bool {
    let timed = match row.get(STRUCT_TIME) {
        "" => read_date(row.get(0), None).is_ok(),
        time => time.starts_with(char::is_numeric) && time.contains(':'),
    };
    // The first versions of the struct had no `ActionDay`.
    row.len() >= STRUCT_LEN - 1 && timed
}

fn struct_headers(row: &Cells) -> Vec<String> {
    let book = (1..=Tick::DEPTH).flat_map(|level| {
        ["BidPrice", "BidVolume", "AskPrice", "AskVolume"].map(|name| format!("{name}{level}"))
    });
    let words = |text: &'static str| text.split(' ').map(String::from);
    let mut headers: Vec<_> = words(STRUCT_HEAD).chain(book).chain(words(STRUCT_TAIL)).collect();
    // Since version 6.5.1 the struct keeps the old, short name's place, and has the name at its end.
    if row.len() >= STRUCT_LEN + 2 && row.get(STRUCT_LEN).starts_with(char::is_alphabetic) {
        let name = std::mem::replace(&mut headers[1], "reserve1".into());
        headers.push(name);
    }
    headers.resize(row.len().min(headers.len()).max(row.used().len()), String::new());
    headers
}
