//! The instruments that a table names, each worked out once.

use std::collections::HashMap;

use tickwire::market::{Exchange, Instrument};

use super::export;
use super::field::Field;
use super::layout::Layout;
use super::names::{self, Region};
use super::row::Trail;

/// How many instruments are remembered. Past that they are forgotten and learnt again.
const MAX_INSTRUMENTS: usize = 100_000;
const MIXED_ENCODINGS: &str =
    "the instrument is not in the encoding that the file starts in: save it as UTF-8";

pub(super) struct Known {
    pub(super) instrument: Instrument,
    /// The exchange that its name gives.
    pub(super) exchange: Exchange,
    pub(super) spread: bool,
    pub(super) trail: Trail,
    /// The last cell of its latest row, against which a cut is seen.
    pub(super) last_cell: String,
}

#[derive(Default)]
pub(super) struct Instruments {
    /// The instrument of a row that names none.
    default: Option<String>,
    /// The cells hold Databento's numbers, and no names.
    numbered: bool,
    /// The cells are as Tickwire exports them.
    own: bool,
    region: Region,
    known: Vec<Known>,
    places: HashMap<Box<str>, usize>,
}

impl Instruments {
    pub(super) fn new(default: Option<String>, region: Region) -> Self {
        Self { default, region, ..Self::default() }
    }

    pub(super) fn set_layout(&mut self, layout: &Layout) {
        if layout.symbol.is_some() && layout.symbol != self.default {
            *self = Self::new(layout.symbol.clone(), self.region);
        }
        self.own = layout.own;
        self.numbered =
            layout.databento && layout.index(Field::Instrument) == layout.named("instrument_id");
    }

    pub(super) fn get(&self, cell: &str) -> Option<&Known> {
        self.places.get(cell).map(|&place| &self.known[place])
    }

    /// Whether `cell` is no known name, but is how one starts.
    pub(super) fn is_start_of_another(&self, cell: &str) -> bool {
        self.get(cell).is_none() && self.places.keys().any(|known| known.starts_with(cell))
    }

    #[inline]
    pub(super) fn find(&mut self, cell: &str) -> Result<&mut Known, String> {
        let place = self.places.get(cell).copied().map_or_else(|| self.learn(cell), Ok)?;
        Ok(&mut self.known[place])
    }

    #[cold]
    fn learn(&mut self, cell: &str) -> Result<usize, String> {
        let (name, exchange) = match (cell.trim(), &self.default) {
            _ if self.own => (export::from_text(cell), None),
            _ if cell.contains('\u{fffd}') => return Err(MIXED_ENCODINGS.into()),
            (_, Some(name)) if self.numbered && name.parse::<u32>().is_err() => {
                if !self.known.is_empty() {
                    return Err(format!(
                        "there are several instrument ids, so {name} cannot name them all: export \
                         the file with symbols, or choose an id with --instrument"
                    ));
                }
                (name.as_str(), None)
            }
            ("", Some(default)) => names::split_listed(default, self.region),
            ("", None) => return Err("the instrument is missing: name it with --instrument".into()),
            (symbol, _) => names::split_listed(symbol, self.region),
        };
        let known = Known {
            instrument: Instrument::new(name).map_err(|error| error.to_string())?,
            exchange: exchange.unwrap_or_default(),
            spread: names::is_spread(name),
            trail: Trail::default(),
            last_cell: String::new(),
        };
        if self.known.len() == MAX_INSTRUMENTS {
            self.known.clear();
            self.places.clear();
        }
        self.places.insert(cell.into(), self.known.len());
        self.known.push(known);
        Ok(self.known.len() - 1)
    }
}
