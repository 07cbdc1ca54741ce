//! Turns rows into a batch, one column at a time.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::types::{Date32Type, Decimal128Type, TimestampNanosecondType};
use arrow_array::{
    Array, ArrayRef, ArrowPrimitiveType, BinaryArray, BooleanArray, Int64Array, PrimitiveArray,
    RecordBatch, StringArray, UInt64Array,
};
use arrow_schema::{DataType, Field, Schema};
use pyo3::PyResult;
use tickwire::market::{Amount, Price, TradingDay};

use crate::error::Error;
use crate::object::date_of;

const PLACES: i8 = 9;
const EPOCH: jiff::civil::Date = jiff::civil::date(1970, 1, 1);

/// Asks pandas to keep ids as integers. It would round those of a column with a null to floats.
fn pandas_types(fields: &[Field]) -> String {
    let ids = fields.iter().filter(|field| field.data_type() == &DataType::UInt64);
    let kind = r#""pandas_type":"uint64","numpy_type":"UInt64","metadata":null"#;
    let entry = |name| format!(r#"{{"name":"{name}","field_name":"{name}",{kind}}}"#);
    let columns: Vec<_> = ids.map(Field::name).map(entry).collect();
    format!(r#"{{"index_columns":[],"columns":[{}]}}"#, columns.join(","))
}

/// Each method adds a column, whose cell is null in the rows where `cell` gives `None`.
pub(super) struct Columns<'a, R> {
    rows: &'a [R],
    columns: Vec<(Field, ArrayRef)>,
}

impl<'a, R> Columns<'a, R> {
    pub(super) fn of(rows: &'a [R]) -> Self {
        Self { rows, columns: Vec::new() }
    }

    pub(super) fn finish(self) -> PyResult<RecordBatch> {
        let (fields, arrays): (Vec<_>, Vec<_>) = self.columns.into_iter().unzip();
        let metadata = HashMap::from([("pandas".to_owned(), pandas_types(&fields))]);
        RecordBatch::try_new(Schema::new_with_metadata(fields, metadata).into(), arrays)
            .map_err(|error| Error::new_err(error.to_string()))
    }

    fn add(&mut self, name: &str, array: impl Array + 'static) {
        self.columns.push((Field::new(name, array.data_type().clone(), true), Arc::new(array)));
    }

    fn array<T: ArrowPrimitiveType>(
        &self,
        cell: impl Fn(&'a R) -> Option<T::Native>,
    ) -> PrimitiveArray<T> {
        self.rows.iter().map(cell).collect()
    }

    pub(super) fn text<S: AsRef<str>>(&mut self, name: &str, cell: impl Fn(&'a R) -> Option<S>) {
        self.add(name, self.rows.iter().map(cell).collect::<StringArray>());
    }

    pub(super) fn bytes(&mut self, name: &str, cell: impl Fn(&'a R) -> Option<&'a [u8]>) {
        self.add(name, self.rows.iter().map(cell).collect::<BinaryArray>());
    }

    pub(super) fn flag(&mut self, name: &str, cell: impl Fn(&'a R) -> Option<bool>) {
        self.add(name, self.rows.iter().map(cell).collect::<BooleanArray>());
    }

    /// Signed, so that a difference of two sizes does not wrap around.
    pub(super) fn count<N: Into<i64>>(&mut self, name: &str, cell: impl Fn(&'a R) -> Option<N>) {
        let array: Int64Array = self.array(|row| cell(row).map(Into::into));
        self.add(name, array);
    }

    pub(super) fn id(&mut self, name: &str, cell: impl Fn(&'a R) -> Option<u64>) {
        let array: UInt64Array = self.array(cell);
        self.add(name, array);
    }

    pub(super) fn time(&mut self, name: &str, cell: impl Fn(&'a R) -> Option<i64>) {
        self.add(name, self.array::<TimestampNanosecondType>(cell).with_timezone("UTC"));
    }

    pub(super) fn day(&mut self, name: &str, cell: impl Fn(&'a R) -> Option<TradingDay>) {
        let days = |day| Some((date_of(day)?.duration_since(EPOCH).as_hours() / 24) as i32);
        self.add(name, self.array::<Date32Type>(|row| days(cell(row)?)));
    }

    pub(super) fn price(&mut self, name: &str, cell: impl Fn(&'a R) -> Option<Price>) {
        let array = self.array::<Decimal128Type>(|row| cell(row)?.nanos().map(i128::from));
        self.add(name, array.with_data_type(DataType::Decimal128(19, PLACES)));
    }

    pub(super) fn amount(&mut self, name: &str, cell: impl Fn(&'a R) -> Option<Amount>) {
        let array = self.array::<Decimal128Type>(|row| cell(row)?.nanos());
        self.add(name, array.with_data_type(DataType::Decimal128(38, PLACES)));
    }
}
