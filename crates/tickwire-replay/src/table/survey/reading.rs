//! How a table is to be read: the survey's result, and its proofs about numbers and places.

use itertools::Itertools;
use tickwire::market::Price;

use super::sample::Sample;
use super::{meaning, times};
use crate::input::Input;
use crate::table::field::Field;
use crate::table::header::{SAMPLE_LEN, Start};
use crate::table::layout::Layout;
use crate::table::names::{Region, is_in_china, split_listed};
use crate::table::number::{DecimalMark, Numbers, is_absent, proven_mark};
use crate::table::options::TableOptions;
use crate::table::rows::Fault;
use crate::time::{Moment, Subsecond, TimeReader, Zone};

/// How much text is searched for a date that proves whether the day or the month comes first.
const LONG_SAMPLE_LEN: usize = 16 << 20;

#[derive(Clone, Default)]
pub(crate) struct Survey {
    pub(crate) numbers: Numbers,
    pub(crate) times: TimeReader,
    /// It is `None` if no row so far has digits after its seconds.
    pub(crate) subsecond: Option<Subsecond>,
    pub(crate) newest_first: bool,
    /// The zone that the flag, the header or the format gives.
    pub(crate) zone: Option<Zone>,
    /// The header or a product shows that a Chinese recorder wrote the table.
    pub(crate) chinese: bool,
    /// The columns are CTP's own, so its days are as each exchange sends them.
    pub(crate) ctp: bool,
    pub(crate) region: Region,
    /// Some price is below zero and is not -1, so -1 can be a price too.
    pub(crate) negatives: bool,
    /// Fields whose columns were shown to hold another field, or none.
    pub(crate) corrections: Vec<meaning::Correction>,
    /// The header of the column that tells trades from quotes, and its one value.
    pub(crate) row_type: Option<(String, String)>,
    /// A whole cell of the last column has at least this length, and this many decimal places.
    pub(crate) ending: (usize, usize),
}

impl Survey {
    /// The zone of a time that is not known to be in another.
    pub(crate) fn usual_zone(&self) -> Option<Zone> {
        self.zone.clone().or(self.chinese.then_some(Zone::CHINA))
    }
}

pub(crate) fn survey(
    text: &mut Input,
    start: &Start,
    instrument: Option<&str>,
    options: &TableOptions,
) -> Result<Survey, Fault> {
    let (layout, mut sample) = (&start.layout, Sample::new(text.peek(SAMPLE_LEN), start, options));
    let order = options.date_order.or_else(|| {
        let rows = times::has_year_last(&sample).then(|| start.rows(text.peek(LONG_SAMPLE_LEN)));
        times::date_order(rows?, layout)
    });
    let mut times = TimeReader::new(times::format(&sample)?, order);
    let read = |at| times.read(sample.cell(at, Field::Time)).ok();
    sample.moments = (0..sample.rows.len()).map(read).collect();
    let newest_first = times::is_newest_first(&sample);
    if newest_first {
        sample.steps.iter_mut().for_each(|step| *step = (step.1, step.0));
    }
    let (numbers, zone) = (numbers(&sample)?, times::zone(&sample)?);
    let offset = sample.moments.iter().flatten().find_map(|moment| match *moment {
        Moment::Local { offset, .. } => offset.map(Zone::Fixed),
        Moment::Instant(_) => None,
    });
    let ctp = ["InstrumentID", "UpdateTime"].iter().all(|header| layout.heads(header));
    let chinese = ctp || is_chinese(&sample, instrument);
    let region = match offset.as_ref().or(zone.as_ref()) {
        Some(zone) if zone.agrees_with(&Zone::CHINA) => Region::China,
        Some(zone) if !zone.agrees_with(&Zone::UTC) => Region::Abroad,
        _ if chinese => Region::China,
        _ => Region::Unknown,
    };
    let quotes = [Field::Last, Field::Bid(0), Field::Ask(0)].map(|field| sample.cells(field));
    let mut prices = quotes.into_iter().flatten().filter_map(|it| { numbers }.price(it).ok());
    let negatives = prices.any(|price| price < Price::ZERO && price != Price::from_int(-1));
    Ok(Survey {
        subsecond: times::subsecond(&sample)?,
        row_type: meaning::row_type(&sample)?,
        corrections: meaning::corrections(&sample, numbers)?,
        ending: ending(&sample),
        numbers,
        times,
        newest_first,
        zone,
        chinese,
        ctp,
        region,
        negatives,
    })
}

fn is_chinese(sample: &Sample<'_>, instrument: Option<&str>) -> bool {
    let layout = sample.layout;
    let in_chinese = |header: &str| header.contains(|c| ('一'..='龥').contains(&c));
    let instruments = sample.cells(Field::Instrument).chain(instrument);
    layout.index(Field::Time).is_some_and(|time| in_chinese(&layout.headers[time]))
        || layout.heads("order_book_id")
        || instruments.filter_map(|it| split_listed(it, Region::Unknown).1).any(is_in_china)
}

fn numbers(sample: &Sample<'_>) -> Result<Numbers, Fault> {
    let Layout { databento, own, .. } = *sample.layout;
    let cells = |has: fn(Field) -> bool| {
        let columns = sample.layout.columns.iter().filter(move |column| has(column.0));
        columns.flat_map(|&(field, at)| sample.cells(field).map(move |cell| (field, at, cell)))
    };
    let proofs = cells(Field::is_number).filter_map(|it| proven_mark(it.2, it.0.is_count()));
    let (points, commas): (Vec<_>, Vec<_>) = proofs.partition(|&it| it == DecimalMark::Point);
    let pointed = cells(Field::is_number).find(|it| it.2.contains('.'));
    let mark = match (sample.options.decimal, pointed) {
        (Some(given), _) => Some(given),
        _ if commas.len() > points.len() => Some(DecimalMark::Comma),
        // Semicolons are the separator of the countries whose point marks thousands.
        (_, Some((_, column, cell))) if points.is_empty() && sample.start.separator == b';' => {
            let problem = format!(
                "{cell:?} could have a decimal point or a thousands point: say which mark is decimal with --decimal"
            );
            return Err(sample.refuse(Some(column), problem));
        }
        _ => (pointed.is_some() || !points.is_empty()).then_some(DecimalMark::Point),
    };
    let prices = || cells(Field::is_price).map(|it| it.2).filter(|it| !is_absent(it));
    let fixed_point =
        databento && prices().any(|it| it.len() > 6) && !prices().any(|it| it.contains(['.', ',']));
    let spaced_thousands = sample.options.decimal.is_some();
    let mut numbers =
        Numbers { mark, fixed_point, spaced_thousands, exact: own, ..Numbers::default() };
    // What any of these prices proves about spaces and float32s holds from the first row on.
    prices().for_each(|cell| _ = numbers.price(cell));
    Ok(numbers)
}

/// The shape that the last column keeps to, by which a cut in the very last cell is seen.
fn ending(sample: &Sample<'_>) -> (usize, usize) {
    let Some(field) = sample.layout.last_field() else { return (0, 0) };
    let cells =
        || sample.cells(field).filter(|cell| cell.starts_with(|c: char| c.is_ascii_digit()));
    if !field.is_number() {
        let is_time = matches!(field, Field::Time | Field::Received);
        return (cells().map(str::len).all_equal_value().ok().filter(|_| is_time).unwrap_or(0), 0);
    }
    let fractions = || cells().map(|cell| cell.rsplit_once(['.', ',']).unwrap_or_default().1);
    // Only a program that always writes so many places ends a fraction with a zero.
    let padded = fractions().any(|fraction| fraction.ends_with('0'));
    (0, fractions().map(str::len).min().filter(|_| padded).unwrap_or_default())
}
