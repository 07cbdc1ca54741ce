//! Files, archives and journals as Arrow streams.

mod columns;
mod entries;
mod flags;
mod records;
mod stream;

use std::path::PathBuf;

use arrow_array::ffi_stream::FFI_ArrowArrayStream;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;
use tickwire::market::Tick;
use tickwire::order::{JournalReader, OrderError};

use crate::arguments::bad_option;
use crate::error::OrRaise;
use flags::Flag;
use stream::{Chunks, Stream};

/// Starts to read, and gives a capsule with an `ArrowArrayStream` once its first batch is ready.
#[pyfunction]
pub(crate) fn open_stream(
    py: Python<'_>,
    paths: Vec<PathBuf>,
    flags: Vec<Flag>,
    depth: usize,
) -> PyResult<Bound<'_, PyCapsule>> {
    if paths.is_empty() {
        return Err(bad_option("path", "give at least one"));
    } else if !(1..=Tick::DEPTH).contains(&depth) {
        return Err(bad_option("depth", format_args!("{depth} is not from 1 to {}", Tick::DEPTH)));
    }
    let stream = Stream::start(py, move || open(&paths, &flags, depth))?;
    let stream = FFI_ArrowArrayStream::new(Box::new(stream));
    PyCapsule::new_with_value(py, stream, c"arrow_array_stream")
}

fn open(paths: &[PathBuf], flags: &[Flag], depth: usize) -> PyResult<Chunks> {
    for folder in paths.iter().filter(|path| path.is_dir()) {
        match JournalReader::open(folder, 0) {
            Err(tickwire::Error::Order(OrderError::NoJournal { .. })) => {}
            journal if paths.len() == 1 && flags.is_empty() && depth == 1 => {
                return Ok(entries::chunks(folder, journal.or_raise()?));
            }
            _ => {
                let problem = "is a journal, which is read alone and with no options";
                return Err(bad_option("path", format_args!("{} {problem}", folder.display())));
            }
        }
    }
    Ok(records::chunks(paths, flags::builder(flags)?.open_all(paths).or_raise()?, depth))
}
