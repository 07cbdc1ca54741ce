//! Instances of the classes in `tickwire.events`, described without calling Python.
//!
//! Python code may give up the GIL at any point, so none runs while an endpoint is locked.

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBytes, PyDate, PyDict, PyTuple, PyType};
use tickwire::market::{Amount, Price, TradingDay};

/// A class, and its arguments by name.
pub(crate) struct Object {
    pub(crate) class: &'static str,
    pub(crate) fields: Vec<(&'static str, Value)>,
}

/// Writes an [`Object`] as a struct is written.
macro_rules! object {
    ($class:ident { $($name:ident $(: $value:expr)?),* $(,)? }) => {
        $crate::object::Object {
            class: stringify!($class),
            fields: vec![$((stringify!($name), object!(@value $name $(, $value)?).into())),*],
        }
    };
    (@value $name:ident) => { $name };
    (@value $name:ident, $value:expr) => { $value };
}
pub(crate) use object;

impl Object {
    /// Stands for an event that has no class.
    pub(crate) fn unknown(event: &impl std::fmt::Debug) -> Self {
        object!(Unknown { detail: format!("{event:?}") })
    }

    pub(crate) fn build<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        static EVENTS: PyOnceLock<Py<PyModule>> = PyOnceLock::new();
        let events = EVENTS.get_or_try_init(py, || py.import("tickwire.events").map(Into::into))?;
        let arguments = PyDict::new(py);
        for (name, value) in &self.fields {
            arguments.set_item(name, value.build(py)?)?;
        }
        events.bind(py).getattr(self.class)?.call((), Some(&arguments))
    }
}

pub(crate) fn decimal_class(py: Python<'_>) -> PyResult<&Bound<'_, PyType>> {
    static DECIMAL: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    DECIMAL.import(py, "decimal", "Decimal")
}

pub(crate) enum Value {
    None,
    Flag(bool),
    Signed(i64),
    Unsigned(u64),
    Text(String),
    Bytes(Vec<u8>),
    Decimal(Amount),
    Day(TradingDay),
    Objects(Vec<Object>),
}

impl Value {
    fn build<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        match self {
            Self::None => Ok(py.None().into_bound(py)),
            Self::Flag(flag) => flag.into_bound_py_any(py),
            Self::Signed(number) => number.into_bound_py_any(py),
            Self::Unsigned(number) => number.into_bound_py_any(py),
            Self::Text(text) => text.into_bound_py_any(py),
            Self::Bytes(bytes) => Ok(PyBytes::new(py, bytes).into_any()),
            Self::Decimal(amount) if amount.is_absent() => Self::None.build(py),
            Self::Decimal(amount) => decimal_class(py)?.call1((amount.to_string(),)),
            Self::Day(day) => match date_of(*day) {
                Some(date) => {
                    let (month, day) = (date.month() as u8, date.day() as u8);
                    Ok(PyDate::new(py, date.year().into(), month, day)?.into_any())
                }
                None => Self::None.build(py),
            },
            Self::Objects(objects) => {
                let built = objects.iter().map(|object| object.build(py));
                Ok(PyTuple::new(py, built.collect::<PyResult<Vec<_>>>()?)?.into_any())
            }
        }
    }
}

/// The day's date, if it is known and the calendar has it.
pub(crate) fn date_of(day: TradingDay) -> Option<jiff::civil::Date> {
    let date = TradingDay::from_yyyymmdd(day.yyyymmdd())?.yyyymmdd();
    let (year, month, day) = (date / 10_000, date / 100 % 100, date % 100);
    jiff::civil::Date::new(year as i16, month as i8, day as i8).ok()
}

macro_rules! value_from {
    ($($type:ty => $variant:ident,)+) => {$(
        impl From<$type> for Value {
            fn from(value: $type) -> Self {
                Self::$variant(value.into())
            }
        }
    )+};
}

value_from! {
    bool => Flag,
    i32 => Signed,
    i64 => Signed,
    u16 => Unsigned,
    u32 => Unsigned,
    u64 => Unsigned,
    &str => Text,
    String => Text,
    &[u8] => Bytes,
    Price => Decimal,
    Amount => Decimal,
    TradingDay => Day,
    Vec<Object> => Objects,
}

impl<T: Into<Self>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::None, Into::into)
    }
}
