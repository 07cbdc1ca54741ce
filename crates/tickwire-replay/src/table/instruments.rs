//! The instruments that a table names, each worked out once.

use std::collections::HashMap;

use tickwire::market::{Exchange, Instrument};

use super::dating::Trail;
use super::layout::Layout;
use super::{Field, decode, export, names, same};

/// How many instruments are remembered. Past that they are forgotten and learnt again.
const MAX_INSTRUMENTS: usize = 100_000;

pub(super) struct Known {
    cell: Box<[u8]>,
    pub(super) instrument: Instrument,
    /// The exchange that its name gives.
    pub(super) exchange: Exchange,
    pub(super) spread: bool,
    pub(super) trail: Trail,
}

#[derive(Default)]
pub(super) struct Instruments {
    /// The instrument of a row that names none.
    default: Option<String>,
    /// The cells hold Databento's numbers, and no names.
    numbered: bool,
    /// The cells are as Tickwire exports them.
    own: bool,
    known: Vec<Known>,
    places: HashMap<Box<[u8]>, usize>,
    latest: usize,
}

impl Instruments {
    pub(super) fn new(default: Option<String>) -> Self {
        Self { default, ..Self::default() }
    }

    pub(super) fn set_layout(&mut self, layout: &Layout) {
        if layout.symbol.is_some() && layout.symbol != self.default {
            *self = Self::new(layout.symbol.clone());
        }
        self.own = layout.own;
        self.numbered =
            layout.databento && layout.index(Field::Instrument) == layout.named("instrument_id");
    }

    pub(super) fn knows(&self, cell: &[u8]) -> bool {
        self.places.contains_key(cell)
    }

    #[inline]
    pub(super) fn find(&mut self, cell: &[u8]) -> Result<&mut Known, String> {
        if self.known.get(self.latest).is_none_or(|known| !same(&known.cell, cell)) {
            self.latest = match self.places.get(cell) {
                Some(&place) => place,
                None => self.learn(cell)?,
            };
        }
        Ok(&mut self.known[self.latest])
    }

    #[cold]
    fn learn(&mut self, cell: &[u8]) -> Result<usize, String> {
        let text = decode(cell).replace("\"\"", "\"");
        let (name, exchange) = match (text.trim(), &self.default) {
            _ if self.own => (export::from_text(&text), None),
            (_, Some(name)) if self.numbered && name.parse::<u32>().is_err() => {
                if !self.known.is_empty() {
                    return Err(format!(
                        "there are several instrument ids, so {name} cannot name them all: export \
                         the file with symbols, or choose an id with --instrument"
                    ));
                }
                (name.as_str(), None)
            }
            ("", Some(default)) => names::split_symbol(default),
            ("", None) => return Err("the instrument is missing: name it with --instrument".into()),
            (symbol, _) => names::split_symbol(symbol),
        };
        let known = Known {
            cell: cell.into(),
            instrument: Instrument::new(name).map_err(|error| error.to_string())?,
            exchange: exchange.or_else(|| names::exchange_of(name)).unwrap_or_default(),
            spread: names::is_spread(name),
            trail: Trail::default(),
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
