//! Python's values as the library's.

use std::str::FromStr;
use std::time::Duration;

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyInt, PyString};
use tickwire::market::MarketError;

use crate::error::{OptionError, OrRaise};
use crate::object::decimal_class;

pub(crate) fn bad_option(name: &str, problem: impl std::fmt::Display) -> PyErr {
    OptionError::new_err(format!("bad option `{name}`: {problem}"))
}

pub(crate) fn seconds(name: &str, value: f64) -> PyResult<Duration> {
    Duration::try_from_secs_f64(value)
        .map_err(|_| bad_option(name, format_args!("{value} is not a number of seconds")))
}

/// The value that `given` names among `choices`.
pub(crate) fn one_of<T: Copy>(name: &str, given: &str, choices: &[(&str, T)]) -> PyResult<T> {
    choices.iter().find(|choice| choice.0 == given).map(|choice| choice.1).ok_or_else(|| {
        let names: Vec<_> = choices.iter().map(|choice| choice.0).collect();
        bad_option(name, format_args!("{given:?} is not one of {}", names.join(", ")))
    })
}

pub(crate) fn parse<T: FromStr<Err = MarketError>>(text: &str) -> PyResult<T> {
    text.parse::<T>().or_raise()
}

/// A price or an amount, which is absent for `None`. A float is refused, because it is not exact.
pub(crate) fn decimal<T>(value: Option<&Bound<'_, PyAny>>) -> PyResult<T>
where
    T: FromStr<Err = MarketError> + Default,
{
    let Some(value) = value.filter(|value| !value.is_none()) else { return Ok(T::default()) };
    let text = if value.is_instance(decimal_class(value.py())?)? {
        value.call_method1("__format__", ("f",))?.str()?
    } else if value.is_instance_of::<PyString>() || value.is_instance_of::<PyInt>() {
        value.str()?
    } else {
        let problem = format!("a price is a Decimal, a str or an int, not {}", value.repr()?);
        return Err(PyTypeError::new_err(problem));
    };
    parse(text.to_str()?)
}

/// One string, or a sequence of them.
#[derive(FromPyObject)]
pub(crate) enum Texts {
    #[pyo3(annotation = "str")]
    One(String),
    #[pyo3(annotation = "Sequence[str]")]
    Several(Vec<String>),
}

impl From<Texts> for Vec<String> {
    fn from(texts: Texts) -> Self {
        match texts {
            Texts::One(text) => vec![text],
            Texts::Several(texts) => texts,
        }
    }
}
