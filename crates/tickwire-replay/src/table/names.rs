//! What names say: an instrument's exchange, and a file's instrument and date.

use std::path::Path;

use itertools::Itertools;
use tickwire::market::Exchange;

use crate::time::{Day, read_date};

/// Each Chinese futures exchange's products. Vendors change their letter case, and none clash.
const PRODUCTS: [(Exchange, &str); 6] = [
    (Exchange::SHFE, "ad ag al ao au br bu cu fu hc ni op pb rb ru sn sp ss wr zn"),
    (Exchange::INE, "bc ec lu nr sc"),
    (Exchange::DCE, "a b bb bz c cs eb eg fb i j jd jm l lg lh m p pg pp rr v y"),
    (Exchange::GFEX, "lc pd ps pt si"),
    (Exchange::CFFEX, "HO IC IF IH IM IO MO T TF TL TS"),
    (
        Exchange::CZCE,
        "AP CF CJ CY ER FG JR LR MA ME OI PF PK PL PM PR PX RI RM RO RS SA SF SH SM SR TA TC UR WH \
         WS WT ZC",
    ),
];

/// Products whose symbols American exchanges use too: silver, corn, notes, oils and platinum.
const SHARED: [&str; 6] = ["SI", "ZC", "ZN", "HO", "RB", "PL"];

/// Where a table's zone, header and products place it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Region {
    China,
    Abroad,
    #[default]
    Unknown,
}

/// The exchange that a cell or a part of a symbol names.
pub(super) fn exchange_named(name: &str) -> Option<Exchange> {
    let name = name.to_ascii_uppercase();
    // Python prints vn.py's enum as `Exchange.SHFE`.
    Some(match name.strip_prefix("EXCHANGE.").unwrap_or(&name) {
        "SHF" | "XSGE" | "上期所" => Exchange::SHFE,
        "XDCE" | "大商所" => Exchange::DCE,
        "ZCE" | "CZC" | "XZCE" | "郑商所" => Exchange::CZCE,
        "CFE" | "CFX" | "CCFX" | "中金所" => Exchange::CFFEX,
        "XINE" | "能源中心" => Exchange::INE,
        "GFE" | "广期所" => Exchange::GFEX,
        "GLOBEX" | "XCME" => Exchange::CME,
        "XCBT" | "CBT" => Exchange::CBOT,
        "XNYM" | "NYM" => Exchange::NYMEX,
        "XCEC" | "CMX" => Exchange::COMEX,
        "XEUR" => Exchange::EUREX,
        name if name.starts_with(|c: char| c.is_ascii_digit()) => return None,
        name => name.parse().ok().filter(|&exchange| exchange != Exchange::UNKNOWN)?,
    })
}

/// Splits TqSdk's `SHFE.rb2410` or vn.py's `rb2410.SHFE` into the instrument and its exchange.
pub(crate) fn split_symbol(symbol: &str) -> (&str, Option<Exchange>) {
    let named = |name, exchange| Some((name, Some(exchange_named(exchange)?)));
    let prefixed = symbol.split_once('.').and_then(|(exchange, name)| named(name, exchange));
    let suffixed = || symbol.rsplit_once('.').and_then(|(name, exchange)| named(name, exchange));
    prefixed.or_else(suffixed).unwrap_or((symbol, None))
}

/// The same, with the exchange of a Chinese product where `region` leaves no doubt that it is one.
pub(super) fn split_listed(symbol: &str, region: Region) -> (&str, Option<Exchange>) {
    let (name, exchange) = split_symbol(symbol);
    let (product, month) = split_contract(name).unwrap_or_default();
    let chinese = match region {
        Region::China => true,
        Region::Unknown => !(SHARED.contains(&product) && month == 4),
        // Exchanges elsewhere write their symbols in capitals.
        Region::Abroad => product.contains(char::is_lowercase),
    };
    (name, exchange.or_else(|| exchange_of(name).filter(|_| chinese)))
}

/// The Chinese exchange that lists a future, an option on it, or a spread whose first leg it is.
fn exchange_of(instrument: &str) -> Option<Exchange> {
    let leg = instrument.split('&').next()?.rsplit(' ').next()?;
    let (product, month) = split_contract(leg)?;
    let lists =
        |products: &str| products.split(' ').any(|known| known.eq_ignore_ascii_case(product));
    // Only Zhengzhou writes a month in three digits.
    let new_at_czce = month == 3 && product.bytes().all(|byte| byte.is_ascii_uppercase());
    (PRODUCTS.iter().find(|(_, products)| lists(products)).map(|&(exchange, _)| exchange))
        .or(new_at_czce.then_some(Exchange::CZCE))
}

/// The product that a Chinese contract's name starts with, and how many digits its month has.
fn split_contract(name: &str) -> Option<(&str, usize)> {
    let letters = name.bytes().take_while(u8::is_ascii_alphabetic).count();
    let digits = name.bytes().skip(letters).take_while(u8::is_ascii_digit).count();
    ((1..=2).contains(&letters) && (3..=4).contains(&digits)).then(|| (&name[..letters], digits))
}

/// Whether the name is a spread's, for which a price of zero is ordinary.
pub(super) fn is_spread(instrument: &str) -> bool {
    let legs =
        instrument.split('-').filter(|leg| leg.len() > 2 && leg.starts_with(char::is_alphabetic));
    instrument.contains(['&', ':']) || legs.count() > 1
}

/// Whether it is a Chinese exchange that can have night sessions.
#[inline]
pub(super) fn is_chinese(exchange: Exchange) -> bool {
    exchange == Exchange::SGE || PRODUCTS.iter().any(|&(known, _)| known == exchange)
}

#[inline]
pub(super) fn is_in_china(exchange: Exchange) -> bool {
    is_chinese(exchange) || matches!(exchange, Exchange::SSE | Exchange::SZSE)
}

/// Whether a name that no Chinese exchange lists is spelt as other exchanges spell theirs.
pub(super) fn is_foreign(name: &str) -> bool {
    let root = name.trim_end_matches(|c: char| c.is_ascii_digit());
    let in_capitals = root.len() > 1 && root.bytes().all(|byte| byte.is_ascii_uppercase());
    // Vendors name a continuous contract `IF88` or `IFL8`, and a share `SZ000001`.
    let listed = |root: &str| exchange_of(&format!("{root}0000")).is_some();
    is_globex(name)
        || (in_capitals
            && name.len() - root.len() <= 4
            && !listed(root)
            && !root.strip_suffix('L').is_some_and(listed))
}

/// Whether a name ends with a month's letter and a year, as `ESU4` does.
fn is_globex(name: &str) -> bool {
    let root = name.trim_end_matches(|c: char| c.is_ascii_digit());
    (3..=4).contains(&root.len())
        && (1..=2).contains(&(name.len() - root.len()))
        && root.ends_with(|month| "FGHJKMNQUVXZ".contains(month))
        && !root.contains(char::is_lowercase)
}

/// The one instrument in a file's name, such as `al1712_market_data.csv` or `SP m2409&m2501.csv`.
pub(super) fn instrument_in(path: &Path) -> Option<String> {
    let name = path.file_name()?.to_str()?;
    let pieces = || name.split(['_', '.']);
    if let Some(spread) = pieces().find(|piece| piece.contains('&') && exchange_of(piece).is_some())
    {
        return Some(spread.into());
    }
    let found = pieces().flat_map(contracts_in).max_set_by_key(|name| exchange_of(name).is_some());
    found.into_iter().all_equal_value().ok()
}

fn contracts_in(piece: &str) -> Vec<String> {
    let words: Vec<_> = piece.split(|c: char| !c.is_ascii_alphanumeric()).collect();
    let contract = |at: usize| match words[at..] {
        [future, side @ ("C" | "P"), strike, ..] if split_contract(future).is_some() => {
            Some(format!("{future}-{side}-{strike}"))
        }
        [word, ..] if split_contract(word).is_some() || is_globex(word) => Some(word.into()),
        _ => None,
    };
    (0..words.len()).filter_map(contract).collect()
}

/// The first date in a file's name, or else that of its folder or its zip archive.
pub(super) fn date_in(path: &Path) -> Option<Day> {
    let name = path.file_name()?.to_string_lossy();
    let numbers: Vec<_> = name.split(|c: char| !c.is_ascii_digit()).collect();
    let date = |at: usize| match numbers[at..] {
        [date, ..] if matches!(date.len(), 8 | 12 | 14) => read_date(&date[..8], None).ok(),
        [year, month, day, ..] if [year.len(), month.len(), day.len()] == [4, 2, 2] => {
            read_date(&[year, month, day].concat(), None).ok()
        }
        _ => None,
    };
    let folder = || match path.parent()? {
        zip if zip.extension().is_some_and(|end| end.eq_ignore_ascii_case("zip")) => date_in(zip),
        folder => read_date(folder.file_name()?.to_str()?, None).ok(),
    };
    (0..numbers.len()).find_map(date).or_else(folder)
}
