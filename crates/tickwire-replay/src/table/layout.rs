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
    headers: Vec<String>,
    /// The instrument that TqSdk puts before each header.
    pub(super) symbol: Option<String>,
    pub(super) databento: bool,
    /// Tickwire wrote the table, so each value is exactly as meant.
    pub(super) own: bool,
    /// The row that the layout was found from is a tick, and no header.
    pub(super) headerless: bool,
    /// The columns of `--rows`, each with a value that chooses a row.
    wanted: Vec<(usize, String)>,
}

impl Layout {
    /// The layout that the current row gives, if it is a header or a row of CTP's struct.
    ///
    /// The error says why a row that surely starts a table cannot be used.
    pub(super) fn find(row: &Cells, options: &TableOptions) -> Result<Option<Self>, String> {
        if !(2..=MAX_COLUMNS).contains(&row.len()) {
            return Ok(None);
        }
        let is_time = |cell: &str| {
            cell.contains(':')
                || cell.replace(',', ".").parse::<f64>().is_ok()
                || TimeReader::default().read(cell).is_ok()
        };
        let time = options.columns.iter().find(|pair| pair.0 == Field::Time);
        let (headers, headerless) =
            match time.and_then(|pair| pair.1.parse::<usize>().ok()?.checked_sub(1)) {
                Some(index)
                    if is_time(row.get(index))
                        && zone_in(row.get(index))
                            .is_none_or(|_| row.get(index).starts_with(char::is_numeric)) =>
                {
                    (vec![String::new(); row.used().len()], true)
                }
                _ if is_struct(row) => (struct_headers(row), true),
                _ => (row.used(), false),
            };
        let mut layout = Self { headerless, ..Self::with_headers(headers) };
        for (field, header) in options.columns.iter().filter(|pair| !pair.1.is_empty()) {
            let Some(index) = layout.named(header) else { return Ok(None) };
            layout.columns.retain(|column| column.0 != *field);
            layout.columns.push((*field, index));
        }
        layout.databento = layout.named("ts_event").is_some()
            && ["rtype", "publisher_id", "instrument_id", "action"]
                .iter()
                .any(|name| layout.named(name).is_some());
        if layout.databento {
            layout.check_schema()?;
        }
        let clash = layout.recognise(options);
        let priced =
            [Field::Last, Field::Bid(0), Field::Ask(0)].iter().any(|&field| layout.has(field));
        // Columns that are chosen by number fit any row, so a tick with a bad time gets this far.
        let is_tick = !headerless && layout.heads_a_value_with_a_number();
        if !layout.has(Field::Time) || !priced || is_tick {
            return Ok(None);
        }
        layout.own = layout.check_version()?;
        for (header, value) in &options.rows {
            let column = layout
                .named(header)
                .ok_or_else(|| format!("there is no column {header:?}: correct --rows"))?;
            layout.wanted.push((column, value.clone()));
        }
        clash.map_or(Ok(Some(layout)), Err)
    }

    pub(super) fn with_headers(headers: Vec<String>) -> Self {
        Self { headers, ..Self::default() }
    }

    /// Whether `--rows` chooses the row.
    #[inline]
    pub(super) fn takes(&self, row: &Cells) -> bool {
        self.wanted.is_empty()
            || self
                .wanted
                .iter()
                .any(|(column, value)| row.get(*column).eq_ignore_ascii_case(value))
    }

    pub(super) fn chooses_by(&self, column: usize) -> bool {
        self.wanted.iter().any(|wanted| wanted.0 == column)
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
            let rank = if self.databento && simplify(header) == "instrumentid" {
                usize::MAX
            } else {
                rank
            };
            if !options.chose(field) && self.columns.iter().all(|column| column.1 != index) {
                found.push((rank, index, field));
            }
            if symbol.is_some_and(|symbol| split_symbol(symbol).1.is_some() || symbol.contains('@'))
            {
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
                Some(best)
                    if field == Field::Time
                        && !self.has(Field::Received)
                        && !options.chose(Field::Received)
                        && !self.is_nanos(best) =>
                {
                    self.columns.push((Field::Received, index));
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
            _ if self.has(field) || options.chose(field) => return None,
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

    fn heads_a_value_with_a_number(&self) -> bool {
        self.columns.iter().any(|&(field, index)| {
            let header = &self.headers[index];
            (field.is_price() || field.is_count()) && header.replace(',', "").parse::<f64>().is_ok()
        })
    }

    fn is_nanos(&self, index: usize) -> bool {
        ["datetimenano", "timens", "tsevent"].contains(&simplify(&self.headers[index]).as_str())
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
        let has = |header| self.named(header).is_some();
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
        let simple = simplify(name);
        (self.headers.iter().position(|header| header == name))
            .or_else(|| {
                name.parse::<usize>().ok()?.checked_sub(1).filter(|&index| index < self.width())
            })
            .or_else(|| {
                self.headers
                    .iter()
                    .position(|header| !simple.is_empty() && simplify(header) == simple)
            })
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

    pub(super) fn header(&self, index: usize) -> &str {
        &self.headers[index]
    }

    /// The field in the last column.
    pub(super) fn last_field(&self) -> Option<Field> {
        self.columns.iter().find(|column| column.1 + 1 == self.width()).map(|column| column.0)
    }

    pub(super) fn error(&self, fault: Fault, origin: &Origin) -> Error {
        origin.row_error(fault.line, fault.column.map(|at| self.describe(at)), fault.problem)
    }

    /// A column's number and header, for a message.
    pub(super) fn describe(&self, index: usize) -> String {
        match self.headers.get(index).filter(|header| !header.is_empty()) {
            Some(header) => format!("{} ({})", index + 1, printable(header)),
            None => (index + 1).to_string(),
        }
    }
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
